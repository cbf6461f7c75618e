"""Connections to the database, which may come and go."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any, Self, TypeAlias

import asyncpg

from opsim.postgres import Database
from opsim.replies import RefusalError

Connection: TypeAlias = "asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"

STATEMENT_TIMEOUT_S = 5
_MAX_CONNECTIONS = 10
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


async def _keep_session(_connection: Any) -> None:
    """Nothing here changes a session, so asyncpg's reset would be a wasted round trip."""


class Pool:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool

    @classmethod
    async def open(cls, database: Database) -> Self:
        settings = {"statement_timeout": f"{STATEMENT_TIMEOUT_S}s", "application_name": "opsim"}
        return cls(
            await asyncpg.create_pool(
                database.url(),
                min_size=0,
                max_size=_MAX_CONNECTIONS,
                max_queries=2**62,
                max_inactive_connection_lifetime=0,
                timeout=STATEMENT_TIMEOUT_S,
                server_settings=settings,
                reset=_keep_session,
            )
        )

    async def aclose(self) -> None:
        self._pool.terminate()

    @contextlib.asynccontextmanager
    async def connection(
        self, deadline_s: float = STATEMENT_TIMEOUT_S + 1
    ) -> AsyncIterator[Connection]:
        """Lend a connection. While the database is away, or too slow, the call gets a 503."""
        try:
            async with asyncio.timeout(STATEMENT_TIMEOUT_S):
                connection = await self._pool.acquire()
            # A frozen server enforces no timeout, and answers no request to cancel either.
            watchdog = asyncio.get_running_loop().call_later(deadline_s, connection.terminate)
            try:
                yield connection
            finally:
                watchdog.cancel()
                await self._pool.release(connection)
        except _AWAY as error:
            message = f"the database is away or too slow ({type(error).__name__}); try again"
            raise RefusalError(503, "database_unavailable", message) from error

    async def is_up(self) -> bool:
        try:
            async with self.connection() as connection:
                await connection.execute("SELECT 1")
        except RefusalError:
            return False
        return True
