"""The simulator as a process."""

from collections.abc import Mapping
from functools import partial

from contracts import TenantId, TenantState
from opsim.backend.admin import WorldRoutes
from opsim.backend.app import create_app
from opsim.backend.pool import Pool
from opsim.backend.worlds import Worlds
from opsim.postgres import Database
from opsim.server import Rig
from opsim.server.admin import Admin
from opsim.server.process import Ports, admin_token, say


async def serve(
    ports: Ports,
    rig: Rig,
    database: Database,
    tenants: Mapping[TenantId, TenantState],
    *,
    just_seeded: bool,
    greeting: str,
) -> None:
    pool = Pool(database)
    try:
        worlds = Worlds(pool)
        for tenant, state in tenants.items():
            if just_seeded:
                await worlds.replace(tenant, state)
            elif not await worlds.add_if_missing(tenant, state):
                say(f"The database already holds tenant {tenant}, so its file was not loaded.")
        routes = WorldRoutes(rig, worlds).table()
        admin = Admin(rig, admin_token(), partial(worlds.reset, tenants), routes)
        await ports.serve(create_app(pool, rig, ports.own_paths), admin, greeting, pool.is_up)
    finally:
        await pool.aclose()
