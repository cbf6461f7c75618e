"""Latency and failure, as a middleware, with all chance behind one protocol."""

import asyncio
import random
from typing import Protocol

import attrs
from aiohttp import web
from aiohttp.typedefs import Handler

from railstub.replies import error_reply
from railstub.settings import Settings

SILENCE_S = 1.0


class ChaosDecider(Protocol):
    def fails(self, rate: float) -> bool:
        """Whether this call fails."""

    def fails_silently(self) -> bool:
        """Whether a failure is a dropped connection, and not a 5xx."""

    def pays_again(self, rate: float) -> bool:
        """Whether a repeated clientRef is paid, and not declined."""


@attrs.frozen
class RandomDecider:
    _random: random.Random = attrs.field(factory=random.Random)

    def fails(self, rate: float) -> bool:
        return self._random.random() < rate

    def fails_silently(self) -> bool:
        return self._random.random() < 0.5

    def pays_again(self, rate: float) -> bool:
        return self._random.random() < rate


class Chaos:
    def __init__(self, settings: Settings, decider: ChaosDecider) -> None:
        self._settings = settings
        self._decider = decider
        self._waiting: set[asyncio.Task[web.StreamResponse]] = set()

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.match_info.http_exception:
            return await handler(request)
        if not self._settings.latency_ms:
            return await self._fail_or_handle(request, handler)
        await request.read()  # now, because it cannot be read once the caller has left
        # A caller who gives up is paid all the same. Some servers cancel its handler, so the
        # work goes on in a task of its own.
        task = asyncio.create_task(self._after_latency(request, handler))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)
        return await asyncio.shield(task)

    async def shut_down(self, _app: web.Application) -> None:
        for task in self._waiting:
            task.cancel()

    async def _after_latency(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        await asyncio.sleep(self._settings.latency_ms / 1000)
        return await self._fail_or_handle(request, handler)

    async def _fail_or_handle(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._decider.fails(self._settings.failure_rate):
            return await handler(request)
        await request.read()
        if self._decider.fails_silently():
            await asyncio.sleep(SILENCE_S)
            if request.transport:
                request.transport.abort()
        return error_reply(503, "rail_unavailable", "the rail could not process the payment")
