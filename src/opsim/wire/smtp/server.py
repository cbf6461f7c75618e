"""A mail server's connections, and the messages that it has taken."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import Any

import attrs

from opsim.wire.http import Rig
from opsim.wire.smtp.messages import Message


@attrs.define(eq=False)
class MailServer:
    """Its methods run on the rig's loop."""

    rig: Rig
    _context_for: Callable[[str], ssl.SSLContext]
    """Has a certificate for this host."""
    _on_rejected_certificate: Callable[[str], object]
    """Gets the host."""
    taken: list[Message] = attrs.field(factory=list)
    _connections: dict[asyncio.Task[None], socket.socket] = attrs.field(factory=dict)
    _is_closed: bool = False

    def serve(self, client: socket.socket, *, worker: int, host: str, is_tls: bool) -> None:
        """Take over a connection to `host`. With `is_tls`, it begins with a handshake."""
        if self._is_closed:
            client.close()
            return
        task = asyncio.create_task(self._converse(client, worker, host, is_tls))
        self._connections[task] = client
        task.add_done_callback(lambda _: self._connections.pop(task).close())

    async def aclose(self) -> None:
        self._is_closed = True
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _converse(self, client: socket.socket, worker: int, host: str, is_tls: bool) -> None:
        from opsim.wire.smtp.connection import Connection

        def choose_certificate(tls: Any, name: str | None, _context: object) -> int | None:
            nonlocal host
            connection.is_certificate_in_doubt = True
            host = (name or host).lower().removesuffix(".")
            try:
                tls.context = self._context_for(host)
            except ValueError:
                return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
            return None

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose_certificate
        connection = Connection(self.rig, self.taken, worker, None if is_tls else context)
        await connection.serve(client, context if is_tls else None)
        if connection.is_certificate_in_doubt:
            self._on_rejected_certificate(host)
