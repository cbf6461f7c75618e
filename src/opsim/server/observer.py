"""The outermost middleware: it journals each call, and tells the watchers when it is over."""

import asyncio
import itertools
import secrets
import time
from collections.abc import Awaitable, Callable

import attrs
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from opsim.faults.transport import Hangup
from opsim.journal import Journal
from opsim.replies import CORRELATION_ID
from opsim.server.double import Double
from opsim.server.exchange import Exchange
from opsim.server.listener import Connection
from opsim.server.traffic import Traffic
from opsim_contracts import CorrelationId, TenantId


@attrs.define(eq=False)
class Served:
    """A request that is over. `operation` is None for the double's own pages."""

    request: web.Request
    operation: str | None
    tenant: str | None
    status: int | None
    fault: str | None
    duration_s: float


class Observer:
    def __init__(self, journal: Journal, traffic: Traffic, *, repeatable: bool) -> None:
        self.watchers: list[Callable[[Served], None]] = []
        self._journal, self._traffic = journal, traffic
        # Error bodies hold the correlation id, so under a frozen clock it must repeat. The
        # double's own pages count apart, or a health poll would shift the numbers.
        self._id_prefix = "" if repeatable else f"{secrets.token_hex(4)}-"
        self._call_numbers, self._page_numbers = itertools.count(1), itertools.count(1)

    def restart_numbering(self) -> None:
        if not self._id_prefix:
            self._call_numbers = itertools.count(1)

    def middleware(self, double: Double, *, echo_correlation: bool) -> Middleware:
        """For the calls to `double`."""
        traffic = self._traffic

        async def serve_call(request: web.Request, handler: Handler) -> web.StreamResponse:
            if traffic.is_closed:
                return Hangup(request)
            tenant = _tenant(request)
            while traffic.pause and traffic.pause.tenant in (None, tenant):
                await traffic.pause.over.wait()
            correlation_id = self._correlate(request, own=False)
            exchange = Exchange(self._journal, request, double, tenant)
            traffic.in_flight.add(exchange)
            try:
                return await exchange.answer(handler, correlation_id if echo_correlation else None)
            finally:
                traffic.in_flight.discard(exchange)
                exchange.task = None  # breaks a cycle: the task's context holds the exchange
                call = exchange.call
                duration_s = time.perf_counter() - call.started_s
                self._report(
                    Served(request, call.operation, tenant, exchange.status, call.fault, duration_s)
                )

        return serve_call

    def dispatcher(self, is_own: Callable[[str], bool], serve_call: Middleware) -> Middleware:
        """Gives calls to `serve_call`. The double's own pages are only logged."""

        @web.middleware
        def dispatch(request: web.Request, handler: Handler) -> Awaitable[web.StreamResponse]:
            if is_own(request.path):
                return self._serve_page(request, handler)
            if isinstance(request.protocol, Connection):
                return serve_call(request, handler)
            # aiohttp's test server cancels the handler of a caller who left. Its write must land.
            return asyncio.shield(serve_call(request, handler))

        return dispatch

    async def _serve_page(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        started_s = time.perf_counter()
        correlation_id = self._correlate(request, own=True)
        reply = await handler(request)
        reply.headers["X-Correlation-Id"] = correlation_id
        duration_s = time.perf_counter() - started_s
        self._report(Served(request, None, _tenant(request), reply.status, None, duration_s))
        return reply

    def _correlate(self, request: web.Request, *, own: bool) -> str:
        given = request.headers.get("X-Correlation-Id")
        if not (given and CorrelationId.pattern.fullmatch(given)):
            kind, numbers = ("page", self._page_numbers) if own else ("call", self._call_numbers)
            given = f"{self._id_prefix}{kind}-{next(numbers)}"
        request[CORRELATION_ID] = given
        return given

    def _report(self, served: Served) -> None:
        for watcher in self.watchers:
            watcher(served)


def _tenant(request: web.Request) -> str | None:
    tenant = request.headers.get("X-Tenant-Id", "").strip(" \t")
    return tenant if tenant and TenantId.pattern.fullmatch(tenant) else None
