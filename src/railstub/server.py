"""The rail on a port, with its statement on standard output."""

import asyncio
import os
import signal
import sys

import click
from aiohttp import web
from aiohttp.typedefs import Handler

from opsim_contracts import Payment, wire


class Statement:
    """One JSON line on standard output for each payment, written before its reply."""

    def __init__(self) -> None:
        self._unwritten = bytearray()

    def add(self, payment: Payment) -> None:
        self._unwritten += wire.dumps(payment) + b"\n"

    def write(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: os.write(sys.stdout.fileno(), self._unwritten)]
        except OSError as error:
            # A payment that no statement shows could never be reconciled.
            click.echo(f"Error: cannot write the statement: {error.strerror}", err=True)
            os._exit(1)


async def serve(app: web.Application, statement: Statement, host: str, port: int) -> None:
    """Serve until SIGINT or SIGTERM."""
    stopped = asyncio.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, stopped.set)

    @web.middleware
    async def write_statement(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        finally:
            await asyncio.sleep(0)  # so that the payments that arrived together share one write
            statement.write()

    app.middlewares.insert(0, write_statement)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=4096).start()
        name = f"[{host}]" if ":" in host else host
        click.echo(f"railstub is serving http://{name}:{runner.addresses[0][1]}", err=True)
        await stopped.wait()
    finally:
        await runner.cleanup()
