"""The bounded, thread-safe list of calls."""

import itertools
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from opsim import DEFAULT_JOURNAL_SIZE
from opsim.clock import Clock
from opsim.journal.entry import Call, Entry, Source
from opsim.journal.operations import Operations, matches_any

DEFAULT_MAX_BYTES = 32 * 2**20
_MAX_EVICTION_COUNTS = 10_000


class Journal:
    """Calls in order of arrival. Past either bound the oldest are evicted, and counted."""

    def __init__(
        self,
        max_entries: int = DEFAULT_JOURNAL_SIZE,
        max_bytes: int = DEFAULT_MAX_BYTES,
        now: Callable[[], datetime] | None = None,
    ) -> None:
        if max_entries < 1:
            raise ValueError(f"a journal holds at least 1 entry, not {max_entries}")
        self.operations = Operations()
        self.methods: frozenset[str] = frozenset()
        """The operations that are methods of Python doubles."""
        self.faults: Any = None
        """The `Faults` of the sandbox that has this journal, for Python doubles that share it."""
        self._max_entries = max_entries
        self._max_bytes = max_bytes
        self._now = now or Clock().now
        self._lock = threading.Lock()
        self._calls: deque[Call] = deque()
        self._bytes = 0
        self._seq = 0
        # By operation and tenant. The key None takes the rest once there are too many pairs.
        self._evictions: Counter[tuple[tuple[str, ...], str | None] | None] = Counter()

    def declare_methods(self, names: Iterable[str]) -> None:
        self.methods = self.methods.union(names)
        self.operations.declare(self.methods)
        if self.faults is not None:
            self.faults.declare(methods=self.methods)

    def begin(
        self,
        operation: str,
        tenant: str | None,
        input: Source,
        *,
        simulated: bool = True,
        size_bytes: int = 0,
    ) -> Call:
        """Add a call as it arrives. `finish` completes it."""
        with self._lock:
            self._seq += 1
            call = Call(self._seq, self._now(), operation, tenant, input, simulated, size_bytes)
            self._calls.append(call)
            self._bytes += size_bytes
            self._evict()
        return call

    def grow(self, call: Call, size_bytes: int) -> None:
        """Count more bytes that `call` holds against the bound."""
        with self._lock:
            if call.kept:
                call.size_bytes += size_bytes
                self._bytes += size_bytes
                if self._bytes > self._max_bytes:
                    self._evict()

    def finish(
        self, call: Call, output: Source | None, *, delivered: bool = True, size_bytes: int = 0
    ) -> None:
        call.output = output
        call.delivered = delivered
        call.duration_ms = int((time.perf_counter() - call.started_s) * 1e6) / 1000
        if size_bytes:
            self.grow(call, size_bytes)

    def _evict(self) -> None:
        while len(self._calls) > self._max_entries or self._bytes > self._max_bytes:
            call = self._calls.popleft()
            call.kept = False
            self._bytes -= call.size_bytes
            pair = call.names, call.tenant
            countable = len(self._evictions) < _MAX_EVICTION_COUNTS or pair in self._evictions
            self._evictions[pair if countable else None] += 1

    @property
    def last_seq(self) -> int:
        return self._seq

    @property
    def evicted(self) -> int:
        with self._lock:
            return self._evictions.total()

    def evicted_of(self, operation: str, tenant: str | None = None) -> int:
        """An upper bound on the evicted calls to this operation or glob, by this tenant."""
        with self._lock:
            return sum(
                count
                for pair, count in self._evictions.items()
                if pair is None or (matches_any(operation, pair[0]) and tenant in (None, pair[1]))
            )

    def calls(self, operation: str = "*", tenant: str | None = None, after: int = 0) -> list[Call]:
        with self._lock:
            # From the newest, so that polling with `after` costs no more as the journal grows.
            newer = list(itertools.takewhile(lambda call: call.seq > after, reversed(self._calls)))
        return [
            call
            for call in reversed(newer)
            if tenant in (None, call.tenant)
            and (operation == "*" or matches_any(operation, call.names))
        ]

    def entries(
        self, operation: str = "*", tenant: str | None = None, after: int = 0
    ) -> list[Entry]:
        self.operations.check(operation)
        return [call.entry() for call in self.calls(operation, tenant, after)]

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries())

    def clear(self, tenant: str | None = None) -> None:
        """Forget every call, or one tenant's. `seq` goes on, so that polling by it misses none."""
        with self._lock:
            for call in self._calls:
                call.kept = tenant not in (None, call.tenant)
            self._calls = deque(call for call in self._calls if call.kept)
            self._bytes = sum(call.size_bytes for call in self._calls)
            for pair in list(self._evictions):
                if tenant is None or (pair and pair[1] == tenant):
                    del self._evictions[pair]
