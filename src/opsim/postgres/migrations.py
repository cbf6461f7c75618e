"""Bringing schema `sim` up to date with yoyo, safely under simultaneous and killed starts."""

import glob
import hashlib
import importlib.resources
from pathlib import Path
from typing import Any

import psycopg
import yoyo
from yoyo.backends.core.postgresql import PostgresqlPsycopgBackend
from yoyo.connections import parse_uri

from opsim.postgres.address import Database, PostgresError

FOLDER = Path(str(importlib.resources.files("opsim.sql")))
_LOCK = int.from_bytes(b"opsimmig")


def connect(database: Database) -> psycopg.Connection[Any]:
    try:
        return psycopg.connect(database.url(), autocommit=True, connect_timeout=5)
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
        with connect(database) as connection:
            connection.execute("SELECT pg_advisory_lock(%s)", [_LOCK])
            applied = _applied(connection)
            for name, checksum in applied.items():
                _check(name, checksum, checksums, database)
            if pending := sorted(checksums.keys() - applied.keys()):
                _apply(database, folder)
                connection.cursor().executemany(
                    "INSERT INTO sim.migration_checksums VALUES (%s, %s)",
                    [(name, checksums[name]) for name in pending],
                )
            return not applied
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


def _apply(database: Database, folder: Path) -> None:
    # Not `yoyo.get_backend`, which reads every installed package's entry points to find this class.
    place = parse_uri(database.url("postgresql+psycopg", schema="sim"))
    backend = PostgresqlPsycopgBackend(place, yoyo.default_migration_table)
    try:
        backend.init_database()
        # We hold the advisory lock, so a row in yoyo's lock table was left by a killed start.
        backend.break_lock()
        found = yoyo.read_migrations(glob.escape(str(folder)))
        migrations = found.filter(lambda migration: migration.path.endswith(".sql"))
        with backend.lock():
            backend.apply_migrations(backend.to_apply(migrations))
    finally:
        backend.connection.close()
