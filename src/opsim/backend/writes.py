"""The API's three writes."""

import hashlib
import itertools
from collections.abc import Mapping
from datetime import datetime
from functools import partial

import asyncpg
import attrs

from opsim.backend.idempotency import Attempt, Outcome, once
from opsim.backend.pool import Pool
from opsim.backend.reads import fetch_incident
from opsim.backend.refusals import invalid_transition, missing, unknown_service
from opsim.model import Effect, Resource, Verb
from opsim_contracts import (
    AddNoteCommand,
    CreateIncidentCommand,
    IdempotencyKey,
    IncidentDetail,
    IncidentId,
    IncidentStatus,
    Note,
    SetStatusCommand,
    TenantId,
)

_CREATE = once("""
    INSERT INTO sim.incidents
        (tenant_id, id, service_id, title, severity, status, description, created_at)
    SELECT $1, $5, $6, $7, $8, 'OPEN', $9, $10 FROM go_ahead
""")
_ADD_NOTE = once("""
    INSERT INTO sim.incident_notes (tenant_id, incident_id, author, body, created_at)
    SELECT $1, $5, $6, $7, $8 FROM go_ahead
""")
_SET_STATUS = once(
    "UPDATE sim.incidents SET status = $6 FROM go_ahead WHERE tenant_id = $1 AND id = $5"
)
_LOCK = "SELECT FROM sim.incidents WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE"


def incident_id(*source: object) -> IncidentId:
    """The same id for the same source, on every run."""
    digest = hashlib.sha256("\n".join(map(str, source)).encode())
    return IncidentId(f"inc-{digest.hexdigest()[:16]}")


async def create(
    pool: Pool, tenant: TenantId, key: IdempotencyKey, command: CreateIncidentCommand, now: datetime
) -> Outcome:
    attempt = Attempt.of(tenant, key, "incidents.create", "", command)
    service, title = command.service_id.value, command.title
    generations = itertools.count()
    async with pool.connection() as connection:
        while True:
            incident = IncidentDetail(
                id=incident_id(tenant, key, next(generations)),
                tenant_id=tenant,
                service_id=command.service_id,
                title=title,
                severity=command.severity,
                status=IncidentStatus.OPEN,
                description=command.description,
                created_at=now,
                notes=(),
            )
            new_id = incident.id.value
            try:
                return await attempt.write(
                    connection,
                    _CREATE,
                    *(new_id, service, title, command.severity, command.description, now),
                    result=incident,
                    effect=partial(
                        _effect,
                        "created",
                        tenant,
                        new_id,
                        {"serviceId": service, "title": title},
                    ),
                )
            except asyncpg.ForeignKeyViolationError:
                raise unknown_service(service) from None
            except asyncpg.UniqueViolationError:
                # A restored snapshot holds the incident that this key once made.
                continue


async def add_note(
    pool: Pool,
    tenant: TenantId,
    key: IdempotencyKey | None,
    incident: IncidentId,
    command: AddNoteCommand,
    now: datetime,
) -> Outcome:
    attempt = Attempt.of(tenant, key, "incidents.add_note", incident.value, command)
    author, body = command.author, command.body
    async with pool.connection() as connection:
        try:
            return await attempt.write(
                connection,
                _ADD_NOTE,
                *(incident.value, author.value, body, now),
                result=Note(incident_id=incident, author=author, body=body, created_at=now),
                effect=partial(
                    _effect,
                    "noted",
                    tenant,
                    incident.value,
                    {"incidentId": incident.value, "author": author.value, "body": body},
                ),
            )
        except asyncpg.ForeignKeyViolationError:
            raise missing("incident", incident) from None


async def set_status(
    pool: Pool,
    tenant: TenantId,
    key: IdempotencyKey | None,
    incident: IncidentId,
    command: SetStatusCommand,
) -> Outcome:
    attempt = Attempt.of(tenant, key, "incidents.set_status", incident.value, command)
    async with pool.connection() as connection, connection.transaction():
        locked = await connection.fetchrow(_LOCK, tenant.value, incident.value)
        # The key first: the retry of a move is no longer a legal move.
        if replay := await attempt.replay(connection):
            return replay
        if locked is None:
            raise missing("incident", incident)
        current = await fetch_incident(connection, tenant, incident)
        if command.status not in current.status.next_statuses():
            raise invalid_transition(current.status, command.status)
        return await attempt.write(
            connection,
            _SET_STATUS,
            *(incident.value, command.status),
            result=attrs.evolve(current, status=command.status),
            effect=partial(
                _effect,
                "moved",
                tenant,
                incident.value,
                {"incidentId": incident.value, "to": command.status.value},
                {"from": current.status.value},
            ),
        )


_VERBS = {"created": Verb.CREATED, "noted": Verb.ACTED, "moved": Verb.CHANGED}


def _effect(
    action: str,
    tenant: TenantId,
    incident: str,
    intent: Mapping[str, str],
    extra_details: Mapping[str, str] = {},
) -> list[Effect]:
    verb = _VERBS[action]
    effect = Effect(
        action=action,
        intent={"tenant": tenant.value, **intent},
        verb=verb,
        resource=None if verb is Verb.ACTED else Resource("incidents", incident, tenant.value),
        has_changed=True,
        details={"incidentId": incident, **extra_details, **intent},
    )
    return [effect]
