"""One thread for all watchdogs. Starting one for each run would slow short runs by a twentieth."""

import contextlib
import functools
import logging
import os
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Literal

from opsim.threads import SharedThread

_TICK_S = 0.1
_log = logging.getLogger("opsim")


class Ticker:
    def __init__(self) -> None:
        self._callbacks: set[Callable[[], None]] = set()
        self._lock = threading.Lock()
        self._orders = queue.SimpleQueue[Literal["tick", "stop"]]()
        self.running = SharedThread("opsim-watchdog", self._run, lambda: self._orders.put("stop"))
        """Hold this to keep the thread alive between `ticking` blocks."""

    @contextlib.contextmanager
    def ticking(self, callback: Callable[[], None]) -> Iterator[None]:
        """Call `callback` at every tick during the block, and never after."""
        with self.running:
            with self._lock:
                self._callbacks.add(callback)
            try:
                yield
            finally:
                with self._lock:
                    self._callbacks.remove(callback)

    def tick_now(self) -> None:
        self._orders.put("tick")

    def _run(self) -> None:
        while self._next_order() == "tick":
            with self._lock:
                for callback in self._callbacks:
                    try:
                        callback()
                    except Exception:
                        _log.exception("could not stop a client")

    def _next_order(self) -> str:
        try:
            return self._orders.get(timeout=_TICK_S)
        except queue.Empty:
            return "tick"


_tickers = functools.cache(lambda _pid: Ticker())


def this_ticker() -> Ticker:
    """This process's, since a thread does not survive a fork."""
    return _tickers(os.getpid())
