"""aiohttp's test client, for a server that is running already, on whichever loop calls it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from aiohttp import ClientSession, web
from aiohttp.test_utils import BaseTestServer, TestClient
from multidict import CIMultiDict
from yarl import URL

__all__ = ["client_for"]


class _RunningServer(BaseTestServer):
    def __init__(self, url: str) -> None:
        root = URL(url)
        super().__init__(scheme=root.scheme, host=str(root.host), port=root.port)
        self._root = root

    async def start_server(self, *args: Any, **kwargs: Any) -> None:
        """The sandbox started it, and will stop it."""

    async def _make_runner(self, **kwargs: Any) -> web.BaseRunner:
        raise NotImplementedError


class _Sessions:
    """Stands for the running loop's session, which is made on first use.

    A session belongs to one loop, and a fixture cannot know which loop its test will run on.
    """

    def __init__(self, server: BaseTestServer) -> None:
        self._server = server
        self._first_headers: CIMultiDict[str] = CIMultiDict()
        self._open: dict[asyncio.AbstractEventLoop, tuple[ClientSession, AsyncGenerator[Any]]] = {}

    def __getattr__(self, name: str) -> Any:
        if session := self.current():
            return getattr(session, name)
        if name == "headers":
            return self._first_headers
        raise AttributeError(f"the client's session has no {name} until an event loop runs")

    def current(self) -> ClientSession | None:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return None
        if loop not in self._open:
            session = TestClient(self._server, headers=self._first_headers).session
            closer = _close_at_end(session)
            with contextlib.suppress(StopIteration):
                closer.asend(None).send(None)
            self._open[loop] = session, closer
        return self._open[loop][0]

    def close_all(self) -> None:
        for loop, (session, closer) in self._open.items():
            if loop.is_running():
                asyncio.run_coroutine_threadsafe(session.close(), loop)
            elif not loop.is_closed():
                loop.run_until_complete(closer.aclose())


async def _close_at_end(session: ClientSession) -> AsyncGenerator[None]:
    """A loop may end before the fixture does. It then finishes the generators started on it."""
    async with session:
        yield


class _Client(TestClient[Any, Any]):
    # Not TestClient's own, which makes a session at once.
    def __init__(self, server: BaseTestServer, sessions: Any) -> None:
        self._server, self._session = server, sessions
        self._loop, self._closed, self._responses, self._websockets = None, False, [], []

    @property
    def session(self) -> ClientSession:
        sessions: Any = self._session
        return sessions.current() or self._session


@contextlib.contextmanager
def client_for(url: str) -> Iterator[TestClient[Any, Any]]:
    server = _RunningServer(url)
    sessions = _Sessions(server)
    try:
        yield _Client(server, sessions)
    finally:
        sessions.close_all()
