"""Bypassing aiohttp's router, for a double that routes its calls itself.

The router takes a seventh of such a call's time. The middlewares are the same either way.
"""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware


@attrs.frozen
class Shortcut:
    _is_own: Callable[[str], bool]
    _serve_call: Handler

    def before(self, routed: Handler) -> Any:
        """A server's handler, which leaves to `routed` all that is not an ordinary call."""
        is_own, serve_call = self._is_own, self._serve_call

        def handle(request: web.Request) -> Awaitable[web.StreamResponse]:
            path = request.path
            if is_own(path) or path[:1] != "/" or hdrs.EXPECT in request.headers:
                return routed(request)
            return serve_call(request)

        return handle


SHORTCUT = web.AppKey("shortcut", Shortcut)


def chain(middlewares: Sequence[Middleware], handler: Handler) -> Handler:
    """`handler` inside the middlewares, of which the first is outermost."""
    for middleware in reversed(middlewares):
        handler = functools.partial(middleware, handler=handler)
    return handler
