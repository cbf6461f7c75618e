"""What the rig needs to know of a double."""

import functools
from collections.abc import Callable, Collection
from typing import Self

import attrs
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from opsim.faults.faulted_request import Wording
from opsim.journal import Operation
from opsim.journal.operations import UNKNOWN
from opsim.masking import USUAL, Masking


@attrs.frozen(kw_only=True)
class Double:
    identify: Callable[[web.Request, bytes], Operation]
    """The operation that a request with this body calls."""
    operations: Collection[tuple[str, str]] = ()
    """Those that are known ahead, each as its name and its path."""
    middlewares: tuple[Middleware, ...] = ()
    """They see each real reply, before any fault spoils it."""
    masking: Masking = USUAL
    wording: Wording | None = None
    handler: Handler | None = None
    """For a double that does its own routing: it gets every call, whatever the path."""

    @classmethod
    def of_routes(cls, app: web.Application, declare: Callable[[str, str], Operation]) -> Self:
        """The app's routes name its operations. `declare` gets such a name and a method."""

        @functools.lru_cache(maxsize=1024)
        def declared(name: str, method: str) -> Operation:
            return declare(name, method)

        def identify(request: web.Request, _body: bytes) -> Operation:
            return declared(_name_of(request.match_info.route), request.method)

        routes = [(route, route.resource) for route in app.router.routes()]
        known = [(_name_of(route), resource.canonical) for route, resource in routes if resource]
        return cls(identify=identify, operations=known)


def _name_of(route: web.AbstractRoute) -> str:
    if route.resource is None:
        return UNKNOWN
    return route.name or f"{route.method} {route.resource.canonical}"
