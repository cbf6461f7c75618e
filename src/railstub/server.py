"""The rail on a port, with its statement on standard output."""

import asyncio
import signal

import click
from aiohttp import web
from aiohttp.typedefs import Handler

from railstub.statement import Statement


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
