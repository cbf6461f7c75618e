"""The operations API's routes. A route's name is its operation."""

import functools
from datetime import datetime
from typing import TypeVar

from aiohttp import web

from opsim.backend import reads, writes
from opsim.backend.idempotency import Outcome
from opsim.backend.pool import Pool
from opsim.backend.refusals import missing
from opsim.clock import Clock
from opsim.wire.http import RECORD, json_reply, read_body, read_header, read_query
from opsim_contracts import (
    AddNoteCommand,
    CreateIncidentCommand,
    IdempotencyKey,
    IncidentId,
    InvalidInputError,
    ServiceId,
    SetStatusCommand,
    TenantId,
    wire,
)
from opsim_contracts.constraints import ConstraintError
from opsim_contracts.ids import Identifier

Id = TypeVar("Id", bound=Identifier)

POOL = web.AppKey("pool", Pool)
CLOCK = web.AppKey("clock", Clock)
routes = web.RouteTableDef()


@routes.get("/sim/v1/services", name="services.list")
async def list_services(request: web.Request) -> web.Response:
    return json_reply(await reads.services(request.app[POOL], _tenant(request)))


@routes.get("/sim/v1/services/{service}", name="services.get")
async def get_service(request: web.Request) -> web.Response:
    tenant, service = _tenant(request), path_id(request, "service", ServiceId)
    return json_reply(await reads.service(request.app[POOL], tenant, service))


@routes.get("/sim/v1/services/{service}/health", name="services.health")
async def get_health(request: web.Request) -> web.Response:
    tenant, service = _tenant(request), path_id(request, "service", ServiceId)
    return json_reply(await reads.health(request.app[POOL], tenant, service, _now(request)))


@routes.get("/sim/v1/services/{service}/deployments", name="services.deployments")
async def list_deployments(request: web.Request) -> web.Response:
    tenant, service = _tenant(request), path_id(request, "service", ServiceId)
    return json_reply(await reads.deployments(request.app[POOL], tenant, service))


@routes.get("/sim/v1/incidents", name="incidents.list")
async def list_incidents(request: web.Request) -> web.Response:
    tenant = _tenant(request)
    query = wire.STRICT.read(read_query(request, numbers=("limit",)), reads.IncidentQuery)
    page, more = await reads.incidents(request.app[POOL], tenant, query)
    reply = json_reply(page)
    if more:
        following = request.rel_url.update_query(cursor=page[-1].id.value)
        reply.headers["Link"] = f'<{following}>; rel="next"'
    return reply


@routes.post("/sim/v1/incidents", name="incidents.create")
async def create_incident(request: web.Request) -> web.Response:
    tenant, key = _tenant(request), _idempotency_key(request)
    if key is None:
        raise InvalidInputError([("Idempotency-Key", "is required, so that a retry is safe")])
    command = await read_body(request, CreateIncidentCommand)
    outcome = await writes.create(request.app[POOL], tenant, key, command, _now(request))
    return _written(request, outcome, 201 if outcome.effect else 200)


@routes.get("/sim/v1/incidents/{incident}", name="incidents.get")
async def get_incident(request: web.Request) -> web.Response:
    tenant, incident = _tenant(request), path_id(request, "incident", IncidentId)
    return json_reply(await reads.incident(request.app[POOL], tenant, incident))


@routes.post("/sim/v1/incidents/{incident}/notes", name="incidents.add_note")
async def add_note(request: web.Request) -> web.Response:
    tenant, key = _tenant(request), _idempotency_key(request)
    command = await read_body(request, AddNoteCommand)
    incident = path_id(request, "incident", IncidentId)
    outcome = await writes.add_note(
        request.app[POOL], tenant, key, incident, command, _now(request)
    )
    return _written(request, outcome, 202)


@routes.post("/sim/v1/incidents/{incident}/status", name="incidents.set_status")
async def set_status(request: web.Request) -> web.Response:
    tenant, key = _tenant(request), _idempotency_key(request)
    command = await read_body(request, SetStatusCommand)
    incident = path_id(request, "incident", IncidentId)
    outcome = await writes.set_status(request.app[POOL], tenant, key, incident, command)
    return _written(request, outcome, 200)


def path_id(request: web.Request, noun: str, kind: type[Id]) -> Id:
    try:
        return kind(request.match_info[noun])
    except ConstraintError:
        raise missing(noun, request.match_info[noun]) from None


def _now(request: web.Request) -> datetime:
    return request.app[CLOCK].now()


def _tenant(request: web.Request) -> TenantId:
    header = read_header(request, "X-Tenant-Id")
    if header is None:
        raise InvalidInputError([("X-Tenant-Id", "is required")])
    return _tenant_id(header)


@functools.lru_cache(maxsize=1024)
def _tenant_id(header: str) -> TenantId:
    return wire.STRICT.read(header, TenantId, name="X-Tenant-Id")


def _idempotency_key(request: web.Request) -> IdempotencyKey | None:
    header = read_header(request, "Idempotency-Key")
    try:
        return None if header is None else IdempotencyKey.from_header(header)
    except ConstraintError:
        problem = "must be 1 to 255 printable ASCII characters"
        raise InvalidInputError([("Idempotency-Key", problem)]) from None


def _written(request: web.Request, outcome: Outcome, status: int) -> web.Response:
    if outcome.effect is None:
        return json_reply(outcome.reply, status, {"Idempotent-Replayed": "true"})
    request[RECORD].take_effect(outcome.effect)
    return json_reply(outcome.reply, status)
