"""The kinds of fault. A new kind is one small class here and one line in `KINDS`."""

import asyncio
import functools
from abc import ABC, abstractmethod
from enum import StrEnum
from typing import Any, ClassVar

import attrs
from aiohttp import web

from opsim.faults.faulted_request import FaultedRequest
from opsim.faults.gates import Gate
from opsim.faults.retry_after import check_retry_after, retry_after_header
from opsim.faults.transport import Hangup, Trickled, until_caller_leaves
from opsim.replies import RefusalError, json_reply
from opsim_contracts import wire
from opsim_contracts.constraints import between

DAY_S = 86_400
DURATION_MS = between(0, DAY_S * 1000)


class Phase(StrEnum):
    BEFORE = "before"
    AFTER = "after"


class InjectedError(ConnectionError):
    """What `error` raises in a Python double, unless its rule names an exception."""


class Fault(ABC):
    """A subclass's fields become fields of its rules."""

    phases: ClassVar[tuple[Phase, ...]] = (Phase.BEFORE, Phase.AFTER)
    """The phases that make sense. The first is the default."""
    delivers: ClassVar[bool] = False
    """Whether a caller that waits long enough still gets the whole real reply."""
    default_latency_ms: ClassVar[int] = 0
    default_times: ClassVar[int | None] = None
    suits_reads: ClassVar[bool] = True
    """Whether it is worth trying on a call that has no effect."""
    fate: ClassVar[str | None] = None
    """For a fault that sends nothing: the word for what happened, such as `dropped`."""
    symptom: ClassVar[str | None] = None
    """What the caller notices, if a status does not describe it, such as `connection closed`."""
    looks_like: ClassVar[str | None] = None
    """For a fault under which the operation always runs: the name of a fault that looks the same
    to the caller, but can keep the operation from running."""
    needs_release: ClassVar[bool] = False
    """Whether the call waits until a test releases it. An unattended run cannot use it."""

    @abstractmethod
    async def respond(self, call: FaultedRequest) -> web.StreamResponse: ...

    def interrupt(self) -> None:
        """Apply the fault to a Python double's call, on the caller's thread.

        It may raise anything. A fault that does not override this works only over HTTP.
        """
        raise NotImplementedError

    async def interrupt_async(self) -> None:
        """The same in an async method. Only a fault that waits need override it."""
        __tracebackhide__ = True
        self.interrupt()

    @property
    def needs_socket(self) -> bool:
        return type(self).interrupt is Fault.interrupt

    @property
    def needs_python(self) -> bool:
        return False

    def to_json(self) -> dict[str, Any]:
        return wire.to_json(self) if attrs.has(type(self)) else {}


@attrs.frozen(kw_only=True)
class Latency(Fault):
    """The real reply, after the rule's delay. The operation runs in either phase."""

    delivers = True
    looks_like = "hang"
    default_latency_ms = 2000

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        return await call.real_reply()

    def interrupt(self) -> None:
        pass


def _check_exception(_fault: object, _field: object, exception: Any) -> None:
    if isinstance(exception, type) and issubclass(exception, BaseException):
        try:
            exception()
        except TypeError:
            name = exception.__name__
            raise ValueError(f"must be an instance, since {name} takes arguments") from None
    elif not isinstance(exception, BaseException | None):
        raise ValueError("must be a Python exception, or its class")


@attrs.frozen(kw_only=True)
class Error(Fault):
    """An error status instead of the real reply or, from a Python double, an exception."""

    status: int = attrs.field(default=503, validator=between(400, 599))
    retry_after: Any = attrs.field(default=None, validator=check_retry_after)
    exception: Any = attrs.field(default=None, validator=_check_exception)

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        wait = self.retry_after
        headers = None if wait is None else {"Retry-After": retry_after_header(wait)}
        refusal, wording = RefusalError.of_status(self.status, headers=headers), call.wording
        return wording.error(call.request, refusal) if wording else refusal.reply(call.request)

    def interrupt(self) -> None:
        __tracebackhide__ = True
        if isinstance(self.exception, BaseException):
            raise self.exception.with_traceback(None)
        raise self.exception or InjectedError("the call failed, as a fault rule asked")

    @property
    def needs_python(self) -> bool:
        return self.exception is not None

    def to_json(self) -> dict[str, Any]:
        fields = {"status": self.status, "retryAfter": self.retry_after}
        cls = self.exception if isinstance(self.exception, type) else type(self.exception)
        return fields if self.exception is None else {"exception": cls.__name__}


@attrs.frozen(kw_only=True)
class SoftError(Fault):
    """A failure inside a 200: `body`, or the API's own, or else an ApiError."""

    body: Any = None

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        if self.body is not None:
            return json_reply(self.body)
        own = call.wording.soft_error(call.request) if call.wording else None
        return json_reply(RefusalError.of_status(503).body(call.request)) if own is None else own


@attrs.frozen(kw_only=True)
class Throttle(Fault):
    """429, with the time to wait."""

    retry_after: Any = attrs.field(default=1, validator=check_retry_after)

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        return await Error(status=429, retry_after=self.retry_after).respond(call)


@attrs.frozen(kw_only=True)
class Malformed(Fault):
    """A 200 whose body claims to be JSON, and is not."""

    symptom = "not JSON"

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        return web.Response(body=b"NOT JSON {{{", content_type="application/json")


@attrs.frozen(kw_only=True)
class Drop(Fault):
    """The connection closes with no byte sent."""

    fate = "dropped"
    symptom = "connection closed"

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        return Hangup(call.request)


@attrs.frozen(kw_only=True)
class Rst(Fault):
    """A TCP reset."""

    fate = "reset"
    symptom = "connection reset"

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        return Hangup(call.request, reset=True)


@attrs.frozen(kw_only=True)
class Hang(Fault):
    """No reply, until the caller disconnects."""

    fate = "withheld"

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        await until_caller_leaves(call.request)
        return Hangup(call.request)


@attrs.frozen(kw_only=True)
class Truncate(Fault):
    """Half of the promised body, then a close. With no body to halve, a drop."""

    phases = (Phase.AFTER,)
    looks_like = "drop"
    symptom = "cut short"

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        real, body = await call.real_reply(), await call.real_body()
        if not body:
            return Hangup(call.request)
        half = web.Response(status=real.status, headers=real.headers, body=body[: len(body) // 2])
        half.headers["Content-Length"] = str(len(body))
        half.force_close()
        return half


@attrs.frozen(kw_only=True)
class Trickle(Fault):
    """The real reply, with its body spread over `duration_ms`."""

    phases = (Phase.AFTER,)
    delivers = True
    looks_like = "hang"

    duration_ms: int = attrs.field(default=1000, validator=DURATION_MS)

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        real, body = await call.real_reply(), await call.real_body()
        if body:
            return Trickled(real, body, self.duration_ms / 1000)
        await asyncio.sleep(self.duration_ms / 1000)
        return real


@attrs.frozen(kw_only=True)
class Late(Fault):
    """No reply. Once the caller has disconnected, the operation runs after its next call."""

    phases = (Phase.BEFORE,)
    suits_reads = False
    looks_like = "hang"

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        await call.backlog.hold(call)
        return Hangup(call.request)


@attrs.frozen(kw_only=True, slots=False)
class Hold(Fault):
    """The real reply, once the test has released the call."""

    delivers = True
    default_times = 1
    needs_release = True

    @functools.cached_property
    def gate(self) -> Gate:
        return Gate()

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        await self.gate.block_async()
        return await call.real_reply()

    def interrupt(self) -> None:
        self.gate.block()

    async def interrupt_async(self) -> None:
        await self.gate.block_async()


KINDS: dict[str, type[Fault]] = {
    "latency": Latency,
    "error": Error,
    "throttle": Throttle,
    "malformed": Malformed,
    "drop": Drop,
    "rst": Rst,
    "hang": Hang,
    "truncate": Truncate,
    "trickle": Trickle,
    "late": Late,
    "soft-error": SoftError,
    "hold": Hold,
}
