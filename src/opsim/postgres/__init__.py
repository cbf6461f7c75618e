"""Finding or starting a PostgreSQL server."""

from opsim.postgres.address import Database, PostgresError
from opsim.postgres.providers import Server, start_server

__all__ = ["Database", "PostgresError", "Server", "start_server"]
