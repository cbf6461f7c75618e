"""Whole tenants: reading, replacing and resetting them, and changing one in mid-test."""

import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from typing import Any

import asyncpg
import attrs

from opsim.backend.pool import Connection, Pool
from opsim.backend.reads import NEWEST_FIRST
from opsim.backend.refusals import missing
from opsim_contracts import HealthStatus, ServiceId, TenantId, TenantState, wire
from opsim_contracts.tenants import DeploymentState

# A tenant with a million incidents needs more than the usual timeout. Waiting for a lock does not.
_DEADLINE_S = 300
_LONG_TIMEOUT = f"SET LOCAL statement_timeout = '{_DEADLINE_S}s'; SET LOCAL lock_timeout = '5s';"
_ONE_CHANGE_AT_A_TIME = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'opsimwld')});"
_ROWS_BEFORE_ANALYZE = 1000
_RESEED = "DELETE FROM sim.tenants; DELETE FROM sim.idempotency_keys; SELECT sim.seed();"

# Each table's columns after tenant_id.
_COLUMNS = {
    "services": ("service_id", "name", "health", "updated_at"),
    "deployments": ("service_id", "version", "deployed_at"),
    "incidents": ("id", "service_id", "title", "severity", "status", "description", "created_at"),
    "incident_notes": ("incident_id", "author", "body", "created_at"),
}
# Not `= ANY($2)`: a plan made while the table was small walks the whole array for each row.
_NOTES_OF = f"""
    SELECT note.* FROM unnest($2::text[]) incident(id), LATERAL (
        SELECT {", ".join(_COLUMNS["incident_notes"])} FROM sim.incident_notes
        WHERE tenant_id = $1 AND incident_id = incident.id ORDER BY seq
    ) note
"""


@attrs.frozen
class Worlds:
    _pool: Pool

    async def tenants(self) -> list[str]:
        async with self._pool.connection() as connection:
            rows = await connection.fetch("SELECT tenant_id FROM sim.tenants ORDER BY 1")
        return [row[0] for row in rows]

    async def read(self, tenant: TenantId, last: int | None = None) -> TenantState:
        """The whole tenant. `last` keeps only that many of its newest incidents."""

        async def rows(table: str, rest: str, *values: object) -> list[asyncpg.Record]:
            select = f"SELECT {', '.join(_COLUMNS[table])} FROM sim.{table} WHERE tenant_id = $1"
            return await connection.fetch(f"{select} {rest}", tenant.value, *values)

        async with (
            self._pool.connection(_DEADLINE_S) as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            exists = "SELECT true FROM sim.tenants WHERE tenant_id = $1"
            if not await connection.fetchval(exists, tenant.value):
                raise missing("tenant", tenant)
            services = await rows("services", "ORDER BY service_id")
            deployments = await rows("deployments", "ORDER BY seq")
            if last is None:
                await connection.execute(_LONG_TIMEOUT)
                incidents = await rows("incidents", "ORDER BY seq")
                notes = await rows("incident_notes", "ORDER BY seq")
            else:
                incidents = (await rows("incidents", f"{NEWEST_FIRST} LIMIT $2", last))[::-1]
                ids = [incident["id"] for incident in incidents]
                notes = await connection.fetch(_NOTES_OF, tenant.value, ids)
        deployed, noted = _by_parent(deployments, "service_id"), _by_parent(notes, "incident_id")
        document = {
            "services": [{**row, "deployments": deployed[row["service_id"]]} for row in services],
            "incidents": [{**row, "notes": noted[row["id"]]} for row in incidents],
        }
        return wire.BY_HAND.read(document, TenantState)

    async def count_incidents(self, tenant: TenantId) -> int:
        async with self._pool.connection() as connection:
            sql = "SELECT count(*) FROM sim.incidents WHERE tenant_id = $1"
            return int(await connection.fetchval(sql, tenant.value))

    async def replace(self, tenant: TenantId, state: TenantState) -> bool:
        """Return whether the tenant is new."""
        async with self._changing() as connection:
            existed = await _delete(connection, tenant)
            await _insert(connection, tenant, state)
        return not existed

    async def add_if_missing(self, tenant: TenantId, state: TenantState) -> bool:
        try:
            async with self._changing() as connection:
                await _insert(connection, tenant, state)
        except asyncpg.UniqueViolationError:
            return False
        return True

    async def delete(self, tenant: TenantId) -> None:
        async with self._changing() as connection:
            if not await _delete(connection, tenant):
                raise missing("tenant", tenant)

    async def reset(self, loaded: Mapping[TenantId, TenantState]) -> None:
        """Leave only the seed data, with the `loaded` tenants over it."""
        async with self._changing() as connection:
            await connection.execute(_RESEED)
            for tenant, state in loaded.items():
                await _delete(connection, tenant)
                await _insert(connection, tenant, state)

    async def set_health(
        self, tenant: TenantId, service: ServiceId, health: HealthStatus, now: datetime
    ) -> None:
        await self._change_service(
            "UPDATE sim.services SET health = $3, updated_at = $4",
            *(tenant, service, health, now),
        )

    async def deploy(self, tenant: TenantId, service: ServiceId, new: DeploymentState) -> None:
        await self._change_service(
            "INSERT INTO sim.deployments (tenant_id, service_id, version, deployed_at) "
            "SELECT tenant_id, service_id, $3, $4 FROM sim.services",
            *(tenant, service, new.version, new.deployed_at),
        )

    async def _change_service(
        self, change: str, tenant: TenantId, service: ServiceId, *values: object
    ) -> None:
        sql = f"{change} WHERE tenant_id = $1 AND service_id = $2 RETURNING true"
        async with self._pool.connection() as connection:
            if not await connection.fetchval(sql, tenant.value, service.value, *values):
                raise missing("service", f"{tenant}/{service}")

    @contextlib.asynccontextmanager
    async def _changing(self) -> AsyncIterator[Connection]:
        async with self._pool.connection(_DEADLINE_S) as connection, connection.transaction():
            await connection.execute(_LONG_TIMEOUT + _ONE_CHANGE_AT_A_TIME)
            yield connection


def _by_parent(rows: list[asyncpg.Record], parent: str) -> dict[str, list[dict[str, Any]]]:
    children = defaultdict(list)
    for row in rows:
        fields = dict(row)
        children[fields.pop(parent)].append(fields)
    return children


async def _delete(connection: Connection, tenant: TenantId) -> bool:
    sql = "DELETE FROM sim.tenants WHERE tenant_id = $1 RETURNING true"
    existed = bool(await connection.fetchval(sql, tenant.value))
    # In this order: deleting the tenant waits for other processes' writes, and so for their keys.
    await connection.execute("DELETE FROM sim.idempotency_keys WHERE tenant_id = $1", tenant.value)
    return existed


async def _insert(connection: Connection, tenant: TenantId, state: TenantState) -> None:
    await connection.execute("INSERT INTO sim.tenants VALUES ($1)", tenant.value)
    services, incidents = state.services, state.incidents
    rows: dict[str, list[tuple[object, ...]]] = {
        "services": [
            (str(s.service_id), s.name or str(s.service_id), s.health, s.updated_at)
            for s in services
        ],
        "deployments": [
            (str(s.service_id), d.version, d.deployed_at) for s in services for d in s.deployments
        ],
        "incidents": [
            (
                str(i.id),
                str(i.service_id),
                i.title,
                i.severity,
                i.status,
                i.description,
                i.created_at,
            )
            for i in incidents
        ],
        "incident_notes": [
            (str(i.id), str(n.author), n.body, n.created_at) for i in incidents for n in i.notes
        ],
    }
    for table, columns in _COLUMNS.items():
        if rows[table]:
            await connection.copy_records_to_table(
                table,
                schema_name="sim",
                columns=("tenant_id", *columns),
                records=[(tenant.value, *row) for row in rows[table]],
            )
        # Foreign keys are checked row by row, by a plan that may date from when the table was tiny.
        if len(rows[table]) >= _ROWS_BEFORE_ANALYZE:
            await connection.execute(f"ANALYZE sim.{table}")
