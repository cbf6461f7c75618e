"""One connection, on which aiosmtpd speaks the protocol and each message becomes a call."""

import asyncio
import collections
import contextlib
import logging
import socket
import ssl
from typing import Any

from aiosmtpd import smtp

from opsim.masking import remember
from opsim.wire.faulted import reset_on_close
from opsim.wire.http import Rig
from opsim.wire.smtp.messages import Message
from opsim.wire.smtp.transaction import Transaction

_MAX_MESSAGE_BYTES = 25 * 2**20
_MAX_COMMAND_BYTES = 12_288
"""What RFC 4954 asks for a login."""

# Without a handler, Python would print aiosmtpd's warnings, of which each login causes one.
logging.getLogger("mail.log").addHandler(logging.NullHandler())


class Connection(smtp.SMTP):
    """It is its own handler: aiosmtpd calls the `handle_` methods."""

    # Real servers take lines of more than the standard's 1,000 bytes, and programs rely on it.
    line_length_limit = _MAX_MESSAGE_BYTES
    command_size_limits = collections.defaultdict(lambda: _MAX_COMMAND_BYTES)  # noqa: RUF012

    def __init__(
        self, rig: Rig, taken: list[Message], worker: int, starttls: ssl.SSLContext | None
    ) -> None:
        super().__init__(
            self,
            data_size_limit=_MAX_MESSAGE_BYTES,
            enable_SMTPUTF8=True,
            hostname="localhost",  # the default is looked up, which can take seconds
            ident="ESMTP opsim",
            tls_context=starttls,
            auth_require_tls=False,
            authenticator=_accept_login,
            loop=asyncio.get_running_loop(),
        )
        self._rig, self._taken, self._worker = rig, taken, worker
        self._link: Any = None
        """The first transport. STARTTLS puts another on top of it."""
        self._transaction: Transaction | None = None
        self.is_certificate_in_doubt = False
        """From a handshake to the next command. Not every client says why it leaves."""

    async def serve(self, client: socket.socket, tls: ssl.SSLContext | None) -> None:
        """Until the connection is over."""
        with contextlib.suppress(OSError):  # it need not be TCP
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            await self.loop.connect_accepted_socket(lambda: self, client, ssl=tls)
            assert self._handler_coroutine
            await asyncio.wait([self._handler_coroutine])
        except OSError:
            pass
        finally:
            if dialogue := self._handler_coroutine:
                self.hang_up()
                dialogue.cancel()
                await asyncio.gather(dialogue, return_exceptions=True)
            self._end_transaction()

    def data_received(self, data: bytes) -> None:
        self.is_certificate_in_doubt = False
        super().data_received(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._link = self._link or transport
        super().connection_made(transport)

    @property
    def is_over(self) -> bool:
        return self.transport is None or bool(self._link.is_closing())

    def hang_up(self, *, reset: bool = False) -> None:
        if reset and not self.is_over:
            reset_on_close(self._link)
        self._link.abort()

    async def push(self, status: str | bytes) -> None:
        if not self.is_over:
            with contextlib.suppress(ConnectionError):
                await super().push(status)  # type: ignore[type-var]

    async def handle_RCPT(
        self, _server: object, _session: object, envelope: smtp.Envelope, to: str, _options: object
    ) -> str:
        traffic = self._rig.traffic
        while traffic.renewal and traffic.renewal.tenant is None:
            await traffic.renewal.over.wait()
        if traffic.is_closed:
            self.hang_up()
            return ""
        if not (envelope.rcpt_tos and self._transaction):
            self._end_transaction()
            sender = str(envelope.mail_from)
            self._transaction = Transaction(self._rig, self, self._taken, self._worker, sender)
        if refusal := self._transaction.add_recipient(to):
            return refusal
        envelope.rcpt_tos.append(to)
        return "250 2.1.5 OK"

    async def smtp_DATA(self, arg: str) -> None:
        if self._transaction and not arg:
            self._rig.traffic.in_flight.add(self._transaction)
        await super().smtp_DATA(arg)
        if not arg:
            self._end_transaction()

    async def handle_DATA(self, _server: object, _session: object, envelope: smtp.Envelope) -> str:
        assert self._transaction
        # aiosmtpd cancels this when the caller leaves, but a message that has come must land.
        return await asyncio.shield(self._transaction.answer(envelope.original_content or b""))

    async def handle_RSET(self, *_: object) -> Any:
        self._end_transaction()
        return smtp.MISSING

    handle_QUIT = handle_RSET

    async def handle_exception(self, error: Exception) -> str:
        if not isinstance(error, OSError | EOFError | smtp.TLSSetupException):
            self._rig.crashes.append(error)
        self.hang_up()
        return ""

    def _end_transaction(self) -> None:
        if self._transaction:
            self._transaction.abandon()
        self._transaction = None


def _accept_login(*arguments: Any) -> smtp.AuthResult:
    login: smtp.LoginPassword = arguments[-1]
    remember({"password": login.password.decode(errors="replace")})
    return smtp.AuthResult(success=True)
