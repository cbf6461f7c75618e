"""The operations API as a sandbox's double."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from opsim.backend import TenantSource, Worlds, create_app, read_tenant
from opsim.wire.http import Listener, Rig
from opsim.world.dependencies import Dependency, OnLoop
from opsim.world.host import Loan
from opsim_contracts import HealthStatus, ServiceId, TenantId, TenantState, wire
from opsim_contracts.tenants import DeploymentState

T = TypeVar("T")


SEEDED_TENANT = "acme"


class Ops(Dependency):
    """The operations API's address, and its state. Nothing here is journalled or meets a fault."""

    def __init__(
        self, url: str, rig: Rig, borrow: Callable[[], Awaitable[Loan]], on_loop: OnLoop
    ) -> None:
        super().__init__(url, None)
        self._rig, self._borrow, self._run = rig, borrow, on_loop
        self._worlds = Future[Worlds]()
        """Set once the borrowed database holds only the seed data."""

    async def start(self, port: Listener) -> None:
        try:
            loan = await self._borrow()
            self._app = create_app(loan.pool, self._rig)
            await loan.wait_until_seeded()
        except BaseException as error:
            self._worlds.set_exception(error)
            raise
        self._worlds.set_result(Worlds(loan.pool))
        await super().start(port)

    def variables(self, url: str) -> dict[str, str]:
        return {"OPSIM_URL": url, "OPSIM_TENANT": SEEDED_TENANT}

    async def reset(self) -> None:
        await (await asyncio.wrap_future(self._worlds)).reset({})

    async def state(self) -> dict[str, TenantState]:
        worlds = await asyncio.wrap_future(self._worlds)
        return {name: await worlds.read(TenantId(name)) for name in await worlds.tenants()}

    def tenants(self) -> list[str]:
        return self._with_worlds(Worlds.tenants)

    def read(self, tenant: TenantId | str = SEEDED_TENANT) -> TenantState:
        name = TenantId(str(tenant))
        return self._with_worlds(lambda worlds: worlds.read(name))

    def load(self, tenant: TenantId | str, source: TenantSource) -> None:
        """Create or replace a tenant from a state, a document or a file, as the admin PUT does."""
        name, state = TenantId(str(tenant)), read_tenant(source)

        async def replace(worlds: Worlds) -> None:
            async with self._rig.renewing(name.value):
                await worlds.replace(name, state)

        self._with_worlds(replace)

    def set_health(
        self,
        service: ServiceId | str,
        health: HealthStatus | str,
        *,
        tenant: TenantId | str = SEEDED_TENANT,
    ) -> None:
        status = wire.BY_HAND.read(health, HealthStatus, name="health")
        target = TenantId(str(tenant)), ServiceId(str(service))
        self._with_worlds(lambda worlds: worlds.set_health(*target, status, self._rig.clock.now()))

    def deploy(
        self, service: ServiceId | str, version: str, *, tenant: TenantId | str = SEEDED_TENANT
    ) -> None:
        deployment = DeploymentState(version=version, deployed_at=self._rig.clock.now())
        target = TenantId(str(tenant)), ServiceId(str(service))
        self._with_worlds(lambda worlds: worlds.deploy(*target, deployment))

    def _with_worlds(self, work: Callable[[Worlds], Coroutine[Any, Any, T]]) -> T:
        async def when_ready() -> T:
            return await work(await asyncio.wrap_future(self._worlds))

        result: T = self._run(when_ready())
        return result
