"""A double as a process of its own: its ports, its log, its own pages and its end."""

import asyncio
import contextlib
import gc
import os
import resource
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import uvloop
from aiohttp import web

from opsim.errors import say
from opsim.server.access_log import AccessLog
from opsim.server.admin import Admin
from opsim.server.metrics import Metrics
from opsim.wire.http import ADMIN_PATH, Listener, RefusalError, json_reply
from opsim_contracts import wire

_HEALTH, _METRICS = "/actuator/health", "/actuator/prometheus"


def admin_token() -> str | None:
    return os.environ.get("SIM_ADMIN_TOKEN", "").strip() or None


def run_until_stopped(main: Coroutine[Any, Any, None]) -> None:
    """Run `main`, and cancel it on Ctrl-C, SIGTERM or SIGHUP."""
    # A common soft limit of 1,024 open files would cap the connections below a thousand.
    with contextlib.suppress(ValueError, OSError):
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))

    async def run() -> None:
        task = asyncio.ensure_future(main)
        under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
        for stop in (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])):
            asyncio.get_running_loop().add_signal_handler(
                stop, lambda: task.cancelling() or task.cancel()
            )
        with contextlib.suppress(asyncio.CancelledError):
            await task

    uvloop.run(run())


def _collect_garbage_less_often() -> None:
    """A full collection walks every module and the whole journal, and calls wait meanwhile."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)


class Ports:
    """The served API's port and, if it has one of its own, the admin API's."""

    def __init__(self, host: str, port: int, admin_port: int | None) -> None:
        self.api = Listener(host, port)
        self.admin = self.api if admin_port is None else Listener(host, admin_port)
        admin_paths = [ADMIN_PATH, f"{ADMIN_PATH}/"]
        self.own_paths = [_HEALTH, _METRICS, *(admin_paths if admin_port is None else [])]
        """What `serve` adds to the application, and the rig must leave alone."""

    async def serve(
        self,
        app: web.Application,
        admin: Admin,
        greeting: str,
        is_up: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        """Serve until cancelled."""

        async def health(request: web.Request) -> web.Response:
            if is_up is None or await is_up():
                return json_reply({"status": "UP"})
            error = RefusalError(503, "database_unavailable", "the database is away")
            return json_reply({"status": "DOWN", **wire.to_json(error.body(request))}, 503)

        metrics, access_log = Metrics(admin.rig.faults), AccessLog()
        admin.rig.watchers += [metrics.count, access_log.add]
        app.add_routes([web.get(_HEALTH, health), web.get(_METRICS, metrics.page)])
        admin_app = app if self.admin is self.api else web.Application()
        admin.mount(admin_app)
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(access_log.flush)
            if admin_app is not app:
                admin.rig.wrap(admin_app, own_paths=["/"])
                stack.push_async_callback((await self.admin.serve(admin_app)).aclose)
            stack.push_async_callback((await self.api.serve(app)).aclose)
            _collect_garbage_less_often()
            say(f"{greeting}\nAdmin API and console: {self.admin.url}{ADMIN_PATH}/")
            await asyncio.Future()
