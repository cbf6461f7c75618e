"""One journal, one set of rules and one clock, around any number of aiohttp applications."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Sequence

from aiohttp import web

from opsim.clock import Clock
from opsim.faults import Faults
from opsim.faults.middleware import fault_middleware
from opsim.journal import DeclaredKeys, Journal
from opsim.server.double import Double
from opsim.server.errors import route_runner
from opsim.server.observer import Observer
from opsim.server.shortcut import SHORTCUT, Shortcut, chain
from opsim.server.traffic import Traffic
from opsim.server.user_apps import double_of

_SHUTDOWN_WAIT_S = 0.5
_TURNS_TO_READ_A_REQUEST = 12
"""The loop's turns from a new connection, through the proxy, to the journal, and a few to spare."""
_MAX_QUEUED_CALLS = 1000
"""More calls than this without a break are steady traffic, and not a queue that will end."""


class Rig:
    def __init__(self, clock: Clock | None = None, journal: Journal | None = None) -> None:
        self.clock = clock or Clock()
        self.journal = journal or Journal(now=self.clock.now)
        self.faults = self.journal.faults = Faults(self.journal.operations)
        self.faults.declare(methods=self.journal.methods)
        self.traffic = Traffic()
        self.crashes: deque[Exception] = deque(maxlen=10)
        self._observer = Observer(self.journal, self.traffic, repeatable=self.clock.frozen)
        self.watchers = self._observer.watchers

    def wrap(
        self,
        app: web.Application,
        double: Double | None = None,
        *,
        faults_under: str = "/",
        own_paths: Sequence[str] = (),
        transactional: bool = False,
        echo_correlation: bool = False,
    ) -> web.Application:
        """Journal the calls to `app`, and apply the rules to them.

        `own_paths`, and whatever is under one that ends in `/`, get neither journal nor faults.
        The handlers of a `transactional` app are waited for, and not cancelled, when their calls
        are ended.
        """
        exact, folders = set(own_paths), tuple(path for path in own_paths if path.endswith("/"))

        def is_own(path: str) -> bool:
            return path in exact or path.startswith(folders)

        double = double or double_of(app, "app", DeclaredKeys())
        served = [name for name, path in double.operations if not is_own(path)]
        self.journal.operations.declare(served)
        self.faults.declare(served=served)
        observe = self._observer.middleware(double, echo_correlation=echo_correlation)
        inner = [
            fault_middleware(self.faults, faults_under, double.wording),
            *double.middlewares,
            route_runner(self.crashes.append, transactional=transactional),
        ]
        app.middlewares[:0] = [self._observer.dispatcher(is_own, observe), *inner]
        if double.handler:
            app.router.add_route("*", r"/{path:[\s\S]*}", double.handler)
            app[SHORTCUT] = Shortcut(is_own, chain([observe, *inner], double.handler))
        app.on_shutdown.append(self._shut_down)
        return app

    @contextlib.asynccontextmanager
    async def renewing(self, tenant: str | None = None) -> AsyncIterator[None]:
        """Replace one tenant's world, or everyone's, inside this block.

        No call sees both worlds. If the block succeeds, the old world's rules and journal go.
        """
        async with self.traffic.paused(tenant):
            yield
            self.faults.clear(tenant)
            self.journal.clear(tenant)
            if tenant is None:
                self.clock.reset()
                self._observer.restart_numbering()

    async def settle(self, timeout_s: float) -> None:
        """Let `late` writes land, and wait until no call is in flight. Raises TimeoutError."""
        end_of_queue = self.journal.last_seq + _MAX_QUEUED_CALLS
        async with asyncio.timeout(timeout_s):
            while await self._read_queued_calls(end_of_queue) or self.traffic.in_flight:
                await self.faults.backlog.land(abandoned_only=False)
                await asyncio.sleep(0.001)

    async def _read_queued_calls(self, end_of_queue: int) -> bool:
        """Let the loop read what callers have sent already, and say whether more may follow."""
        last_seq = self.journal.last_seq
        for _ in range(_TURNS_TO_READ_A_REQUEST):
            await asyncio.sleep(0)
        return last_seq < self.journal.last_seq < end_of_queue

    def check_no_crash(self) -> None:
        __tracebackhide__ = True
        if self.crashes:
            crash = self.crashes[0]
            self.crashes.clear()
            raise AssertionError(f"A double crashed, so its 500 was no fault: {crash!r}") from crash

    async def _shut_down(self, _app: web.Application) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_WAIT_S):
                await self.traffic.end_calls()
        self.faults.open_gates()
