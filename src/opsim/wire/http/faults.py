"""How each fault is acted out over HTTP."""

import asyncio
import contextvars
import math
import threading
import time
from email.utils import formatdate
from typing import Protocol

import attrs
from aiohttp import web
from aiohttp.typedefs import Handler

from opsim.faults import Callers, Faults, Injection
from opsim.journal import Record
from opsim.model import (
    SECONDS_FROM_NOW,
    Crash,
    Drop,
    Error,
    Hang,
    Hold,
    Late,
    Malformed,
    Pause,
    Rst,
    SoftError,
    Throttle,
    Trickle,
    Truncate,
)
from opsim.wire.http.replies import RefusalError, json_reply
from opsim.wire.http.transport import (
    Hangup,
    caller_has_left,
    trickled,
    truncated,
    until_caller_leaves,
)

RECORD = web.RequestKey("record", Record)

_POLL_S = 0.002
_WAKE_AFTER_REPLY_S = 0.01


class Wording(Protocol):
    """How a double words a failure, if not as an ApiError."""

    def error(self, request: web.Request, refusal: RefusalError) -> web.Response: ...

    def soft_error(self, request: web.Request) -> web.Response | None:
        """A failure inside a 200, if this operation has such a thing."""


@attrs.define(eq=False)
class _FaultedRequest:
    request: web.Request
    _handler: Handler
    _reply: web.Response | None = None

    async def real_reply(self) -> web.Response:
        """Run the operation, once however often this is awaited."""
        if self._reply is None:
            reply = await self._handler(self.request)
            if not isinstance(reply, web.Response) or reply.prepared:
                raise TypeError("a fault cannot spoil a streamed reply; use the phase 'before'")
            self._reply = reply
        return self._reply


class Backlog:
    """Operations that are held back, to land late."""

    def __init__(self) -> None:
        self.held: dict[_FaultedRequest, tuple[contextvars.Context, asyncio.Future[None]]] = {}

    @property
    def abandoned(self) -> int:
        """How many of them nobody waits for any more."""
        return sum(caller_has_left(call.request) for call in list(self.held))

    async def hold(self, call: _FaultedRequest) -> None:
        """Wait until `land` has run the call's operation."""
        landed = asyncio.get_running_loop().create_future()
        self.held[call] = contextvars.copy_context(), landed
        try:
            await landed
        finally:
            self.held.pop(call, None)

    async def land(self, tenant: str | None = None, *, abandoned_only: bool = True) -> None:
        """Run what is held for `tenant`, oldest first."""
        for call in list(self.held):
            if tenant is not None and call.request[RECORD].tenant not in (None, tenant):
                continue
            if call in self.held and (caller_has_left(call.request) or not abandoned_only):
                # In its own context, so that the effect is journalled under the held call.
                context, landed = self.held.pop(call)
                await asyncio.wait([asyncio.create_task(call.real_reply(), context=context)])
                if not landed.done():
                    landed.set_result(None)


@attrs.frozen
class Injector:
    """Applies the rules to the journalled calls whose path starts with `prefix`."""

    _faults: Faults
    _backlog: Backlog
    _prefix: str
    _wording: Wording | None

    async def __call__(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if (record := request.get(RECORD)) is None or not request.path.startswith(self._prefix):
            return await handler(request)
        if injection := self._faults.pick(record):
            injection.mark(record)
            call = _FaultedRequest(request, handler)
            if injection.is_after:
                await call.real_reply()
            if injection.delay_s:
                await asyncio.sleep(injection.delay_s)
            reply = await self._act_out(injection, call)
        else:
            reply = await handler(request)
        if self._backlog.held:
            # Before this reply leaves, so that whatever the caller does next finds them landed.
            await self._backlog.land(record.tenant)
        return reply

    async def _act_out(self, injection: Injection, call: _FaultedRequest) -> web.StreamResponse:
        request, callers, gate = call.request, injection.callers, injection.active.gate
        match injection.fault:
            case Error(status=status, retry_after=wait):
                return self._error(request, status, wait)
            case Throttle(retry_after=wait):
                return self._error(request, 429, wait)
            case SoftError(body=body):
                return self._soft_error(request) if body is None else json_reply(body)
            case Malformed():
                return web.Response(body=b"NOT JSON {{{", content_type="application/json")
            case Drop():
                return Hangup(request)
            case Rst():
                return Hangup(request, reset=True)
            case Hang():
                await until_caller_leaves(request)
                return Hangup(request)
            case Late():
                await self._backlog.hold(call)
                return Hangup(request)
            case Truncate():
                return truncated(request, await call.real_reply())
            case Trickle(duration_ms=duration_ms):
                return await trickled(request, await call.real_reply(), duration_ms / 1000)
            case Hold() if gate:
                await gate.block_async()
            case Crash() if callers:
                # The connection must not close first, or the client would live to see that.
                await _until(callers.crash(request[RECORD].worker))
                return Hangup(request)
            case Pause() if callers:
                return await _paused(call, callers)
        return await call.real_reply()

    def _error(self, request: web.Request, status: int, wait: int | str | None) -> web.Response:
        if from_now := SECONDS_FROM_NOW.fullmatch(str(wait)):
            # In real time, since that is the clock by which the client waits.
            wait = formatdate(math.ceil(time.time()) + int(from_now[1] or 1), usegmt=True)
        headers = None if wait is None else {"Retry-After": str(wait)}
        refusal = RefusalError.of_status(status, headers=headers)
        return self._wording.error(request, refusal) if self._wording else refusal.reply(request)

    def _soft_error(self, request: web.Request) -> web.Response:
        own = self._wording.soft_error(request) if self._wording else None
        return json_reply(RefusalError.of_status(503).body(request)) if own is None else own


async def _paused(call: _FaultedRequest, callers: Callers) -> web.Response:
    worker = call.request[RECORD].worker
    try:
        await _until(callers.pause(worker))
        return await call.real_reply()
    finally:
        # Wake it only once the reply is sent, or it would see its timeout before the reply.
        asyncio.get_running_loop().call_later(_WAKE_AFTER_REPLY_S, callers.wake, worker)


async def _until(event: threading.Event) -> None:
    while not event.is_set():
        await asyncio.sleep(_POLL_S)
