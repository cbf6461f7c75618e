"""Connections to the database, which may come and go."""

import asyncio
import time
from typing import TypeAlias

import asyncpg

from opsim.postgres import Database
from opsim.replies import RefusalError

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

STATEMENT_TIMEOUT_S = 5
_MAX_CONNECTIONS = 10
_SETTINGS = {
    "application_name": "opsim",
    "statement_timeout": f"{STATEMENT_TIMEOUT_S}s",
    # Every query here has an index. A plan that was made while a table was tiny must not go on
    # scanning it once it has grown, and need not be made again for each call.
    "enable_seqscan": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
}
_AWAY = (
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
        self._url = database.url()
        self._turns = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._idle: list[Connection] = []
        self._due_s: dict[Connection, float] = {}
        self._watchdog: asyncio.TimerHandle | None = None

    def connection(self, deadline_s: float = STATEMENT_TIMEOUT_S + 1) -> "_Loan":
        """For `async with`. While the database is away, or too slow, the call gets a 503."""
        return _Loan(self, deadline_s)

    async def is_up(self) -> bool:
        try:
            async with self.connection() as connection:
                await connection.execute("SELECT 1")
        except RefusalError:
            return False
        return True

    async def aclose(self) -> None:
        for connection in [*self._idle, *self._due_s]:
            connection.terminate()

    async def take(self, deadline_s: float) -> Connection:
        asked_s = time.monotonic()
        await self._turns.acquire()
        try:
            if time.monotonic() - asked_s > STATEMENT_TIMEOUT_S:
                raise TimeoutError
            while self._idle and self._idle[-1].is_closed():
                self._idle.pop()
            connection = self._idle.pop() if self._idle else await self._connect()
        except BaseException as error:
            self._turns.release()
            _refuse_if_away(error)
            raise
        self._due_s[connection] = time.monotonic() + deadline_s
        if self._watchdog is None:
            self._cut_overdue()
        return connection

    def give_back(self, connection: Connection, *, sound: bool) -> None:
        del self._due_s[connection]
        if sound:
            self._idle.append(connection)
        else:
            connection.terminate()
        self._turns.release()

    async def _connect(self) -> Connection:
        return await asyncpg.connect(
            self._url, timeout=STATEMENT_TIMEOUT_S, server_settings=_SETTINGS
        )

    def _cut_overdue(self) -> None:
        """A frozen server enforces no timeout of its own."""
        for connection, due_s in self._due_s.items():
            if time.monotonic() > due_s:
                connection.terminate()
        loop = asyncio.get_running_loop()
        self._watchdog = loop.call_later(0.25, self._cut_overdue) if self._due_s else None


class _Loan:
    __slots__ = ("_connection", "_deadline_s", "_pool")

    def __init__(self, pool: Pool, deadline_s: float) -> None:
        self._pool = pool
        self._deadline_s = deadline_s

    async def __aenter__(self) -> Connection:
        self._connection = await self._pool.take(self._deadline_s)
        return self._connection

    async def __aexit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        self._pool.give_back(
            self._connection, sound=error is None or isinstance(error, RefusalError)
        )
        _refuse_if_away(error)


def _refuse_if_away(error: BaseException | None) -> None:
    if isinstance(error, _AWAY):
        message = f"the database is away or too slow ({type(error).__name__}); try again"
        raise RefusalError(503, "database_unavailable", message) from error
