"""Finding or starting a PostgreSQL server."""

from opsim.postgres.address import Database, PostgresError
from opsim.postgres.providers import Server, start_server
from opsim.postgres.sandboxes import claiming_ours, drop_abandoned, own_database

__all__ = [
    "Database",
    "PostgresError",
    "Server",
    "claiming_ours",
    "drop_abandoned",
    "own_database",
    "start_server",
]
