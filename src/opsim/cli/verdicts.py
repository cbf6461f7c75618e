"""What the commands that give a verdict, `opsim explore` and `opsim eval`, have in common."""

import signal
import traceback
from pathlib import Path

import click

from opsim.errors import ExploreError, SetupError
from opsim.explore import Unknown, Verdict
from opsim.masking import mask

EXIT_STATUS = {Verdict.HELD: 0, Verdict.BROKEN: 1, Verdict.UNKNOWN: 2}
REPORT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
UNFINISHED = Unknown(reason="opsim has not ended, or was killed", settle="Let it end.")
"""Written to the report files at the start, so that an old report is never taken for a new one."""


def interrupt_on_signals() -> None:
    """Turn the signals that ask for an exit into KeyboardInterrupt, so that a report follows."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def unknown_from(error: BaseException) -> Unknown:
    """Explain why an exception left no verdict. For a bug in opsim, also print the traceback."""
    match error:
        case ExploreError():
            return Unknown(reason=error.reason, settle=error.settle)
        case SetupError() | click.UsageError():
            return Unknown(reason=str(error), settle="Correct this, and run it again.")
        case KeyboardInterrupt():
            return Unknown(reason="interrupted before the end", settle="Let it run to its end.")
    click.echo(mask("".join(traceback.format_exception(error))), err=True)
    return Unknown(reason=f"opsim crashed: {error!r}", settle="Report this as a bug in opsim.")
