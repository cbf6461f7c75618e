"""The API's queries."""

import functools
from datetime import datetime
from typing import Any

import asyncpg
import attrs

from opsim.backend.pool import Connection, Pool
from opsim.backend.refusals import missing
from opsim_contracts import (
    Deployment,
    HealthStatus,
    IncidentDetail,
    IncidentId,
    IncidentStatus,
    IncidentSummary,
    Service,
    ServiceId,
    ServiceStatusResult,
    Severity,
    TenantId,
)
from opsim_contracts.constraints import Must

MAX_PAGE = 100
NEWEST_FIRST = "ORDER BY created_at DESC, seq DESC"

_COLUMN_TYPES: dict[str, Any] = {
    "id": IncidentId,
    "service_id": ServiceId,
    "health": HealthStatus,
    "severity": Severity,
    "status": IncidentStatus,
    "notes": tuple,
}
_SERVICES = "SELECT service_id, name, health, updated_at FROM sim.services WHERE tenant_id = $1"
_SERVICE_WITH_DEPLOYMENTS = """
    SELECT service_id, health, version, deployed_at
    FROM sim.services s LEFT JOIN LATERAL (
        SELECT version, deployed_at, seq FROM sim.deployments d
        WHERE (d.tenant_id, d.service_id) = (s.tenant_id, s.service_id)
        ORDER BY deployed_at DESC, seq DESC LIMIT $3
    ) d ON true
    WHERE tenant_id = $1 AND service_id = $2
    ORDER BY deployed_at DESC, seq DESC
"""
_INCIDENT_COLUMNS = "id, service_id, title, severity, status, description, created_at"
_INCIDENT = f"""
    SELECT {_INCIDENT_COLUMNS}, ARRAY(
        SELECT body FROM sim.incident_notes WHERE tenant_id = $1 AND incident_id = $2 ORDER BY seq
    ) AS notes
    FROM sim.incidents WHERE tenant_id = $1 AND id = $2
"""


@attrs.frozen(kw_only=True)
class IncidentQuery:
    service_id: ServiceId | None = None
    severity: Severity | None = None
    status: IncidentStatus | None = None
    limit: int = attrs.field(
        default=20, validator=Must("be at least 1", lambda limit: limit >= 1, {"minimum": 1})
    )
    cursor: IncidentId | None = None
    """The last incident of the page before."""


@functools.cache
def _page_sql(*, filtered: bool, continued: bool) -> str:
    """Takes the tenant and the limit; then the filter's three values; then the cursor's two."""
    newest = f"{NEWEST_FIRST} LIMIT $2"
    first = 6 if filtered else 3
    older = f"AND (created_at, seq) < (${first}, ${first + 1})" if continued else ""
    incidents = f"SELECT {_INCIDENT_COLUMNS}, seq FROM sim.incidents WHERE tenant_id = $1 {older}"
    if not filtered:
        return f"{incidents} {newest}"
    return f"""
        SELECT i.*
        FROM sim.services s, unnest($4::text[]) a(severity), unnest($5::text[]) b(status),
        LATERAL (
            {incidents}
            AND service_id = s.service_id AND severity = a.severity AND status = b.status
            {newest}
        ) i
        WHERE s.tenant_id = $1 AND ($3::text IS NULL OR s.service_id = $3)
        {newest}
    """


def _fields(row: asyncpg.Record) -> dict[str, Any]:
    """A row as the fields of its contract. `seq` only orders rows."""
    return {
        name: _COLUMN_TYPES[name](value) if name in _COLUMN_TYPES else value
        for name, value in row.items()
        if name != "seq"
    }


def _deployment(row: asyncpg.Record) -> Deployment | None:
    if row["version"] is None:
        return None
    return Deployment(version=row["version"], deployed_at=row["deployed_at"])


async def services(pool: Pool, tenant: TenantId) -> list[Service]:
    rows = await _service_rows(pool, f"{_SERVICES} ORDER BY service_id", tenant)
    return [Service(tenant_id=tenant, **_fields(row)) for row in rows]


async def service(pool: Pool, tenant: TenantId, service: ServiceId) -> Service:
    rows = await _service_rows(pool, f"{_SERVICES} AND service_id = $2", tenant, service.value)
    return Service(tenant_id=tenant, **_fields(rows[0]))


async def health(
    pool: Pool, tenant: TenantId, service: ServiceId, now: datetime
) -> ServiceStatusResult:
    (row,) = await _service_rows(pool, _SERVICE_WITH_DEPLOYMENTS, tenant, service.value, 1)
    return ServiceStatusResult(
        service_id=service,
        health=HealthStatus(row["health"]),
        last_deployment=_deployment(row),
        checked_at=now,
    )


async def deployments(pool: Pool, tenant: TenantId, service: ServiceId) -> list[Deployment]:
    rows = await _service_rows(pool, _SERVICE_WITH_DEPLOYMENTS, tenant, service.value, None)
    return [deployment for row in rows if (deployment := _deployment(row))]


async def _service_rows(
    pool: Pool, sql: str, tenant: TenantId, *more: object
) -> list[asyncpg.Record]:
    """`more` starts with a service's id, if the query is for one, which must then exist."""
    async with pool.connection() as connection:
        rows = await connection.fetch(sql, tenant.value, *more)
    if more and not rows:
        raise missing("service", more[0])
    return rows


async def incident(pool: Pool, tenant: TenantId, incident: IncidentId) -> IncidentDetail:
    async with pool.connection() as connection:
        return await fetch_incident(connection, tenant, incident)


async def fetch_incident(
    connection: Connection, tenant: TenantId, incident: IncidentId
) -> IncidentDetail:
    row = await connection.fetchrow(_INCIDENT, tenant.value, incident.value)
    if row is None:
        raise missing("incident", incident)
    return IncidentDetail(tenant_id=tenant, **_fields(row))


async def incidents(
    pool: Pool, tenant: TenantId, query: IncidentQuery
) -> tuple[list[IncidentSummary], bool]:
    """One page, and whether another follows."""
    limit = min(query.limit, MAX_PAGE)
    arguments: list[object] = [tenant.value, limit + 1]
    if filtered := bool(query.service_id or query.severity or query.status):
        arguments += [
            query.service_id.value if query.service_id else None,
            [query.severity] if query.severity else list(Severity),
            [query.status] if query.status else list(IncidentStatus),
        ]
    async with pool.connection() as connection:
        if query.cursor:
            position = await connection.fetchrow(
                "SELECT created_at, seq FROM sim.incidents WHERE tenant_id = $1 AND id = $2",
                tenant.value,
                query.cursor.value,
            )
            if position is None:
                raise missing("cursor", query.cursor)
            arguments += position.values()
        sql = _page_sql(filtered=filtered, continued=bool(query.cursor))
        rows = await connection.fetch(sql, *arguments)
    page = [IncidentSummary(tenant_id=tenant, **_fields(row)) for row in rows[:limit]]
    return page, len(rows) > limit
