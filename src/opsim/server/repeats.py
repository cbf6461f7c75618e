"""Answering a repeated request with the bytes that the last one got.

aiohttp takes as long to build a reply as the journal, the log and the metrics take together.
"""

import time
from collections.abc import Callable
from functools import partial

from aiohttp import HttpVersion11, web

from opsim.journal.http import pack_reply_headers, reply_view


class Repeat(web.StreamResponse):
    """A reply that has gone out before. It holds nothing of one request, so many can share it.

    The exchange writes `on_the_wire` itself. A fault cannot spoil it.
    """

    keep_alive = True

    def __init__(self, sent: web.Response, body: bytes) -> None:
        super().__init__(status=sent.status)
        lines = [f"HTTP/1.1 {sent.status} {sent.reason}", *map(": ".join, sent.headers.items())]
        self.on_the_wire = "\r\n".join([*lines, "", ""]).encode() + body
        self.view = partial(reply_view, sent.status, pack_reply_headers(sent.headers), body)

    async def prepare(self, request: web.BaseRequest) -> None:
        return None

    async def write_eof(self, data: bytes = b"") -> None:
        return None


class Repeater:
    """Answers requests that are all alike. aiohttp builds one reply a second, for its `Date`."""

    def __init__(self, build: Callable[[], web.Response]) -> None:
        self.build = build
        self._built: web.Response | None = None
        self._built_at_s = 0
        self._repeat: Repeat | None = None

    def response(self, request: web.Request) -> web.StreamResponse:
        now_s = int(time.time())
        if request.version != HttpVersion11 or request.method != "GET":
            return self.build()
        if now_s == self._built_at_s and (repeat := self._repeat or self._repeat_of_built()):
            return repeat
        self._built, self._built_at_s, self._repeat = self.build(), now_s, None
        return self._built

    def _repeat_of_built(self) -> Repeat | None:
        """Only of an ordinary reply: a 200 that has been sent, and left its connection open."""
        sent = self._built
        if sent and sent.status == 200 and sent.keep_alive and isinstance(sent.body, bytes):
            self._repeat = Repeat(sent, sent.body)
        return self._repeat
