"""The rail on a port, with its statement on standard output."""

import asyncio
import signal
from typing import Any

import click
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from railstub.app import SUBMIT
from railstub.statement import Statement


async def serve(app: web.Application, statement: Statement, host: str, port: int) -> None:
    """Serve until SIGINT or SIGTERM."""
    stopped = asyncio.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, stopped.set)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    assert runner.server
    runner.server.request_handler = _handler(app[SUBMIT], runner.server.request_handler, statement)
    try:
        await web.TCPSite(runner, host, port, backlog=4096).start()
        name = f"[{host}]" if ":" in host else host
        click.echo(f"railstub is serving http://{name}:{runner.addresses[0][1]}", err=True)
        await stopped.wait()
    finally:
        await runner.cleanup()


def _handler(submit: Handler, routed: Handler, statement: Statement) -> Any:
    """A plain submit bypasses the router, which would add a sixth to its time."""

    async def handle(request: web.Request) -> web.StreamResponse:
        is_submit = request.method == "POST" and request.raw_path == "/submit"
        is_plain = is_submit and hdrs.EXPECT not in request.headers
        reply = await (submit if is_plain else routed)(request)
        await asyncio.sleep(0)  # so that the payments that arrived together share one write
        statement.write()
        return reply

    return handle
