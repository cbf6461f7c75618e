"""`opsim standin`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from opsim.cli.options import STANDINS, StrictCommand, load_config, with_options
from opsim.config import Group
from opsim.errors import SetupError
from opsim.model import counted

if TYPE_CHECKING:
    from opsim.server import Ports
    from opsim.standin import Config, Standin
    from opsim.wire.http import Listener

_DEFAULT_PORT = 8083
_THIS_MACHINE = ("localhost", "127.0.0.1", "0.0.0.0")
_UNUSABLE_SHOWN = 3


@click.command("standin", cls=StrictCommand)
@with_options(STANDINS | Group.CAPTURE | Group.LISTEN | Group.ADMIN)
@click.pass_context
def command(context: click.Context, /, **_flags: Any) -> None:
    """Stand in for any HTTP API, with faults and a journal.

    Several APIs get the ports from --port (8083) upwards, and share one admin API.
    """
    from opsim.server import Ports, run_until_stopped
    from opsim.wire.http import Listener

    config = load_config(context)
    options, standins = config.options, config.standins
    if not standins:
        raise click.UsageError("give at least one of --api, --corpus, --upstream and --openapi")
    port = _DEFAULT_PORT if options.port is None else options.port
    ports = Ports(options.host, port, options.admin_port)
    listeners = [Listener(options.host, port and port + n) for n in range(1, len(standins))]
    run_until_stopped(_serve(config, ports, listeners))


async def _serve(config: Config, ports: Ports, listeners: Sequence[Listener]) -> None:
    """The first stand-in is served at `ports`, and each of the others at one of `listeners`."""
    from aiohttp import web

    from opsim.journal import Journal
    from opsim.server import Admin, admin_token
    from opsim.standin import StateRoutes
    from opsim.wire.http import Rig

    rig, standins = Rig(journal=Journal(config.options.journal_size)), config.standins
    urls = [listener.url for listener in (ports.api, *listeners)]
    apps, services = list[web.Application](), {}
    for standin in standins:
        _check_upstream_is_not_self(standin, urls)
        own_paths = () if apps else ports.own_paths
        app, service = standin.create_app(rig, config.declarations, own_paths=own_paths)
        apps.append(app)
        services[standin.name or "standin"] = service

    async def reset() -> None:
        for service in services.values():
            service.reset()

    async with contextlib.AsyncExitStack() as stack:
        for listener, app in zip(listeners, apps[1:], strict=True):
            stack.push_async_callback((await listener.serve(app)).aclose)
        admin = Admin(rig, admin_token(), reset, StateRoutes(services).table())
        await ports.serve(apps[0], admin, "\n".join(map(_startup_message, standins, urls)))


def _check_upstream_is_not_self(standin: Standin, urls: Sequence[str]) -> None:
    if (upstream := standin.sources.url) is None:
        return
    for own in map(urlsplit, urls):
        if upstream.port == own.port and upstream.host in (own.hostname, *_THIS_MACHINE):
            raise SetupError(
                f"the upstream {upstream} is this stand-in itself; give another --port"
            )


def _startup_message(standin: Standin, url: str) -> str:
    name = f" as {standin.variable}" if standin.name else ""
    lines = [f"opsim standin is serving {url}{name} from {', '.join(standin.origins)}"]
    if unusable := standin.sources.unusable():
        lines.append(
            f"{counted(len(unusable), 'operation')} cannot be served, and will answer 501:"
        )
        lines += [f"  {name}: {cause}" for name, cause in unusable.items()][:_UNUSABLE_SHOWN]
    return "\n".join(lines)
