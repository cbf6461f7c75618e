"""The mail server as a double."""

import functools
import socket
from collections.abc import Callable
from typing import Any

from yarl import URL

from opsim.interception import get_authority
from opsim.wire.http import Listener, Rig
from opsim.wire.smtp import MailServer, Message
from opsim.world.dependencies import Dependency


class Mail(Dependency):
    """An SMTP server that takes any login and any mail, and passes none on."""

    def __init__(
        self, url: str, rig: Rig, on_rejected_certificate: Callable[[str], object]
    ) -> None:
        super().__init__(_as_smtp(url), None)
        self.host, self.port = str(URL(url).host), int(URL(url).port or 0)
        self._server = MailServer(
            rig, lambda host: get_authority().context_for(host), on_rejected_certificate
        )

    @property
    def messages(self) -> list[Message]:
        """The ground truth: all that was taken, and for whom, whatever its sender was told."""
        return list(self._server.taken)

    async def start(self, port: Listener) -> None:
        await self.start_for_worker(port, 1, port)

    async def start_for_worker(self, port: Listener, worker: int, first: Listener) -> None:
        serve = functools.partial(self._server.serve, worker=worker, host=self.host, is_tls=False)
        port.hand_over(serve)

    async def serve_connection(
        self, client: socket.socket, *, worker: int, host: str, is_tls: bool
    ) -> None:
        """Take over an accepted, non-blocking connection that a worker has made to `host`.

        With `is_tls` it begins with a handshake, as on port 465. This does not wait for that.
        """
        self._server.serve(client, worker=worker, host=host, is_tls=is_tls)

    def variables(self, url: str) -> dict[str, str]:
        return {"SMTP_URL": _as_smtp(url)}

    async def reset(self) -> None:
        self._server.taken.clear()

    async def state(self) -> list[dict[str, Any]]:
        return [message.to_json() for message in self.messages]

    async def aclose(self) -> None:
        await self._server.aclose()


def _as_smtp(url: str) -> str:
    return url.replace("http", "smtp", 1)
