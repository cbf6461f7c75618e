"""`opsim run`."""

import contextlib
import os
import sys
from typing import Any

import click

from opsim.cli.clients import client_for, client_options
from opsim.cli.options import StrictCommand
from opsim.cli.standins import configured, standin_options

_DAY_S = 86_400


@click.command("run", cls=StrictCommand, context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--replay", metavar="SCHEDULE", help="Meet these faults, as in a finding.")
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
    from opsim.clients.commands import mask_own_command
    from opsim.explore.runner import Runner
    from opsim.explore.schedule import Schedule
    from opsim.explore.settings import Settings
    from opsim.journal import DeclaredKeys
    from opsim.masking import mask, remember
    from opsim.server.process import say
    from opsim.views.report_text import indented

    config, options = configured(context)
    remember(dict(os.environ))
    mask_own_command(sys.argv, options["argv"])  # which remembers the secrets in it
    try:
        settings = Settings(
            config=config,
            keys=DeclaredKeys.parse(options["key"] if not config.standins else ()),
            replay=options["replay"],
            run_timeout_s=_DAY_S,
        )
    except ValueError as error:
        raise click.UsageError(str(error)) from None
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
