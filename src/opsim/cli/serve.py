"""`opsim serve`, which is also plain `opsim`."""

import contextlib
import signal
from pathlib import Path
from typing import Any

import click

from opsim.cli.options import StrictCommand, with_options
from opsim.config import Group, Options
from opsim.postgres import start_server


@click.command("serve", cls=StrictCommand)
@with_options(Group.LISTEN | Group.ADMIN)
@click.option(
    "--data-dir", type=click.Path(file_okay=False, path_type=Path), help="Keep the data here."
)
@click.option("--clock", metavar="INSTANT", help="Freeze the time of new rows.")
@click.option(
    "--tenant",
    "tenant_files",
    metavar="NAME=FILE",
    multiple=True,
    help="Load a tenant's YAML or JSON.",
)
def command(
    data_dir: Path | None, clock: str | None, tenant_files: tuple[str, ...], **flags: Any
) -> None:
    """Serve the operations simulator, on port 8082 unless --port says otherwise.

    It uses the server that SIM_DB_URL names, or else starts a private PostgreSQL.
    """
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), start_server(data_dir) as server:
        # Imported here so that PostgreSQL starts meanwhile. The two take about equally long.
        from opsim.cli.simulator import serve

        serve(server, Options(**flags), clock, tenant_files)
