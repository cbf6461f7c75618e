"""Options that more than one command has."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from opsim import DEFAULT_JOURNAL_SIZE

Command = TypeVar("Command", bound=Callable[..., Any])
_PORT = click.IntRange(0, 65535)


class StrictCommand(click.Command):
    """Refuses an option that is given twice, where click would silently keep the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if takes_one and given.count(option) > 1:
                raise click.UsageError(f"{option.opts[0]} takes one value, but is given twice", ctx)
        return super().parse_args(ctx, args)


def listen_options(default_port: int) -> Callable[[Command], Command]:
    """The options of a server: `host`, `port`, `admin_port` and `journal_size`."""
    return combine(
        click.option("--host", default="127.0.0.1", show_default=True, help="Address to bind."),
        click.option(
            "--port",
            type=_PORT,
            default=default_port,
            show_default=True,
            help="0 picks a free one.",
        ),
        click.option("--admin-port", type=_PORT, help="Serve the admin API here instead."),
        click.option(
            "--journal-size",
            type=click.IntRange(1),
            default=DEFAULT_JOURNAL_SIZE,
            show_default=True,
            help="Calls that the journal keeps.",
        ),
    )


def combine(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator that adds all of these options, in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
