"""Stopping a client from outside, on request or when its time runs out."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from opsim.clients.ticker import this_ticker

if TYPE_CHECKING:
    from opsim.clients.processes import Processes

_CLEAN_UP_S = 0.1
"""How long a stopped client has for its `finally` blocks before it is interrupted again."""


class Stopped(SystemExit):
    """Raised inside a workflow to end it. Retry loops and asyncio both let a SystemExit through."""


class Watchdog:
    """Watches one execution of a client.

    It stops the client, with the reason `no-end`, after `timeout_s` in total or after `silence_s`
    without a call.
    """

    def __init__(
        self,
        timeout_s: float,
        on_stop: Callable[[str], object] = lambda _reason: None,
        silence_s: float = math.inf,
    ) -> None:
        self.timeout_s = timeout_s
        self._silence_s = silence_s
        self._on_stop = on_stop
        self._started_s = self._last_call_s = time.monotonic()
        self._ticker = this_ticker()
        self.stop_reason: str | None = None
        self.exceeded_limit_s = 0.0
        """The time limit that ran out, if one did."""
        self.interrupted = threading.Event()
        """Set once the client has been interrupted, or has ended by itself."""
        self.processes: Processes | None = None
        """The client's processes, if it is a command."""

    @property
    def is_stopped(self) -> bool:
        return self.stop_reason is not None

    def stop(self, reason: str) -> None:
        """Stop the client. Any thread may call this, and the first reason is kept."""
        if self.stop_reason is None:
            self.stop_reason = reason
            self._on_stop(reason)
            self._ticker.tick_now()

    def reset_silence(self) -> None:
        """Count the time without a call from now."""
        self._last_call_s = time.monotonic()

    def reset_timers(self) -> None:
        """Count both limits from now, because opsim has kept the client waiting."""
        self._started_s = self._last_call_s = time.monotonic()

    @contextlib.contextmanager
    def watching(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Enforce the limits. After a stop, call `interrupt` repeatedly until the block ends."""
        interrupted_s = -math.inf

        def on_tick() -> None:
            nonlocal interrupted_s
            self._check_limits()
            if self.is_stopped and time.monotonic() - interrupted_s >= _CLEAN_UP_S:
                interrupt()
                interrupted_s = time.monotonic()
                self.interrupted.set()

        try:
            with self._ticker.ticking(on_tick):
                if self.is_stopped:
                    self._ticker.tick_now()
                yield
        finally:
            self.interrupted.set()

    def _check_limits(self) -> None:
        now_s = time.monotonic()
        is_overdue = now_s - self._started_s >= self.timeout_s
        if not self.is_stopped and (is_overdue or now_s - self._last_call_s >= self._silence_s):
            self.exceeded_limit_s = self.timeout_s if is_overdue else self._silence_s
            self.stop("no-end")
