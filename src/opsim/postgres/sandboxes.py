"""The databases that sandboxes make on a server, and those that a killed opsim has left there."""

import contextlib
import re
import secrets
import socket
import zlib
from collections.abc import Iterator

import psutil
import psycopg

from opsim.postgres.address import Database, PostgresError
from opsim.postgres.migrations import connect

__all__ = ["claiming_ours", "drop_abandoned", "own_database"]

_NAME = re.compile(r"opsim_sandbox_(?P<pid>\d{1,9})_(?P<mark>\d+)_[0-9a-f]{16}")
_LOCKS = int.from_bytes(b"opsb")
_NO_TIME_LIMITS = """
    SELECT count(set_config(name, '0', true)) FROM pg_settings
    WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')
"""
_UNUSED = """
    SELECT datname FROM pg_database d
    WHERE datname LIKE 'opsim%' AND pg_has_role(datdba, 'USAGE')
        AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE datid = d.oid AND usename IS NOT NULL)
"""
_CLAIMS = f"SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND classid = {_LOCKS}"


@contextlib.contextmanager
def own_database(server: Database, template: Database | None = None) -> Iterator[Database]:
    us = psutil.Process()
    name = f"opsim_sandbox_{us.pid}_{_mark_of(us)}_{secrets.token_hex(8)}"
    with connect(server) as connection:
        try:
            original = template.parameters["dbname"] if template else "template0"
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {original}")
        except psycopg.errors.InsufficientPrivilege:
            raise PostgresError(
                f"a sandbox makes a database of its own beside {server}, so SIM_DB_URL's role "
                "needs CREATEDB. Grant it, or unset SIM_DB_URL to use a private server"
            ) from None
    try:
        yield server.named(name)
    finally:
        with connect(server) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@contextlib.contextmanager
def claiming_ours(server: Database) -> Iterator[None]:
    """Hold the lock that tells an opsim on any machine that this process's databases are in use."""
    with contextlib.closing(connect(server)) as connection:
        # In a transaction that stays open, since a pooler would not keep a session's lock for us.
        # It has no snapshot, so it does not hold back vacuuming.
        lock = f"SELECT pg_advisory_xact_lock_shared({_LOCKS}, {_mark_of(psutil.Process())})"
        try:
            connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {_NO_TIME_LIMITS}; {lock}")
        except psycopg.Error as error:
            raise server.failure("take a lock in", error) from None
        yield


def drop_abandoned(server: Database) -> None:
    with connect(server) as connection, contextlib.suppress(psycopg.Error):
        # In this order: an owner has its lock before it has a database.
        names = [name for (name,) in connection.execute(_UNUSED)]
        claimed = {mark for (mark,) in connection.execute(_CLAIMS)}
        for owner in filter(None, map(_NAME.fullmatch, names)):
            pid, mark = int(owner["pid"]), int(owner["mark"])
            # A living owner has lost its lock if the server has restarted.
            if mark not in claimed and not _lives_here(pid, mark):
                with contextlib.suppress(psycopg.Error):
                    connection.execute(f"DROP DATABASE IF EXISTS {owner[0]}")


def _mark_of(process: psutil.Process) -> int:
    """Tells a process from those on other machines, and from a later one with the same id."""
    return zlib.crc32(f"{socket.gethostname()} {process.pid} {process.create_time()}".encode()) >> 1


def _lives_here(pid: int, mark: int) -> bool:
    try:
        process = psutil.Process(pid)
        return _mark_of(process) == mark and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
