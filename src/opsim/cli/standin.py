"""`opsim standin`."""

from typing import Any

import click

from opsim.cli.options import StrictCommand, listen_options
from opsim.cli.standins import load_options, standin_options
from opsim.journal import Journal
from opsim.server import Listener, Rig
from opsim.server.process import Ports, run_until_stopped
from opsim.standin.process import serve


@click.command("standin", cls=StrictCommand)
@standin_options
@click.option("--capture", metavar="FILE", help="Record the upstream's answers as a corpus.")
@listen_options(8083)
@click.pass_context
def command(context: click.Context, /, **_flags: Any) -> None:
    """Stand in for any HTTP API, with faults and a journal.

    Several APIs get the ports from --port upwards, and share one admin API.
    """

    config, options = load_options(context)
    if not (config.apis or any(options[name] for name in ("corpus", "upstream", "openapi"))):
        raise click.UsageError("give at least one of --api, --corpus, --upstream and --openapi")
    host, port = options["host"], options["port"]
    ports, standins = Ports(host, port, options["admin_port"]), config.standins
    listeners = [Listener(host, port and port + n) for n in range(1, len(standins))]
    rig = Rig(journal=Journal(options["journal_size"]))
    run_until_stopped(serve(ports, listeners, rig, standins))
