"""A call that a rule has fired on, as a fault sees it."""

import asyncio
import contextvars
from typing import Protocol

import attrs
from aiohttp import web
from aiohttp.typedefs import Handler

from opsim.faults.transport import caller_has_left
from opsim.replies import RefusalError, body_sent


class Wording(Protocol):
    """How a double words a failure, if not as an ApiError."""

    def error(self, request: web.Request, refusal: RefusalError) -> web.Response: ...

    def soft_error(self, request: web.Request) -> web.Response | None:
        """A failure inside a 200, if this operation has such a thing."""


@attrs.define(eq=False)
class FaultedRequest:
    request: web.Request
    tenant: str | None
    backlog: "Backlog"
    wording: Wording | None
    _handler: Handler
    _reply: web.Response | None = attrs.field(default=None, init=False)

    async def real_reply(self) -> web.Response:
        """Run the operation, once however often this is awaited."""
        if self._reply is None:
            reply = await self._handler(self.request)
            if not isinstance(reply, web.Response) or reply.prepared:
                raise TypeError("a fault cannot spoil a streamed reply; use the phase 'before'")
            self._reply = reply
        return self._reply

    async def real_body(self) -> bytes:
        """What the real reply would send after its headers."""
        return body_sent(self.request, await self.real_reply())


class Backlog:
    """Operations that are held back, to land late."""

    def __init__(self) -> None:
        self.held: dict[FaultedRequest, tuple[contextvars.Context, asyncio.Future[None]]] = {}

    async def hold(self, call: FaultedRequest) -> None:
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
            if None not in (tenant, call.tenant) and tenant != call.tenant:
                continue
            if call in self.held and (caller_has_left(call.request) or not abandoned_only):
                # In its own context, so that the effect is journalled under the held call.
                context, landed = self.held.pop(call)
                await asyncio.wait([asyncio.create_task(call.real_reply(), context=context)])
                if not landed.done():
                    landed.set_result(None)
