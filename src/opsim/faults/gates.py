"""Gates: a call blocks at one until the test releases it, and the test can wait for the call."""

import asyncio
import contextlib
import inspect
import threading
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future, wait
from typing import Any

WAIT_S = 10
MAX_BLOCKED_S = 60


class Gate:
    """Both the held calls and the test may be on any thread, or on any event loop."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._arrived = self._held = 0
        self._opened = Future[None]()
        self._changed = Future[None]()
        self._wait_coroutines: list[Coroutine[Any, Any, None]] = []
        self._has_timed_out = False

    @property
    def held(self) -> int:
        """How many calls are held now."""
        return 0 if self.is_open else self._held

    @property
    def is_open(self) -> bool:
        return self._opened.done()

    def wait(self, count: int = 1, *, timeout_s: float = WAIT_S) -> Any:
        """Wait until `count` calls have reached the gate. Under an event loop, await this."""
        __tracebackhide__ = True
        if count < 1 or not 0 <= timeout_s <= threading.TIMEOUT_MAX:
            raise ValueError(f"cannot wait {timeout_s} s for {count} calls")
        if _is_in_event_loop():
            self._wait_coroutines.append(waiting := self.wait_async(count, timeout_s))
            return waiting
        for changed, left_s in self._pending_changes(count, timeout_s):
            wait([changed], left_s)
        return None

    async def wait_async(self, count: int, timeout_s: float) -> None:
        __tracebackhide__ = True
        for changed, left_s in self._pending_changes(count, timeout_s):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(_await_future(changed), left_s)

    def release(self) -> None:
        """Let the held calls go on, and hold no more."""
        __tracebackhide__ = True
        self.open()
        self.check()

    def open(self) -> None:
        with self._lock:
            if not self.is_open:
                self._opened.set_result(None)
                self._notify_waiters()

    def check(self) -> None:
        """Raise, once, for a misuse that could not be reported to the test when it happened."""
        __tracebackhide__ = True
        waits, self._wait_coroutines = self._wait_coroutines, []
        has_timed_out, self._has_timed_out = self._has_timed_out, False
        if never_awaited := [
            w for w in waits if inspect.getcoroutinestate(w) == inspect.CORO_CREATED
        ]:
            for waiting in never_awaited:
                waiting.close()
            raise RuntimeError(
                f"nothing waited for {self.name}: under an event loop, write `await gate.wait()`"
            )
        if has_timed_out:
            raise self._never_released()

    def block(self) -> None:
        """Block the calling thread until the gate opens."""
        with self._counting_as_held():
            # With a limit, since this may be the thread that was meant to release the gate.
            if wait([self._opened], MAX_BLOCKED_S).not_done:
                self._has_timed_out = True
                raise self._never_released()

    async def block_async(self) -> None:
        with self._counting_as_held():
            await _await_future(self._opened)

    def _never_released(self) -> TimeoutError:
        return TimeoutError(
            f"{self.name} blocked a thread for {MAX_BLOCKED_S} s and was not released; "
            "make the call on another thread than the one that releases it"
        )

    @contextlib.contextmanager
    def _counting_as_held(self) -> Iterator[None]:
        with self._lock:
            self._arrived += 1
            self._held += 1
            self._notify_waiters()
        try:
            yield
        finally:
            with self._lock:
                self._held -= 1

    def _notify_waiters(self) -> None:
        changed, self._changed = self._changed, Future[None]()
        changed.set_result(None)

    def _pending_changes(
        self, count: int, timeout_s: float
    ) -> Iterator[tuple[Future[None], float]]:
        """Until `count` calls have arrived, yield the future to wait on and the seconds left.

        The sync and the async wait share this loop. Raises TimeoutError.
        """
        __tracebackhide__ = True
        deadline_s = time.monotonic() + timeout_s
        while True:
            with self._lock:
                arrived, changed, is_open = self._arrived, self._changed, self.is_open
            if arrived >= count:
                return
            reached = f"only {arrived} of {count} calls" if arrived else "no call"
            if is_open:
                raise TimeoutError(f"{reached} reached {self.name} before it was released")
            if (left_s := deadline_s - time.monotonic()) <= 0:
                advice = (
                    f"its rule needs times={count} or more"
                    if arrived
                    else "start the caller first, in a thread, task or process of its own"
                )
                raise TimeoutError(f"{reached} reached {self.name} in {timeout_s:g} s; {advice}")
            yield changed, left_s


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _await_future(future: Future[None]) -> None:
    loop, arrived = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # the waiter's loop has been closed
            loop.call_soon_threadsafe(arrived.set)

    future.add_done_callback(wake)
    await arrived.wait()
