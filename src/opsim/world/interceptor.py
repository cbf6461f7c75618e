"""What a sandbox does with the calls that a program makes to real hosts."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from opsim.interception import (
    ASKED,
    Hosts,
    Outside,
    Proxy,
    Refusals,
    child_environment,
    intercepting_here,
)
from opsim.wire.http import Listener, new_connection
from opsim.world.host import Host

if TYPE_CHECKING:
    from opsim.standin import Standin


class Interceptor:
    def __init__(self, host: Host, take_port: Callable[[int], Listener]) -> None:
        self._host, self._take_port = host, take_port
        self._standins: dict[Standin, Listener] = {}
        self._proxies: dict[int, Proxy] = {}
        self._discovering = asyncio.Lock()
        self.hosts = Hosts()
        self.refusals = Refusals()
        self.discover: Callable[[URL], object] | None = None
        """Starts a stand-in for an origin that has none, in place of a refusal."""

    def add(self, standin: "Standin", listener: Listener) -> None:
        self._standins = self._standins | {standin: listener}  # the loop may be reading the old

    def environment(self, hosts: Hosts, worker: int = 1) -> dict[str, str]:
        """What to add to a child's variables. Each worker has a proxy of its own."""
        self.hosts = hosts
        if worker not in self._proxies:
            self._proxies[worker] = self._host.run(self._start(self._take_port(worker), worker))
        served = [pattern for standin in self._standins for pattern in standin.sources.hosts]
        return child_environment(self._proxies[worker].port, served, hosts, os.environ)

    @contextlib.contextmanager
    def here(self, hosts: Hosts, variables: dict[str, str]) -> Iterator[None]:
        """Intercept this process, but for the sandbox's own calls to upstreams."""
        before = self.hosts
        variables = variables | self.environment(hosts)
        try:
            with intercepting_here(variables, lambda: self._host.is_current_thread):
                yield
        finally:
            self.hosts = before

    async def _start(self, port: Listener, worker: int) -> Proxy:
        connection = functools.partial(new_connection, worker=worker)
        return Proxy(port.socket, self, Outside(os.environ), self.refusals, connection)

    async def aclose(self) -> None:
        for proxy in self._proxies.values():
            await proxy.aclose()

    @property
    def serves_unknown_hosts(self) -> bool:
        return self.discover is not None

    def serves(self, host: str, port: int | None) -> bool:
        return any(standin.serves(host, port) for standin in self._standins)

    async def handler_for(self, request: web.Request) -> Handler:
        """Of several APIs at one host, the first that has the request's operation."""
        asked = request[ASKED]
        if self.discover:
            async with self._discovering:
                if not self.serves(asked.host, asked.origin.port):
                    await asyncio.to_thread(self.discover, asked.origin)
        serving = [each for each in self._standins if each.serves(asked.host, asked.origin.port)]
        if len(serving) > 1:
            serving.sort(key=lambda standin: not standin.knows(request))
        return self._standins[serving[0]].server.request_handler
