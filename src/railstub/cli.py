import gc
from collections.abc import Callable
from typing import Any

import click
import uvloop

from opsim_contracts.constraints import ConstraintError
from railstub.app import create_app
from railstub.server import Statement, serve
from railstub.settings import Settings


def _checked(_context: click.Context, option: click.Parameter, value: float) -> float:
    try:
        Settings(**{str(option.name): value})
    except ConstraintError as error:
        hint = f"{option.opts[0]} or {option.envvar}"
        raise click.BadParameter(error.problem, param_hint=hint) from None
    return value


def _setting(name: str, meaning: str) -> Callable[..., Any]:
    return click.option(
        f"--rail.stub.{name.replace('_', '-')}",
        name,
        envvar=f"RAIL_STUB_{name.upper()}",
        show_envvar=True,
        type=float,
        default=0,
        callback=_checked,
        help=meaning,
    )


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--host", default="127.0.0.1", show_default=True, help="Address to bind.")
@click.option("--port", type=click.IntRange(0, 65535), default=8090, show_default=True)
@_setting("latency_ms", "Wait this long before each call.")
@_setting("failure_rate", "Fail this share of calls, 0 to 1.")
@_setting("duplicate_ack_rate", "Pay this share of repeats again, 0 to 1.")
def main(host: str, port: int, **settings: float) -> None:
    """Serve a hostile payment rail. Its statement goes to standard output."""
    statement = Statement()
    app = create_app(Settings(**settings), on_payment=statement.add)
    # Collections that walk every module, and run every few calls, cost a tenth of the rate.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    try:
        uvloop.run(serve(app, statement, host, port))
    except OSError as error:
        raise click.ClickException(f"cannot listen on {host} port {port}: {error}") from None
    finally:
        statement.write()
