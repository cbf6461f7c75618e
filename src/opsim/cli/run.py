"""`opsim run`."""

import contextlib
from typing import Any

import click

from opsim.cli.clients import client_for, client_options, remember_secrets, settings_for
from opsim.cli.options import StrictCommand
from opsim.cli.standins import load_options, standin_options
from opsim.explore.runner import Runner
from opsim.explore.schedule import Schedule
from opsim.masking import mask
from opsim.server.process import say
from opsim.views.report_text import indented

_DAY_S = 86_400


@click.command("run", cls=StrictCommand, context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--replay", metavar="SCHEDULE", help="Inject these faults, as in a finding.")
@click.option(
    "--admin-port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]"
)
@client_options
@standin_options
@click.pass_context
def command(context: click.Context, /, **options: Any) -> None:
    """Run COMMAND once against the stand-ins, with the admin API and the console up.

    COMMAND has this terminal, and its exit status is opsim's. Nothing is judged.
    """

    config, options = load_options(context)
    remember_secrets(options["argv"])
    settings = settings_for(config, options, replay=options["replay"], run_timeout_s=_DAY_S)
    with contextlib.closing(
        client_for(config, options, admin_port=options["admin_port"])
    ) as client:
        history = Runner(client, settings).run(Schedule.parse(settings.replay or "none"))
    history.remember_secrets()
    if history.ending.output:
        say(indented(history.ending.output, "  | ", max_lines=10_000))
    for step in history.unfired:
        say(mask(f"opsim: {step} never fired, because no such call came."))
    status = history.ending.exit_code
    context.exit(1 if status is None else status)
