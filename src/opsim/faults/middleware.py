"""Where rules meet requests."""

import asyncio
from collections.abc import Awaitable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from opsim.faults.faulted_request import FaultedRequest, Wording
from opsim.faults.kinds import Fault
from opsim.faults.registry import Faults
from opsim.journal import Call

CALL = web.RequestKey("call", Call)
FAULT = web.RequestKey("fault", Fault)


def fault_middleware(faults: Faults, prefix: str, wording: Wording | None) -> Middleware:
    """Apply `faults` to the journalled calls whose path starts with `prefix`."""

    @web.middleware
    def intercept(request: web.Request, handler: Handler) -> Awaitable[web.StreamResponse]:
        if faults.is_quiet or CALL not in request or not request.path.startswith(prefix):
            return handler(request)
        return inject(request, handler, request[CALL])

    async def inject(request: web.Request, handler: Handler, call: Call) -> web.StreamResponse:
        if picked := faults.pick(call.operation, call.tenant, *call.names[1:]):
            picked.mark(call)
            request[FAULT] = fault = picked.rule.fault
            faulted = FaultedRequest(request, call.tenant, faults.backlog, wording, handler)
            if picked.is_after:
                await faulted.real_reply()
            if picked.delay_s:
                await asyncio.sleep(picked.delay_s)
            reply = await fault.respond(faulted)
        else:
            reply = await handler(request)
        if faults.backlog.held:
            # Before this reply leaves, so that whatever the caller does next finds them landed.
            await faults.backlog.land(call.tenant)
        return reply

    return intercept
