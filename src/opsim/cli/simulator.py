"""The simulator as a process."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial

from opsim.backend import Pool, WorldRoutes, Worlds, create_app, read_tenants
from opsim.clock import Clock
from opsim.config import Options
from opsim.errors import SetupError, say
from opsim.journal import Journal
from opsim.postgres import Server
from opsim.postgres.migrations import migrate
from opsim.server import Admin, Ports, admin_token, run_until_stopped
from opsim.wire.http import RefusalError, Rig
from opsim_contracts import InvalidInputError, TenantId, TenantState, wire

_DEFAULT_PORT = 8082


def serve(server: Server, options: Options, clock: str | None, tenant_files: Iterable[str]) -> None:
    """Serve until a signal says to stop."""
    try:
        time = Clock(None if clock is None else wire.BY_HAND.read(clock, datetime, name="--clock"))
    except InvalidInputError as error:
        raise SetupError(str(error)) from None
    tenants = read_tenants(tenant_files)
    ports = Ports(
        options.host, _DEFAULT_PORT if options.port is None else options.port, options.admin_port
    )
    rig = Rig(time, Journal(options.journal_size, clock=time))
    database = server.database()
    just_seeded = migrate(database)

    async def main() -> None:
        worlds = Worlds(pool := Pool(database))
        try:
            await pool.check()
            await _load(worlds, tenants, overwrite=just_seeded)
            routes = WorldRoutes(rig, worlds).table()
            admin = Admin(rig, admin_token(), partial(worlds.reset, tenants), routes)
            greeting = f"opsim is serving {ports.api.url} from {server.description}"
            await ports.serve(create_app(pool, rig, ports.own_paths), admin, greeting, pool.is_up)
        finally:
            await pool.aclose()

    run_until_stopped(main())


async def _load(
    worlds: Worlds, tenants: Mapping[TenantId, TenantState], *, overwrite: bool
) -> None:
    try:
        for tenant, state in tenants.items():
            if overwrite:
                await worlds.replace(tenant, state)
            elif not await worlds.add_if_missing(tenant, state):
                say(f"The database already holds tenant {tenant}, so its file was not loaded.")
    except RefusalError as error:
        raise SetupError(f"cannot load the tenants: {error}") from None
