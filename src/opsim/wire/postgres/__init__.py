"""PostgreSQL's protocol, between a program and a real server."""

from opsim.wire.postgres.session import PostgresSession
from opsim.wire.postgres.sql import VERBS

__all__ = ["VERBS", "PostgresSession"]
