"""One request, from its arrival in the journal to its last byte."""

import asyncio
import contextvars
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import attrs
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, RawHeaders

from opsim.faults.middleware import CALL, FAULT
from opsim.faults.transport import Hangup, caller_has_left
from opsim.journal import Effect, Journal
from opsim.journal.entry import Source
from opsim.journal.http import pack_headers, pack_reply_headers, reply_view, request_view
from opsim.journal.inference import inferred_effect
from opsim.replies import RefusalError, body_sent
from opsim.server.double import Double
from opsim.server.repeats import Repeat
from opsim.values import snapshot

BODY_TIMEOUT_S = 30
_EMPTY_REPLY = {"status": 200, "headers": {}, "body": None}

CURRENT: contextvars.ContextVar["Exchange"] = contextvars.ContextVar("exchange")


def record_effect(effect: Effect | Mapping[str, Any]) -> None:
    """Tell the journal what the current call really changed.

    In a plain mapping, `action` says it in a word, and the request stands for the intent.
    """
    call = CURRENT.get().call
    call.take_effect(partial(_build_effect, effect, call.declared, call.input))


def _build_effect(effect: Effect | Mapping[str, Any], operation: Any, request: Source) -> Effect:
    if isinstance(effect, Effect):
        return attrs.evolve(effect, details=snapshot(effect.details))
    details = snapshot(dict(effect))
    inferred = inferred_effect(operation, request(), _EMPTY_REPLY, is_real=False)
    action = str(details.pop("action", "took effect"))
    return attrs.evolve(inferred, action=action, details=details, evidence=None)


@lru_cache(maxsize=8)
def _pack(method: str, target: str, raw_headers: RawHeaders) -> tuple[Source, int]:
    """A request's view and its size. The calls of a client that polls share one view."""
    headers = pack_headers(raw_headers)
    return partial(request_view, method, target, headers), len(headers) + len(target)


class Exchange:
    __slots__ = (
        "_double",
        "_journal",
        "_request",
        "call",
        "ended",
        "finished",
        "in_transaction",
        "status",
        "task",
    )

    def __init__(
        self, journal: Journal, request: web.Request, double: Double, tenant: str | None
    ) -> None:
        self._double = double
        self._journal = journal
        self._request = request
        view, size_bytes = _pack(request.method, request.rel_url.raw_path_qs, request.raw_headers)
        # The journal has the call at once. Its name may change when the body has been read.
        operation = double.identify(request, b"")
        self.call = journal.begin(operation.name, tenant, view, size_bytes=size_bytes)
        self.call.declared, self.call.masking = operation, double.masking
        request[CALL] = self.call
        CURRENT.set(self)
        self.task = asyncio.current_task()
        self.status: int | None = None
        self.in_transaction = False
        """While this is set, `end` waits for the call and does not cancel it."""
        self.ended = False
        self.finished: asyncio.Event | None = None

    def end(self) -> asyncio.Event:
        """Cut the call short. The event is set once it can touch nothing any more."""
        if self.finished is None:
            self.finished = asyncio.Event()
            self.ended = True
            if self.task and not self.in_transaction:
                self.task.cancel()
        return self.finished

    async def answer(self, handler: Handler, correlation_id: str | None) -> web.StreamResponse:
        request, reply = self._request, None
        try:
            try:
                if request.body_exists:
                    await self._receive()
                reply = await handler(request)
            except RefusalError as refusal:
                reply = refusal.reply(request)
            except asyncio.CancelledError:
                self._absorb_cancellation()
                message = "the call was ended, because its world was reset or its server stopped"
                reply = RefusalError(503, "call_ended", message).reply(request)
            if type(reply) is Repeat:
                self._finish(reply)
                await request.writer.write(reply.on_the_wire)
                return reply
            if correlation_id:
                reply.headers["X-Correlation-Id"] = correlation_id
            await reply.prepare(request)
            # Before the last byte, since from then on the caller may be reading the journal.
            self._finish(reply)
            await reply.write_eof()
            return reply
        except (ConnectionError, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError):
                self._absorb_cancellation()
            self.call.delivered = False
            return Hangup(request)
        finally:
            if self.call.duration_ms is None:
                self._journal.finish(self.call, None, delivered=False)
            if self.finished:
                self.finished.set()

    def _absorb_cancellation(self) -> None:
        """Go on after a cancellation that came from `end`. Any other is raised again."""
        if not (self.ended and self.task):
            raise asyncio.CancelledError
        self.task.uncancel()

    async def _receive(self) -> None:
        """Read the body now: once the caller has left, aiohttp no longer gives it out."""
        request = self._request
        try:
            if request.content.is_eof():
                body = await request.read()
            else:
                async with asyncio.timeout(BODY_TIMEOUT_S):
                    body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise too_large(request) from None
        except TimeoutError:
            message = f"the body did not arrive within {BODY_TIMEOUT_S} s"
            raise RefusalError.of_status(408, message) from None
        except (web.RequestPayloadError, HttpProcessingError):
            message = "the body does not match its Content-Encoding or Transfer-Encoding"
            raise RefusalError.of_status(400, message) from None
        call = self.call
        call.input = partial(call.input, body)  # type: ignore[call-arg]
        call.declared = self._double.identify(request, body)
        call.operation = call.declared.name
        self._journal.grow(call, len(body))

    def _finish(self, reply: web.StreamResponse) -> None:
        call = self.call
        if type(reply) is Hangup or caller_has_left(self._request):
            self._journal.finish(call, None, delivered=False)
            return
        self.status = reply.status
        if type(reply) is Repeat:
            view, size_bytes = reply.view, len(reply.on_the_wire)
        else:
            # A copy, as orjson's bytes keep kilobytes of spare room, which no bound would count.
            body = bytes(memoryview(body_sent(self._request, reply)))
            headers = pack_reply_headers(reply.headers)
            view = partial(reply_view, reply.status, headers, body)
            size_bytes = len(headers) + len(body)
        delivered = not self.ended and (call.fault is None or self._request[FAULT].delivers)
        self._journal.finish(call, view, delivered=delivered, size_bytes=size_bytes)


def too_large(request: web.Request) -> RefusalError:
    limit_mib = request.client_max_size / 2**20
    return RefusalError.of_status(413, f"the body is larger than {limit_mib:g} MiB")
