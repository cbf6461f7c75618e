"""Which calls of a journal a check is about, and how long to wait for them."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from opsim.journal.journal import Journal, Record
from opsim.judge import RepeatOutcome, repeats_among
from opsim.model import Call

Predicate = Callable[[Call], object]

SETTLE_TIMEOUT_S = 5.0
"""How long past its own timeout a check waits for calls in flight that could change its answer."""
_POLL_S = 0.005


class Matches(NamedTuple):
    found: list[Record]
    undecided: list[Record]
    """Calls in flight, which may match once they end."""


@attrs.frozen
class Selection:
    journal: Journal = attrs.field(repr=False)
    operation: str
    tenant: str | None = None
    predicates: tuple[Predicate, ...] = ()
    timeout_s: float = 0
    effects_only: bool = False
    """Whether to leave out the calls that changed nothing, and those that replayed another."""

    def __str__(self) -> str:
        tenant = f" for tenant {self.tenant}" if self.tenant is not None else ""
        return f"{self.operation}{tenant}{' matching the predicate' if self.predicates else ''}"

    @property
    def evicted(self) -> int:
        """At most this many matching calls have left the journal."""
        return self.journal.evicted_of(self.operation, self.tenant)

    def wait_for(self, least: int, most: float) -> Matches:
        """Wait until it is clear whether the number of matches is in this range.

        The result has `undecided` calls only if they still leave that open when time is up.
        """
        __tracebackhide__ = True
        if self.timeout_s and _would_block_other_tasks():
            raise RuntimeError(
                "within() would block the tasks that it waits for; "
                "write `await asyncio.to_thread(calls.within(seconds).was_called, n)`"
            )
        deadline = time.monotonic() + self.timeout_s
        while True:
            found, undecided = self._match()
            overdue_s = time.monotonic() - deadline
            is_in_range = least <= len(found) <= most - len(undecided)
            # A check that no call is needed for can only pass by watching for the whole time.
            is_clear_early = len(found) > most or (is_in_range and least > 0)
            if is_clear_early or (overdue_s >= 0 and (is_in_range or not undecided)):
                return Matches(found, [])
            if overdue_s >= SETTLE_TIMEOUT_S:
                return Matches(found, undecided)
            time.sleep(_POLL_S)

    @property
    def longest_wait_s(self) -> float:
        return self.timeout_s + SETTLE_TIMEOUT_S

    def without_repeats(self, calls: list[Record], outcome: RepeatOutcome) -> list[Record]:
        """Leave out the calls that repeat another of `calls` with this outcome."""
        if len(calls) < 2:
            return calls
        # Every effect counts here, since a DELETE between two PUTs makes the second a change.
        repeats = repeats_among(each.call() for each in self.journal.records() if each.effects)
        selected = {call.seq for call in calls}
        left_out = {
            seq
            for seq, repeat in repeats.items()
            if repeat.outcome is outcome and repeat.first in selected
        }
        return [call for call in calls if call.seq not in left_out]

    def _match(self) -> Matches:
        calls = self.journal.records(self.operation, self.tenant)
        if not (self.predicates or self.effects_only):
            return Matches(calls, [])
        found, undecided = [], []
        for call in calls:
            try:
                if self._accepts(call.call()):
                    found.append(call)
            except _OutcomeUnknownError:
                undecided.append(call)
        if self.effects_only:
            found = self.without_repeats(found, RepeatOutcome.REPLAYED)
        return Matches(found, undecided)

    def _accepts(self, entry: Call) -> bool:
        guarded: Any = _InFlightEntry(entry) if entry.duration_ms is None else entry
        if not all(predicate(guarded) for predicate in self.predicates):
            return False
        return not self.effects_only or guarded.effect is not None


class _OutcomeUnknownError(Exception):
    pass


class _InFlightEntry:
    """Raises when a predicate reads a field that the call may still fill in."""

    def __init__(self, entry: Call) -> None:
        self._entry = entry

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._entry, name)
        if name in ("output", "error", "delivered", "effect", "effects") and not value:
            raise _OutcomeUnknownError
        return value


def _would_block_other_tasks() -> bool:
    try:
        return len(asyncio.all_tasks()) > 1
    except RuntimeError:  # no loop is running
        return False
