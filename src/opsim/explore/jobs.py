"""A thread pool that yields results in order, and whose size can change while it runs."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_JOBS = 16
_MAX_UNDELIVERED = 256
# Waits poll, to see runs fall asleep, and because a blocked main thread would miss a signal that
# another thread receives.
_POLL_S = 0.02


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Jobs(Generic[T, R]):
    def __init__(self, work: Callable[[T], R], count_sleeping: Callable[[], int]) -> None:
        self.max_awake = self.max_running = 1
        """Tasks that sleep count against `max_running`, but not against `max_awake`."""
        self._work, self._count_sleeping = work, count_sleeping
        self._threads = ThreadPoolExecutor(2 * MAX_JOBS, "opsim-job")
        self._running: set[Future[R]] = set()

    def map(self, tasks: Iterable[T], alone: T | None = None) -> Iterator[tuple[T, R, bool]]:
        """Yield each task with its result, and whether it ran alone, as `alone` always does."""
        waiting, started = deque(tasks), deque[tuple[T, Future[R]]]()
        while waiting or started:
            if not started and (self.max_running == 1 or waiting[0] is alone):
                yield waiting[0], self._work(waiting.popleft()), True
                continue
            while waiting and len(started) < _MAX_UNDELIVERED and self._has_room():
                if waiting[0] is alone:
                    break
                task = waiting.popleft()
                started.append((task, future := self._threads.submit(self._work, task)))
                self._running.add(future)
            if started and started[0][1].done():
                task, future = started.popleft()
                yield task, future.result(), False
            else:
                wait(self._running, _POLL_S, FIRST_COMPLETED)

    def drain(self) -> None:
        """Wait for the tasks that have started, so that what the caller does next runs alone."""
        while wait(self._running, _POLL_S).not_done:
            pass

    def close(self) -> None:
        self._threads.shutdown()

    def _has_room(self) -> bool:
        self._running = {future for future in self._running if not future.done()}
        count = len(self._running)
        is_parallel = self.max_running > 1
        awake = count - self._count_sleeping()
        return is_parallel and count < self.max_running and awake < self.max_awake
