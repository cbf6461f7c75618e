"""aiohttp's test client, for a server that is running already."""

from typing import Any

from aiohttp import web
from aiohttp.test_utils import BaseTestServer, TestClient
from yarl import URL


class _RunningServer(BaseTestServer):
    def __init__(self, url: str) -> None:
        root = URL(url)
        super().__init__(scheme=root.scheme, host=str(root.host), port=root.port)
        self._root = root

    async def start_server(self, *args: Any, **kwargs: Any) -> None:
        """The sandbox started it, and will stop it."""

    async def _make_runner(self, **kwargs: Any) -> web.BaseRunner:
        raise NotImplementedError


def client_for(url: str) -> TestClient[Any, Any]:
    return TestClient(_RunningServer(url))
