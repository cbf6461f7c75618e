"""`opsim serve`, which is also plain `opsim`."""

import contextlib
import signal
from datetime import datetime
from pathlib import Path

import click

from contracts import InvalidInputError, TenantId, wire
from opsim.cli.options import listening
from opsim.clock import Clock
from opsim.journal import Journal
from opsim.postgres import start_server


def _instant(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> datetime | None:
    try:
        return None if text is None else wire.BY_HAND.read(text, datetime)
    except InvalidInputError as error:
        raise click.BadParameter(str(error)) from None


def _tenant_files(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[TenantId, Path]:
    files = {}
    for pair in pairs:
        name, _, file = pair.partition("=")
        if not file:
            raise click.BadParameter(f"must be NAME=FILE, not {pair!r}")
        try:
            tenant = wire.STRICT.read(name, TenantId, name="NAME")
        except InvalidInputError as error:
            raise click.BadParameter(str(error)) from None
        if tenant in files:
            raise click.BadParameter(f"{name} is given twice")
        files[tenant] = Path(file).expanduser()
    return files


@click.command("serve")
@listening(8082)
@click.option(
    "--data-dir", type=click.Path(file_okay=False, path_type=Path), help="Keep the data here."
)
@click.option("--clock", metavar="INSTANT", callback=_instant, help="Freeze the time of new rows.")
@click.option(
    "--tenant",
    "tenant_files",
    metavar="NAME=FILE",
    multiple=True,
    callback=_tenant_files,
    help="Load a tenant from YAML or JSON.",
)
def command(
    host: str,
    port: int,
    admin_port: int | None,
    journal_size: int,
    data_dir: Path | None,
    clock: datetime | None,
    tenant_files: dict[TenantId, Path],
) -> None:
    """Serve the operations simulator.

    It uses the server that SIM_DB_URL names, or else starts a private PostgreSQL.
    """
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), start_server(data_dir) as server:
        # These imports take about as long as PostgreSQL needs to start meanwhile.
        from opsim.backend import read_tenant
        from opsim.backend.process import serve
        from opsim.postgres.migrations import migrate
        from opsim.server import Rig
        from opsim.server.process import Ports, run_until_stopped

        ports = Ports(host, port, admin_port)
        tenants = {tenant: read_tenant(file) for tenant, file in tenant_files.items()}
        time = Clock(clock)
        rig = Rig(time, Journal(journal_size, now=time.now))
        database = server.database()
        is_new = migrate(database)
        greeting = f"opsim is serving {ports.api.url} from {server.description}"
        run_until_stopped(
            serve(ports, rig, database, tenants, just_seeded=is_new, greeting=greeting)
        )
