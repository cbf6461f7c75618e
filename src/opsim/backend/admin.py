"""What the simulator adds to the admin API: tenants, and the clock."""

import asyncio
from datetime import timedelta

import attrs
from aiohttp import web

from opsim.backend.routes import path_id
from opsim.backend.tenant_files import read_tenant
from opsim.backend.worlds import Worlds
from opsim.wire.http import RefusalError, Rig, json_reply, read_admin_body, read_query
from opsim_contracts import HealthStatus, ServiceId, TenantId, wire
from opsim_contracts.constraints import between
from opsim_contracts.tenants import DeploymentState

_CENTURY_MS = 100 * 366 * 86_400_000


@attrs.frozen(kw_only=True)
class TenantQuery:
    last: int | None = attrs.field(default=None, validator=between(0, 10**9))


@attrs.frozen(kw_only=True)
class SetHealthCommand:
    health: HealthStatus


@attrs.frozen(kw_only=True)
class AdvanceCommand:
    ms: int = attrs.field(validator=between(0, _CENTURY_MS))


@attrs.frozen
class WorldRoutes:
    _rig: Rig
    _worlds: Worlds

    def table(self) -> list[web.RouteDef]:
        service = "/tenants/{tenant}/services/{service}"
        return [
            web.get("/tenants", self._list),
            web.get("/tenants/{tenant}", self._read),
            web.put("/tenants/{tenant}", self._replace),
            web.delete("/tenants/{tenant}", self._delete),
            web.put(f"{service}/health", self._set_health),
            web.post(f"{service}/deployments", self._deploy),
            web.get("/clock", self._read_clock),
            web.post("/clock/advance", self._advance_clock),
        ]

    async def _list(self, _request: web.Request) -> web.Response:
        return json_reply(await self._worlds.tenants())

    async def _read(self, request: web.Request) -> web.Response:
        tenant = _tenant(request)
        last = wire.STRICT.read(read_query(request, ("last",)), TenantQuery).last
        state = await self._worlds.read(tenant, last)
        if last is None:
            return json_reply(state)
        # The extra field also makes a PUT refuse this partial document, which would lose incidents.
        older = max(0, await self._worlds.count_incidents(tenant) - len(state.incidents))
        return json_reply(wire.to_json(state) | {"olderIncidents": older})

    async def _replace(self, request: web.Request) -> web.Response:
        tenant = _tenant(request)
        state = await asyncio.to_thread(read_tenant, await read_admin_body(request))
        async with self._rig.renewing(tenant.value):
            is_new = await self._worlds.replace(tenant, state)
            return json_reply(await self._worlds.read(tenant), 201 if is_new else 200)

    async def _delete(self, request: web.Request) -> web.Response:
        tenant = _tenant(request)
        async with self._rig.renewing(tenant.value):
            await self._worlds.delete(tenant)
        return web.Response(status=204)

    async def _set_health(self, request: web.Request) -> web.Response:
        tenant, service = _tenant(request), path_id(request, "service", ServiceId)
        command = wire.BY_HAND.read(await read_admin_body(request), SetHealthCommand)
        await self._worlds.set_health(tenant, service, command.health, self._rig.clock.now())
        return json_reply(command)

    async def _deploy(self, request: web.Request) -> web.Response:
        tenant, service = _tenant(request), path_id(request, "service", ServiceId)
        fields = {"deployedAt": self._rig.clock.now()} | await read_admin_body(request)
        deployment = wire.BY_HAND.read(fields, DeploymentState)
        await self._worlds.deploy(tenant, service, deployment)
        return json_reply(deployment, 201)

    async def _read_clock(self, _request: web.Request) -> web.Response:
        return json_reply({"now": self._rig.clock.now(), "frozen": self._rig.clock.frozen})

    async def _advance_clock(self, request: web.Request) -> web.Response:
        command = wire.STRICT.read(await read_admin_body(request), AdvanceCommand)
        try:
            self._rig.clock.advance(timedelta(milliseconds=command.ms))
        except ValueError as error:
            raise RefusalError.of_status(409, str(error)) from None
        return await self._read_clock(request)


def _tenant(request: web.Request) -> TenantId:
    return wire.STRICT.read(request.match_info["tenant"], TenantId, name="the tenant's id")
