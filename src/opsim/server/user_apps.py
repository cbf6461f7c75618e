"""A user's own aiohttp application as a double."""

from functools import partial

import attrs
from aiohttp import web
from aiohttp.typedefs import Handler

from opsim.faults.middleware import CALL
from opsim.journal import Call, DeclaredKeys, Effect, KeyRule, Kind, Operation
from opsim.journal.entry import Source
from opsim.journal.http import pack_reply_headers, reply_view
from opsim.journal.inference import inferred_effect, is_accepted
from opsim.replies import body_sent
from opsim.server.double import Double


def double_of(app: web.Application, name: str, keys: DeclaredKeys) -> Double:
    """Effects are inferred from requests and replies, until the app calls `record_effect`."""
    inferred: list[Call] = []
    records_effects = False

    def declare(operation: str, method: str) -> Operation:
        return Operation(
            double=name,
            name=operation,
            kind=Kind.of_method(method),
            key=keys.rule_for(operation) or KeyRule(),
            read_hint="If the operation changes nothing, let the app record its real effects.",
        )

    @web.middleware
    async def infer_effect(request: web.Request, handler: Handler) -> web.StreamResponse:
        nonlocal records_effects
        reply, call = await handler(request), request.get(CALL)
        if call is None or call.declared is None:
            return reply
        if call.effect:
            records_effects = True
            while inferred:
                inferred.pop().effect = None
        elif (
            not records_effects
            and call.declared.kind is not Kind.READ
            and is_accepted(request.method, reply.status)
        ):
            headers, body = pack_reply_headers(reply.headers), body_sent(request, reply)
            answer = partial(reply_view, reply.status, headers, body)
            call.take_effect(partial(_effect, call.declared, call.input, answer))
            inferred.append(call)
        return reply

    return attrs.evolve(Double.of_routes(app, declare), middlewares=(infer_effect,))


def _effect(operation: Operation, request: Source, reply: Source) -> Effect:
    return inferred_effect(operation, request(), reply(), is_real=True)
