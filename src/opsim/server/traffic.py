"""The calls in flight, and holding new ones back while their world is replaced."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from opsim.server.exchange import Exchange


class Pause(NamedTuple):
    tenant: str | None
    """Whose calls must wait. None stands for everyone."""
    over: asyncio.Event


class Traffic:
    def __init__(self) -> None:
        self.in_flight: set[Exchange] = set()
        self.pause: Pause | None = None
        self.is_closed = False
        """While set, calls are dropped and not journalled: their client counts as crashed."""
        self._pausing = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def paused(self, tenant: str | None) -> AsyncIterator[None]:
        """End the calls in flight, and make new ones wait until the block is over."""
        async with self._pausing:
            self.pause = Pause(tenant, over := asyncio.Event())
            try:
                await self.end_calls(tenant)
                yield
            finally:
                self.pause = None
                over.set()

    async def end_calls(self, tenant: str | None = None) -> None:
        ending = [each.end() for each in list(self.in_flight) if tenant in (None, each.call.tenant)]
        for finished in ending:
            await finished.wait()
