"""Serving an application on a port."""

import asyncio
import socket
from typing import Any, Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from opsim.errors import SetupError
from opsim.replies import RefusalError

LOOPBACK = "127.0.0.1"
IDLE_TIMEOUT_S = 300
_BACKLOG = 4096
_SHUTDOWN_GRACE_S = 0.2


class Connection(web.RequestHandler):
    """A connection of ours. Its handler is never cancelled because the caller left."""

    __slots__ = ()

    def log_exception(self, *args: Any, **kwargs: Any) -> None:
        # aiohttp drains a body that we refused as undecodable, and trips over it again.
        if not isinstance(kwargs.get("exc_info"), web.RequestPayloadError | HttpProcessingError):
            super().log_exception(*args, **kwargs)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        # Only the parser's reason: the rest of its message quotes the request, secrets and all.
        reason = exc.message.strip().split(":")[0]
        reply = RefusalError.of_status(400, f"the request is not valid HTTP: {reason}")
        response = reply.reply(request)
        response.force_close()
        return response


class Listener:
    """A port, taken at once so that a clash shows before anything slow has started."""

    def __init__(self, host: str = LOOPBACK, port: int = 0) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.socket(family)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind((host, port))
            self._socket.listen(_BACKLOG)
        except (OSError, TypeError) as error:
            self._socket.close()
            cause = getattr(error, "strerror", error)
            raise SetupError(f"cannot listen on {host} port {port}: {cause}") from None
        name = f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"
        self._serving: tuple[asyncio.Server, web.AppRunner] | None = None

    async def serve(self, app: web.Application) -> Self:
        runner = web.AppRunner(app, shutdown_timeout=_SHUTDOWN_GRACE_S)
        await runner.setup()
        loop, manager = asyncio.get_running_loop(), runner.server
        assert manager is not None
        options: dict[str, Any] = {"access_log": None, "keepalive_timeout": IDLE_TIMEOUT_S}

        def connect() -> Connection:
            return Connection(manager, loop=loop, **options)

        server = await loop.create_server(connect, sock=self._socket, backlog=_BACKLOG)
        self._serving = server, runner
        return self

    async def aclose(self) -> None:
        if self._serving:
            server, runner = self._serving
            server.close()
            await runner.cleanup()
        self._socket.close()
