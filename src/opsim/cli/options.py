"""Options that more than one command has."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from opsim import DEFAULT_JOURNAL_SIZE

Command = TypeVar("Command", bound=Callable[..., Any])
_PORT = click.IntRange(0, 65535)


def listening(default_port: int) -> Callable[[Command], Command]:
    """`host`, `port`, `admin_port` and `journal_size`."""
    options = [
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
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
