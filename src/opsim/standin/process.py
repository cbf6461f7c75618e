"""Serves stand-ins for `opsim standin`: each on its own port, with one admin API."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from urllib.parse import urlsplit

import attrs
from aiohttp import web

from opsim.errors import SetupError
from opsim.journal.timeline import counted
from opsim.json_text import dump_json
from opsim.replies import RefusalError, json_reply
from opsim.server import Listener, Rig
from opsim.server.admin import Admin, read_admin_body
from opsim.server.process import Ports, admin_token
from opsim.standin.app import SERVICE, Standin
from opsim.standin.overview import read_overview
from opsim.standin.service import Service
from opsim_contracts import wire
from opsim_contracts.constraints import quote

_THIS_MACHINE = ("localhost", "127.0.0.1", "0.0.0.0")
_UNUSABLE_SHOWN = 3


async def serve(
    ports: Ports, listeners: Sequence[Listener], rig: Rig, standins: Sequence[Standin]
) -> None:
    """The first stand-in is served at `ports`, and each of the others at one of `listeners`."""
    first, *others = standins
    apps = [first.create_app(rig, ports.own_paths), *(other.create_app(rig) for other in others)]
    services = {s.name or "standin": app[SERVICE] for s, app in zip(standins, apps, strict=True)}
    urls = [listener.url for listener in (ports.api, *listeners)]
    for standin in standins:
        _check_upstream_is_not_self(standin, urls)
    message = "\n".join(map(_startup_message, standins, urls))

    async def reset() -> None:
        for service in services.values():
            service.reset()

    async with contextlib.AsyncExitStack() as stack:
        for listener, app in zip(listeners, apps[1:], strict=True):
            stack.push_async_callback((await listener.serve(app)).aclose)
        admin = Admin(rig, admin_token(), reset, StateRoutes(services).table())
        await ports.serve(apps[0], admin, message)


def _check_upstream_is_not_self(standin: Standin, urls: Sequence[str]) -> None:
    upstream = standin.sources.url
    for own in map(urlsplit, urls):
        if (
            upstream
            and upstream.port == own.port
            and upstream.host in (own.hostname, *_THIS_MACHINE)
        ):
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


@attrs.frozen
class StateRoutes:
    _services: Mapping[str, Service]

    def table(self) -> list[web.RouteDef]:
        paths = "/state", "/state/{api}"
        return [
            *(route for p in paths for route in (web.get(p, self._read), web.put(p, self._load))),
            web.get("/resources", partial(read_overview, self._services)),
        ]

    async def _read(self, request: web.Request) -> web.Response:
        return json_reply(dump_json(self._service(request).read_state()))

    async def _load(self, request: web.Request) -> web.Response:
        service, state = self._service(request), await read_admin_body(request)
        try:
            service.load_state(state)
        except ValueError as error:
            raise RefusalError(400, "invalid_input", str(error)) from None
        return await self._read(request)

    def _service(self, request: web.Request) -> Service:
        only = next(iter(self._services)) if len(self._services) == 1 else ""
        if (name := request.match_info.get("api", only)) not in self._services:
            hint = wire.suggestion(name, self._services)
            raise RefusalError.of_status(
                404, f"/state/NAME names an API, not {quote(name)}; {hint}"
            )
        return self._services[name]
