"""The operations API as a sandbox's double."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

import attrs
from aiohttp import web

from opsim import backend
from opsim.backend import Worlds, read_tenant
from opsim.backend.tenant_files import TenantSource
from opsim.server import Rig
from opsim.testing.doubles import SEEDED_TENANT, Running
from opsim.testing.host import Loan
from opsim_contracts import HealthStatus, ServiceId, TenantId, TenantState, wire
from opsim_contracts.tenants import DeploymentState

T = TypeVar("T")


def create_app(rig: Rig, borrow: Callable[[], Loan], worlds: Future[Worlds]) -> web.Application:
    """The API on a borrowed database. `worlds` is set once that holds only the seed data."""

    @contextlib.contextmanager
    def sharing_failure() -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            worlds.set_exception(error)
            raise

    async def wait_until_seeded(_app: web.Application) -> None:
        with sharing_failure():
            await loan.wait_until_seeded()
        worlds.set_result(Worlds(loan.pool))

    with sharing_failure():
        loan = borrow()
    app = backend.create_app(loan.pool, rig)
    app.on_startup.append(wait_until_seeded)
    return app


@attrs.frozen
class Ops(Running):
    """The operations API's address, and its state. Nothing here is journalled or meets a fault."""

    _rig: Rig = attrs.field(repr=False)
    _worlds: Future[Worlds] = attrs.field(repr=False)
    _run: Callable[[Coroutine[Any, Any, Any]], Any] = attrs.field(repr=False)

    def environment(self) -> dict[str, str]:
        return {"OPSIM_URL": self.url, "OPSIM_TENANT": SEEDED_TENANT}

    def add_state(self, state: dict[str, Any]) -> None:
        state["tenants"] = {tenant: self.read(tenant) for tenant in self.tenants()}

    async def reset(self) -> None:
        await (await asyncio.wrap_future(self._worlds)).reset({})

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
