"""Checks on a journal that pass only on evidence, and show it when they fail."""

import asyncio
import inspect
import math
import time
from collections.abc import Callable
from typing import Any, NoReturn, Self

import attrs

from opsim.journal.entry import Call, Entry
from opsim.journal.evidence import RepeatOutcome
from opsim.journal.http import HttpInput
from opsim.journal.journal import Journal
from opsim.journal.misses import nearest_misses
from opsim.journal.sameness import Fingerprint, find_repeats
from opsim.journal.timeline import counted, timeline
from opsim_contracts import TenantId

Predicate = Callable[[Entry], object]
MethodName = str | Callable[..., object]
"""A name such as "Pricing.quote", or the method of a double."""

SETTLE_TIMEOUT_S = 5.0
_POLL_S = 0.005


class _OutcomeUnknownError(Exception):
    pass


class _InFlight:
    """Stands for an entry whose outcome is still open, so that no check can rely on it."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._entry, name)
        if name in ("output", "error", "delivered", "effect") and not value:
            raise _OutcomeUnknownError
        return value


def operation_name(method: MethodName) -> str:
    """A name or a glob as it is, or the name of a double's method."""
    name = method if isinstance(method, str) else getattr(method, "opsim_operation", None)
    if not isinstance(name, str):
        example = getattr(method, "__qualname__", "Pricing.quote")
        raise TypeError(
            f"a method is named by a string, such as {example!r}, "
            f"or taken from a double, and {method!r} is neither"
        )
    return name


def _fail(headline: str, *evidence: str) -> NoReturn:
    __tracebackhide__ = True
    shown = [text for text in evidence if text]
    raise AssertionError("\n".join([f"{headline}:", *shown]) if shown else f"{headline}.")


def _refuse(evicted: int, question: str) -> NoReturn:
    __tracebackhide__ = True
    _fail(
        f"Cannot tell {question}: the journal evicted {counted(evicted, 'call')} that could "
        "change the answer. Use a larger journal, or clear it before the part under test"
    )


def _other_tasks_need_this_thread() -> bool:
    try:
        return len(asyncio.all_tasks()) > 1
    except RuntimeError:  # no loop is running
        return False


def _entries(calls: list[Call]) -> list[Entry]:
    return [call.entry() for call in calls]


def _mark_verified(calls: list[Call]) -> None:
    for call in calls:
        call.verified = True


@attrs.frozen
class Calls:
    """Some calls to one operation. Narrow them, then end with a check."""

    _journal: Journal = attrs.field(repr=False)
    _operation: str
    _tenant: str | None = None
    _predicates: tuple[Predicate, ...] = ()
    _timeout_s: float = 0

    def for_tenant(self, tenant: object) -> Self:
        return attrs.evolve(self, tenant=str(tenant))

    def matching(self, predicate: Predicate) -> Self:
        """Keep the calls whose whole `Entry` the predicate accepts."""
        if inspect.iscoroutinefunction(predicate):
            raise TypeError("an async predicate would accept every call; use a plain function")
        return attrs.evolve(self, predicates=(*self._predicates, predicate))

    def within(self, timeout_s: float) -> Self:
        """Let the check wait this long for calls that are made in the background.

        A check for none, or for at most some, can only pass by watching for the whole time.
        The wait blocks. In async code: `await asyncio.to_thread(calls.within(1).was_called)`.
        """
        return attrs.evolve(self, timeout_s=timeout_s)

    def was_called(self, times: int | None = None) -> None:
        """Check for exactly `times` calls, or for at least one."""
        __tracebackhide__ = True
        self._expect(*((1, math.inf) if times is None else (times, times)))

    def was_never_called(self) -> None:
        __tracebackhide__ = True
        self._expect(0, 0)

    def at_least(self, times: int) -> None:
        __tracebackhide__ = True
        self._expect(times, math.inf)

    def at_most(self, times: int) -> None:
        __tracebackhide__ = True
        self._expect(0, times)

    def took_effect(self, times: int) -> None:
        """Check that exactly `times` calls really changed something, whatever the caller saw.

        A call that only replays an earlier one, as the explorer would see it, is not counted.
        """
        __tracebackhide__ = True
        self._expect(times, times, effects=True)

    def all_simulated(self) -> None:
        __tracebackhide__ = True
        self._expect_simulated(True)

    def none_simulated(self) -> None:
        __tracebackhide__ = True
        self._expect_simulated(False)

    def __bool__(self) -> bool:
        raise TypeError("this only selects calls: end it with a check, such as .was_called()")

    def __str__(self) -> str:
        tenant = f" for tenant {self._tenant}" if self._tenant is not None else ""
        return f"{self._operation}{tenant}{' matching the predicate' if self._predicates else ''}"

    def _select(self, *, effects: bool = False) -> tuple[list[Call], list[Call]]:
        """The calls that count, and those that may yet count once they end."""
        calls = self._journal.calls(self._operation, self._tenant)
        if not (self._predicates or effects):
            return calls, []
        found, open_calls = [], []
        for call in calls:
            entry: Any = call.entry()
            if entry.duration_ms is None:
                entry = _InFlight(entry)
            try:
                if all(accepts(entry) for accepts in self._predicates) and (
                    not effects or entry.effect is not None
                ):
                    found.append(call)
            except _OutcomeUnknownError:
                open_calls.append(call)
        return (self._without(RepeatOutcome.REPLAYED, found) if effects else found), open_calls

    def _without(self, outcome: RepeatOutcome, calls: list[Call]) -> list[Call]:
        """Leave out the calls that repeat another of them, with this outcome."""
        if len(calls) < 2:
            return calls
        # All effects, since a DELETE between two PUTs makes the second a change.
        effects = (Fingerprint.of(call.entry()) for call in self._journal.calls() if call.effect)
        repeats, chosen = find_repeats(effects), {call.seq for call in calls}
        left_out = {seq for seq, r in repeats.items() if r.outcome is outcome and r.first in chosen}
        return [call for call in calls if call.seq not in left_out]

    def _watch(self, low: int, high: float, *, effects: bool = False) -> list[Call]:
        """Select calls until waiting longer cannot change whether their number is in range."""
        __tracebackhide__ = True
        if self._timeout_s and _other_tasks_need_this_thread():
            raise RuntimeError(
                "within() would block the tasks that it waits for; "
                "write `await asyncio.to_thread(calls.within(seconds).was_called, n)`"
            )
        deadline = time.monotonic() + self._timeout_s
        while True:
            found, open_calls = self._select(effects=effects)
            overdue_s = time.monotonic() - deadline
            if len(found) > high or (len(found) >= low > 0 and len(found + open_calls) <= high):
                return found
            if overdue_s >= 0 and (not open_calls or low <= len(found) <= high - len(open_calls)):
                return found
            if overdue_s >= SETTLE_TIMEOUT_S:
                _fail(
                    f"Cannot tell how calls to {self} ended: still in flight after "
                    f"{self._timeout_s + SETTLE_TIMEOUT_S:g} s. Wait longer with .within(seconds)",
                    timeline(_entries(open_calls)),
                )
            time.sleep(_POLL_S)

    def _expect(self, low: int, high: float, *, effects: bool = False) -> None:
        __tracebackhide__ = True
        if low < 0 or high < 0:
            raise ValueError(f"a number of calls cannot be negative: {min(low, high)}")
        found = self._watch(low, high, effects=effects)
        bound = "" if low == high else "at least " if high == math.inf else "at most "
        count = counted(low if high == math.inf else high, "effect" if effects else "call")
        wanted = f"{bound}{count} {'of' if effects else 'to'} {self}"
        headline = f"Expected {wanted}, found {len(found)}"
        evicted = self._journal.evicted_of(self._operation, self._tenant)
        certain = self._without(RepeatOutcome.UNKNOWN, found) if effects else found
        if len(certain) < len(found) and len(certain) <= high and len(found) >= low:
            _fail(
                f"Cannot tell whether there were {wanted}: a call was repeated, and nothing says "
                "whether the API acted again. If it had a key, say where the API honours one, as "
                "in box.standin(..., key='headers.idempotency-key'), or key='none'",
                self._show(found),
            )
        if len(found) > high:
            _fail(headline, self._show(found))
        if len(found) + evicted < low:
            _fail(headline, self._show(found), self._misses(found))
        if len(found) < low or len(found) + evicted > high:
            _refuse(evicted, f"whether there were {wanted}")
        if not found and self._tenant is not None:
            self._check_tenant(self._tenant)
        _mark_verified(found)

    def _check_tenant(self, tenant: str) -> None:
        """A tenant that the requests could not have had would hide them all."""
        calls = self._journal.calls(self._operation)
        if calls and all(isinstance(call.input(), HttpInput) for call in (calls[0], calls[-1])):
            TenantId(tenant)
            if all(call.tenant is None for call in calls):
                raise ValueError(f"no call to {self._operation} has a tenant; drop for_tenant()")

    def _expect_simulated(self, simulated: bool) -> None:
        __tracebackhide__ = True
        found = self._watch(1, math.inf)
        wanted = f"{'every' if simulated else 'no'} call to {self} to be simulated"
        if wrong := [call for call in found if call.simulated != simulated]:
            _fail(f"Expected {wanted}, found {len(wrong)} otherwise", self._show(wrong))
        if evicted := self._journal.evicted_of(self._operation, self._tenant):
            _refuse(evicted, f"whether calls to {self} were simulated")
        if not found:
            _fail(f"Expected {wanted}, but there was no such call", self._misses(found))
        _mark_verified(found)

    def _show(self, calls: list[Call]) -> str:
        for entry in self._journal.entries():  # these calls may hold a token that another got
            if not entry.simulated:
                entry.masked_output()
        return timeline(_entries(calls), named="*" in self._operation)

    def _misses(self, found: list[Call]) -> str:
        return nearest_misses(self._journal, self._operation, self._tenant, self._predicates, found)


class Verifier:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def method(self, name: MethodName) -> Calls:
        """The calls to an operation, a glob of them or a double's method. A slip is an error."""
        __tracebackhide__ = True
        name = operation_name(name)
        self._journal.operations.check(name)
        return Calls(self._journal, name)

    def in_order(self, *steps: MethodName | Calls) -> None:
        """Check for one call per step, arriving in this order. Others may come between."""
        __tracebackhide__ = True
        if not steps:
            raise ValueError("in_order needs at least one step")
        selections = [step if isinstance(step, Calls) else self.method(step) for step in steps]
        chain: list[Call] = []
        for step in selections:
            after = chain[-1].seq if chain else 0
            later = step.matching(lambda entry, after=after: entry.seq > after)  # type: ignore[misc]
            if found := later._watch(1, math.inf):
                chain.append(found[0])
                continue
            order = ", then ".join(map(str, selections))
            if evicted := sum(
                self._journal.evicted_of(s._operation, s._tenant) for s in selections
            ):
                _refuse(evicted, f"whether there was {order}")
            where = f" after #{after}" if chain else ""
            _fail(
                f"Expected {order}, but found no call to {step}{where}",
                timeline(self._journal.entries()),
            )
        _mark_verified(chain)

    def no_unverified_calls(self) -> None:
        """Check that every call was counted by a check that passed."""
        __tracebackhide__ = True
        if left := [call for call in self._journal.calls() if not call.verified]:
            _fail(f"Expected no unverified calls, found {len(left)}", timeline(_entries(left)))
        if evicted := self._journal.evicted:
            _refuse(evicted, "whether every call was verified")
