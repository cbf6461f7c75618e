"""Connections to the database, which may come and go."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from typing import TypeAlias

import asyncpg

from opsim.postgres import Database
from opsim.wire.http import RefusalError

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

STATEMENT_TIMEOUT_S = 5
_MAX_CONNECTIONS = 10
_LOG_INTERVAL_S = 10
_SETTINGS = {
    "statement_timeout": f"{STATEMENT_TIMEOUT_S}s",
    # Every query here has an index. A plan that was made while a table was tiny must not go on
    # scanning it once it has grown, and need not be made again for each call.
    "enable_seqscan": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
}
# A pooler such as PgBouncer reports a made-up process id, so behind one this sets nothing.
_SET_UP_IF_DIRECT = "SELECT {} WHERE pg_backend_pid() = ".format(
    ", ".join(f"set_config('{name}', '{value}', false)" for name, value in _SETTINGS.items())
)
# Providers make a database read-only when its disk is full.
_UNWRITABLE = (asyncpg.DiskFullError, asyncpg.ReadOnlySQLTransactionError)
# It writes a new table, since on a full disk a single row may still fit into an existing page.
_TRY_WRITING = """
    BEGIN;
    CREATE UNLOGGED TABLE sim.write_probe AS SELECT generate_series(1, 10000);
    ROLLBACK
"""
_UNAVAILABLE = (
    *_UNWRITABLE,
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.TransactionRollbackError,
)


class Pool:
    """Lends connections in order of arrival.

    asyncpg's own pool lets newcomers overtake those who wait, which starves some calls under
    load, and it waits without end for a frozen server to confirm a cancellation.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._behind_pooler = False
        self._unwritable = False
        self._logged_s: dict[type[BaseException], float] = {}
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._idle: list[Connection] = []
        self._deadlines_s: dict[Connection, float] = {}
        self._watchdog: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def connection(
        self, deadline_s: float = STATEMENT_TIMEOUT_S + 1
    ) -> AsyncIterator[Connection]:
        """While the database is down, or too slow, the call gets a 503."""
        asked_s = time.monotonic()
        try:
            async with self._slots:
                if time.monotonic() - asked_s > STATEMENT_TIMEOUT_S:
                    raise TimeoutError
                connection = await self._take(deadline_s)
                try:
                    yield connection
                except BaseException as error:
                    if not isinstance(error, RefusalError):
                        connection.terminate()
                    raise
                finally:
                    del self._deadlines_s[connection]
                    self._idle.append(connection)
        except _UNAVAILABLE as error:
            raise self._refusal(error) from error

    async def is_up(self) -> bool:
        """Whether the database answers and, if a write has failed, takes writes again."""
        try:
            async with self.connection() as connection:
                if self._unwritable:
                    await connection.execute(_TRY_WRITING)
                    self._unwritable = False
                else:
                    await connection.execute("SELECT 1")
        except RefusalError:
            return False
        return True

    async def check(self) -> None:
        """Make a first query. If it fails, raise a PostgresError that gives the cause."""
        try:
            connection = await self._connect()
            self._idle.append(connection)
            await connection.fetch("SELECT FROM sim.tenants LIMIT $1", 1)
        except (*_UNAVAILABLE, asyncpg.PostgresError) as error:
            raise self._database.failure("query", error) from None

    async def aclose(self) -> None:
        for connection in [*self._idle, *self._deadlines_s]:
            connection.terminate()

    async def _take(self, deadline_s: float) -> Connection:
        while self._idle and self._idle[-1].is_closed():
            self._idle.pop()
        connection = self._idle.pop() if self._idle else await self._connect()
        self._deadlines_s[connection] = time.monotonic() + deadline_s
        if self._watchdog is None:
            self._terminate_overdue()
        return connection

    def _refusal(self, error: Exception) -> RefusalError:
        self._unwritable |= isinstance(error, _UNWRITABLE)
        kind, now_s = type(error), time.monotonic()
        # The cause may name hosts and files, so it goes to the log and not to the caller.
        if now_s - self._logged_s.get(kind, -_LOG_INTERVAL_S) >= _LOG_INTERVAL_S:
            self._logged_s[kind] = now_s
            logging.getLogger("opsim").warning("%s", self._database.failure("use", error))
        message = f"the database is away or too slow ({kind.__name__}); try again"
        return RefusalError(503, "database_unavailable", message)

    async def _connect(self) -> Connection:
        """Behind a pooler, sessions are shared, so they get no settings or prepared statements."""
        connection: Connection = await asyncpg.connect(
            self._database.asyncpg_url(),
            timeout=STATEMENT_TIMEOUT_S,
            server_settings={"application_name": "opsim"},
            statement_cache_size=0 if self._behind_pooler else 100,
        )
        if self._behind_pooler:
            return connection
        try:
            set_up = f"{_SET_UP_IF_DIRECT}{connection.get_server_pid()}"
            if await connection.execute(set_up, timeout=STATEMENT_TIMEOUT_S) == "SELECT 1":
                return connection
        except BaseException:
            connection.terminate()
            raise
        connection.terminate()
        self._behind_pooler = True
        return await self._connect()

    def _terminate_overdue(self) -> None:
        """A frozen server enforces no timeout of its own."""
        for connection, deadline_s in self._deadlines_s.items():
            if time.monotonic() > deadline_s:
                connection.terminate()
        loop = asyncio.get_running_loop()
        self._watchdog = (
            loop.call_later(0.25, self._terminate_overdue) if self._deadlines_s else None
        )
