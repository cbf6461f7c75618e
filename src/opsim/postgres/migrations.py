"""Bringing schema `sim` up to date with yoyo, safely under simultaneous and killed starts."""

import contextlib
import glob
import hashlib
import importlib.resources
from pathlib import Path
from typing import Any, Self

import psycopg
import yoyo
from yoyo import internalmigrations
from yoyo.backends.core.postgresql import PostgresqlPsycopgBackend
from yoyo.connections import parse_uri

from opsim.postgres.address import Database, PostgresError

__all__ = ["connect", "migrate"]

FOLDER = Path(str(importlib.resources.files("opsim.sql")))
_LOCK = int.from_bytes(b"opsimmig")
_LOCK_WAIT_S = 15


def connect(database: Database) -> psycopg.Connection[Any]:
    try:
        # A pooler may lose a prepared statement between two transactions.
        return psycopg.connect(
            database.url(), autocommit=True, connect_timeout=5, prepare_threshold=None
        )
    except psycopg.Error as error:
        raise database.failure("connect to", error) from None


def migrate(database: Database, folder: Path = FOLDER) -> bool:
    """Apply what is missing. Return whether the database was new."""
    checksums = {
        path.stem: hashlib.sha256(path.read_text(encoding="utf-8").encode()).hexdigest()
        for path in folder.glob("*.sql")
    }
    if not checksums:
        raise PostgresError(f"there are no migrations in {folder}; install opsim again")
    try:
        # One transaction holds the lock, the settings and the work. Behind a pooler, anything
        # that outlasts a transaction would be left to whoever gets the connection next.
        with connect(database) as connection, connection.transaction():
            connection.execute(
                f"SET LOCAL search_path = sim; SET LOCAL lock_timeout = '{_LOCK_WAIT_S}s'; "
                f"SELECT pg_advisory_xact_lock({_LOCK})"
            )
            applied = _applied(connection)
            for name, checksum in applied.items():
                _check(name, checksum, checksums, database)
            if pending := sorted(checksums.keys() - applied.keys()):
                _apply(connection, folder)
                connection.cursor().executemany(
                    "INSERT INTO sim.migration_checksums VALUES (%s, %s)",
                    [(name, checksums[name]) for name in pending],
                )
            return not applied
    except psycopg.errors.LockNotAvailable:
        raise PostgresError(
            f"cannot migrate {database}: another session has held its lock for {_LOCK_WAIT_S} s; "
            "end that session, which pg_locks shows, or restart the pooler that keeps it open"
        ) from None
    except psycopg.Error as error:
        raise database.failure("migrate", error) from None


def _applied(connection: psycopg.Connection[Any]) -> dict[str, str]:
    # Even IF NOT EXISTS needs a right on the database, which a role that owns only `sim` lacks.
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = 'sim'").rowcount:
        connection.execute("CREATE SCHEMA sim")
    connection.execute(
        "CREATE TABLE IF NOT EXISTS sim.migration_checksums "
        "(migration_id text PRIMARY KEY, sha256 text NOT NULL)"
    )
    return dict(connection.execute("SELECT migration_id, sha256 FROM sim.migration_checksums"))


def _check(name: str, checksum: str, checksums: dict[str, str], database: Database) -> None:
    if name not in checksums:
        raise PostgresError(f"{database} has migration {name}, from a newer opsim; upgrade opsim")
    if checksums[name] != checksum:
        raise PostgresError(
            f"migration {name}.sql was edited after it was applied to {database}; "
            "restore it, and put the change in a new migration"
        )


def _apply(connection: psycopg.Connection[Any], folder: Path) -> None:
    backend = _OneTransaction(connection)
    found = yoyo.read_migrations(glob.escape(str(folder)))
    migrations = found.filter(lambda migration: migration.path.endswith(".sql"))
    backend.apply_migrations(backend.to_apply(migrations))


class _OneTransaction(PostgresqlPsycopgBackend):  # type: ignore[misc]
    """yoyo inside our transaction and under our lock, in place of connections of its own."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._ours = connection
        super().__init__(parse_uri("postgresql://"), yoyo.default_migration_table)

    def connect(self, _uri: object) -> psycopg.Connection[Any]:
        return self._ours

    def copy(self) -> contextlib.nullcontext[Self]:
        return contextlib.nullcontext(self)

    def transaction(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def ensure_internal_schema_updated(self) -> None:
        internalmigrations.upgrade(self)

    def log_migration(self, *_: object) -> None:
        """Skipped: yoyo's log looks up the user's name, which a container's user may not have."""
