"""A sandbox's ports and databases, and the doubles that it has started on them."""

import itertools
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import attrs
from aiohttp import web

from opsim.server import Listener
from opsim.testing.addresses import Addresses
from opsim.testing.doubles import Running
from opsim.testing.host import Host, Loan

R = TypeVar("R", bound=Running)


class Fleet:
    def __init__(
        self,
        host: Host,
        check_open: Callable[[], object],
        run: Callable[[Coroutine[Any, Any, Any]], Any],
        on_crash: Callable[[Exception], object],
    ) -> None:
        """`on_crash` gets the failure of a start that nobody waits for."""
        self._host, self._open, self._run, self._on_crash = host, check_open, run, on_crash
        self.listeners: dict[tuple[str, int], Listener] = {}
        """By double and worker."""
        self.doubles: dict[str, Any] = {}
        self.taken: set[str] = set()
        """The names that a new double cannot have."""
        self.addresses: Addresses | None = None
        self._starts: dict[str, Future[Any]] = {}
        self._loans: list[Loan] = []
        self._lock = threading.Lock()

    def free_name(self, kind: str) -> str:
        names = (f"{kind}-{number}" if number > 1 else kind for number in itertools.count(1))
        with self._lock:
            self.taken.add(name := next(name for name in names if name not in self.taken))
        return name

    def listen(self, name: str, worker: int) -> Listener:
        self._open()
        listener = self.addresses.listener(name, worker) if self.addresses else Listener()
        self.listeners[name, worker] = listener
        return listener

    def for_worker(self, name: str, double: Running, worker: int) -> Running:
        """The double at a port of this worker's own."""
        if (name, worker) not in self.listeners:
            listener = self.listen(name, worker)
            self._run(listener.serve_like(self.listeners[name, 1], worker))
        return attrs.evolve(double, url=self.listeners[name, worker].url)

    def start(
        self,
        name: str,
        new_double: Callable[[str], R],
        create_app: Callable[[str], web.Application],
    ) -> R:
        """Start a double unless it runs already.

        `new_double` gets its URL, and `create_app` its name.
        """
        with self._lock:
            if is_new := name not in self.doubles:
                listener = self.listen(name, 1)
                self.doubles[name], self._starts[name] = new_double(listener.url), Future()
            double: R = self.doubles[name]
            started = self._starts[name]

        def start() -> None:
            try:
                started.set_result(self._host.run(listener.serve(create_app(name))))
            except BaseException as error:
                del self.doubles[name]
                self._host.run(listener.aclose())
                started.set_exception(error)

        if self._host.is_current_thread:
            # A handler must not block the loop that is to serve the double. The port is open
            # already, so calls to it wait there until the double has started.
            if is_new:
                started.add_done_callback(self._note_failure)
                threading.Thread(target=start, name="opsim-start").start()
            return double
        if is_new:
            start()
        started.result()
        return double

    def _note_failure(self, started: Future[Any]) -> None:
        if isinstance(error := started.exception(), Exception):
            self._on_crash(error)

    def borrow_database(self) -> Loan:
        self._loans.append(loan := self._host.borrow_database())
        return loan

    async def give_back_databases(self) -> None:
        while self._loans:
            await self._loans.pop().give_back()

    def wait_for_starts(self) -> None:
        wait(self._starts.values())

    async def aclose(self) -> None:
        for listener in reversed(self.listeners.values()):
            await listener.aclose()
