"""What a process's sandboxes share, because it is slow to make: a loop, and databases."""

import asyncio
import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import uvloop

from opsim.backend import Pool, Reseeder
from opsim.postgres import Database, start_server
from opsim.threads import SharedThread
from opsim.wire.http import RefusalError

T = TypeVar("T")

_WIND_DOWN_S = 10


class Loan:
    """A database that sandboxes use in turn. Its methods run on the host's loop."""

    def __init__(self, pool: Pool, idle: list["Loan"]) -> None:
        self.pool, self._idle = pool, idle
        self._reseeder = Reseeder(pool)
        self._reset: asyncio.Task[None] | None = None

    async def wait_until_seeded(self) -> None:
        reset, self._reset = self._reset, None
        if reset:
            try:
                await reset
            except RefusalError:  # the server may have been away only then
                await self._reseeder.reset()

    async def give_back(self) -> None:
        """PostgreSQL resets the database while the next test is still being set up."""
        if self._reset is None:
            self._reset = asyncio.create_task(self._reseeder.reset())
        await asyncio.sleep(0)  # sends the statement, as the loop may be about to pause
        self._idle.append(self)

    async def aclose(self) -> None:
        if self._reset:
            with contextlib.suppress(RefusalError):
                await self._reset
        await self.pool.aclose()


class Host:
    """The loop outlives sandboxes, as database connections belong to it. Its thread does not."""

    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        stop = functools.partial(self._loop.call_soon_threadsafe, self._loop.stop)
        self.running = SharedThread("opsim-sandbox", self._loop.run_forever, stop)
        self._database_lock, self._server_lock = asyncio.Lock(), threading.Lock()
        self._server: Database | None = None
        self._idle: list[Loan] = []
        self._resources = contextlib.ExitStack()
        self._pid = os.getpid()
        atexit.register(self._close)

    @property
    def is_current_thread(self) -> bool:
        """Whether the caller is on the loop's thread, and so must not wait for the loop."""
        return threading.current_thread() is self.running.thread

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run on the loop's thread, and wait. Only inside `running`."""
        return self.submit(work).result()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def borrow_database(self) -> Loan:
        """A database that no other sandbox is using."""
        async with self._database_lock:
            if self._idle:
                return self._idle.pop()
            # Not the loop's own pool, whose thread would outlive the sandbox.
            with ThreadPoolExecutor(1, "opsim-start") as thread:
                return Loan(
                    await asyncio.wrap_future(thread.submit(self._new_database)), self._idle
                )

    def _close(self) -> None:
        """Stop PostgreSQL, or drop what was made on SIM_DB_URL's server."""
        if os.getpid() != self._pid:
            return
        with self._resources:
            # On this thread: Python 3.12 starts no other at exit.
            if self.running.thread is None:
                self._loop.run_until_complete(self._wind_down())
                self._loop.close()

    async def _wind_down(self) -> None:
        """Also end what is left of a sandbox whose closing was interrupted."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WIND_DOWN_S):
                while self._idle:
                    await self._idle.pop().aclose()
                while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)

    def keep(self, resource: contextlib.AbstractContextManager[T]) -> T:
        """Until the process ends."""
        return self._resources.enter_context(resource)

    def postgres_server(self) -> Database:
        """It starts when it is first asked for."""
        with self._server_lock, contextlib.ExitStack() as made:
            if not self._server:
                starting = made.enter_context(start_server())
                # These are slow to import, so that is done while the server starts.
                from opsim.postgres.sandboxes import claiming_ours, drop_abandoned

                server = starting.database()
                if os.environ.get("SIM_DB_URL"):
                    drop_abandoned(server)
                    made.enter_context(claiming_ours(server))
                self._server = server
                self._resources.push(made.pop_all())
            return self._server

    def _new_database(self) -> Pool:
        server = self.postgres_server()
        from opsim.postgres.migrations import migrate
        from opsim.postgres.sandboxes import own_database

        with contextlib.ExitStack() as made:
            migrate(database := made.enter_context(own_database(server)))
            self._resources.push(made.pop_all())
        return Pool(database)


_hosts = functools.cache(lambda _pid: Host())
_hosts_lock = threading.Lock()


def this_host() -> Host:
    """This process's. A forked child gets its own, since a thread does not survive a fork."""
    with _hosts_lock:
        return _hosts(os.getpid())
