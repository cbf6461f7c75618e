"""One served copy of a stand-in: what it remembers, and how it answers a request."""

import contextlib
from collections.abc import Hashable
from functools import partial
from typing import Any

from aiohttp import web

from opsim.corpus import MissError
from opsim.corpus.strategies import Cursors
from opsim.faults.middleware import CALL
from opsim.journal import Call, Effect, Journal, Kind
from opsim.journal.entry import Source
from opsim.journal.http import body_view
from opsim.journal.inference import inferred_effect, is_accepted
from opsim.masking import Masking
from opsim.replies import KeyReusedError, RefusalError
from opsim.server.repeats import Repeater
from opsim.standin import bodies
from opsim.standin.keys import KeyedRequest, StoredReplies
from opsim.standin.messages import Reply, input_of
from opsim.standin.recorder import Recorder
from opsim.standin.routing import BODY, ROUTE, Route
from opsim.standin.sources import Sources
from opsim.standin.state.memory import Memory
from opsim.standin.state.replies import with_overrides
from opsim.standin.upstream import Upstream
from opsim.standin.wording import ApiWording, refusal_in_api_shape
from opsim_contracts.constraints import quote

_SMALL_BODY_BYTES = 2**16
_MAX_CACHED_READS = 256


class Service:
    def __init__(
        self,
        sources: Sources,
        initial_state: Any,
        journal: Journal,
        recorder: Recorder | None,
        masking: Masking,
    ) -> None:
        self.masking = masking
        self._sources, self._initial_state = sources, initial_state
        self._journal, self._recorder = journal, recorder
        self._upstream = Upstream(sources.url) if sources.url else None
        self._cursors: Cursors = {}
        self._stored = StoredReplies()
        self._store = sources.new_store(initial_state)
        self._cached_reads: dict[Hashable, Repeater] = {}
        """The answers to reads since the last write. A client that polls repeats its reads."""

    def reset(self) -> None:
        self._cursors.clear()
        self._stored.clear()
        self._cached_reads.clear()
        self._store = self._sources.new_store(self._initial_state)

    @property
    def memory(self) -> Memory | None:
        return self._store.memory if self._store else None

    def read_state(self) -> Any:
        return self._store.dump() if self._store else {}

    def load_state(self, state: Any) -> None:
        """Replace the resources, and forget the keys that made them. Raises ValueError."""
        if self._store is None:
            raise ValueError("this stand-in keeps no state: it needs a document, and no upstream")
        self._store.load(state)
        self._stored.clear()
        self._cached_reads.clear()

    async def aclose(self) -> None:
        if self._upstream:
            await self._upstream.aclose()
        if self._recorder:
            await self._recorder.flush()

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if (call := request.get(CALL)) is None:  # it would meet no fault and leave no trace
            message = f"{quote(request.path)} is among the paths that opsim keeps for itself"
            raise RefusalError.of_status(404, message)
        route, body = request[ROUTE], request[BODY]
        cache_key = None if body else (route.plan, request.raw_path, request.raw_headers)
        if repeater := self._cached_reads.get(cache_key):
            return repeater.build() if call.fault else repeater.response(request)
        try:
            if cache_key is None or route.operation.kind is not Kind.READ or self._upstream:
                self._cached_reads.clear()
                return (await self._answer(request, route, body, call)).response()
            return (await self._answer_read(cache_key, request, route, call)).response()
        except RefusalError as refusal:
            call.key_reused = isinstance(refusal, KeyReusedError)
            # A missing resource gets the API's own error. Other refusals also say our reason.
            if refusal.status == 404 and route.plan.documented:
                return ApiWording().error(request, refusal)
            return refusal_in_api_shape(request, refusal)

    async def _answer_read(
        self, cache_key: Hashable, request: web.Request, route: Route, call: Call
    ) -> Reply:
        is_steady = self._sources.is_corpus_steady(route.plan)
        reply = await self._answer(request, route, b"", call)
        if len(self._cached_reads) >= _MAX_CACHED_READS:
            self._cached_reads.clear()
        # The user's `kind: read` or `reply` can make a read change the state after all.
        if request.method not in ("GET", "HEAD") or route.reply_fields:
            self._cached_reads.clear()
        elif is_steady and len(reply.body) <= _SMALL_BODY_BYTES:
            self._cached_reads[cache_key] = Repeater(reply.response)
        return reply

    async def _answer(self, request: web.Request, route: Route, body: bytes, call: Call) -> Reply:
        operation, plan, dialect = route.operation, route.plan, route.dialect
        keyed = None
        if operation.key.fields and operation.kind is not Kind.READ:
            keyed = KeyedRequest.of(operation, input_of(request, request.rel_url.raw_path, body))
        if keyed and (replay := self._stored.replay(keyed)):
            return dialect.addressed(replay, body) if dialect else replay
        misses: list[MissError] = []
        reply = self._sources.from_corpus(plan, request, body, call.tenant, self._cursors, misses)
        if reply is None and self._upstream:  # which applies keys itself, if it honours them
            return await self._forward(self._upstream, request, route, body, call)
        # A generated reply can hold a made-up error, and stands for a success all the same.
        has_failed = reply is not None and _is_soft_error(route, reply)
        if reply is None and plan.documented and self._store:
            reply = self._store.answer(plan.documented, request, body, fields=route.reply_fields)
        elif reply is None and plan.documented:
            reply = with_overrides(plan.documented.answer(request, body), route.reply_fields)
        if reply is None and plan.is_notification:
            reply = Reply.from_output({"status": 202})
        if reply is None:
            raise RefusalError.of_status(404, self._sources.explain(request, misses, call.masking))
        if not has_failed and _record_effect(request, route, body, reply, call) and keyed:
            self._stored.store(keyed, reply)
        return dialect.addressed(reply, body) if dialect else reply

    async def _forward(
        self, upstream: Upstream, request: web.Request, route: Route, body: bytes, call: Call
    ) -> Reply:
        call.simulated = False
        reply = await upstream.forward(request, body)
        if not _is_soft_error(route, reply) and _record_effect(request, route, body, reply, call):
            self._journal.grow(call, len(reply.body))
        if self._recorder:
            await self._recorder.record(route.plan.name, request, body, reply, call.tenant)
        elif len(body) + len(reply.body) <= _SMALL_BODY_BYTES:
            # As a capture does: the next call may hold a token from this one in its path.
            call.masking.remember([call.input(), _decoded(reply)])
        return reply


def _is_soft_error(route: Route, reply: Reply) -> bool:
    """Whether the reply to a write reports a failure inside a 200."""
    if route.operation.kind is Kind.READ or not route.operation.has_soft_errors:
        return False
    body = _decoded(reply)["body"]
    if route.dialect and route.dialect.has_failed(body):
        return True
    # What marks the example as a failure is its flags, such as `ok: false`, or else all of it.
    example = route.soft_error if isinstance(route.soft_error, dict) else {}
    flags = {name: value for name, value in example.items() if isinstance(value, bool)}
    if flags and isinstance(body, dict):
        return all(body.get(name) is value for name, value in flags.items())
    return body is not None and body == route.soft_error


def _record_effect(
    request: web.Request, route: Route, body: bytes, reply: Reply, call: Call
) -> bool:
    """Record the effect of a write that was accepted, and say whether there was one."""
    if route.operation.kind is Kind.READ or not is_accepted(request.method, reply.status):
        return False
    call.take_effect(partial(_effect, route, call.input, body, reply, not call.simulated))
    return True


def _effect(route: Route, view: Source, body: bytes, reply: Reply, is_real: bool) -> Effect:
    request, answer = view(), _decoded(reply)
    request["body"] = bodies.request_body(body, str(request["headers"].get("content-type", "")))
    if route.dialect:
        answer["body"] = route.dialect.result(answer["body"])
    return inferred_effect(route.operation, request, answer, is_real=is_real)


def _decoded(reply: Reply) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        reply = reply.decompressed()
    return {
        "status": reply.status,
        "headers": {name.lower(): value for name, value in reply.headers.items()},
        "body": body_view(reply.body, reply.headers.get("Content-Type", "")),
    }
