"""One thread for all watchdogs. Starting one for each run would slow short runs by a twentieth."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator

from opsim.threads import SharedThread

_TICK_S = 0.1


class Ticker:
    def __init__(self) -> None:
        self._callbacks: set[Callable[[], None]] = set()
        self._lock = threading.Lock()
        self._goes_on = queue.SimpleQueue[bool]()
        self.running = SharedThread("opsim-watchdog", self._run, lambda: self._goes_on.put(False))
        """Hold this to keep the thread from one `calling` block to the next."""

    @contextlib.contextmanager
    def calling(self, callback: Callable[[], None]) -> Iterator[None]:
        """Call it at every tick during the block, and never after."""
        with self.running:
            with self._lock:
                self._callbacks.add(callback)
            try:
                yield
            finally:
                with self._lock:
                    self._callbacks.remove(callback)

    def tick_now(self) -> None:
        self._goes_on.put(True)

    def _run(self) -> None:
        while self._wait():
            with self._lock:
                for callback in self._callbacks:
                    callback()

    def _wait(self) -> bool:
        try:
            return self._goes_on.get(timeout=_TICK_S)
        except queue.Empty:
            return True


_tickers = functools.cache(lambda _pid: Ticker())


def this_ticker() -> Ticker:
    """This process's, since a thread does not survive a fork."""
    return _tickers(os.getpid())
