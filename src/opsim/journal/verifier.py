"""Checks on a journal that pass only on evidence, and show it when they fail."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NoReturn, Self

import attrs

from opsim.journal.journal import Journal, Record
from opsim.journal.misses import nearest_misses
from opsim.journal.selection import Predicate, Selection
from opsim.judge import RepeatOutcome
from opsim.model import counted, timeline
from opsim_contracts import TenantId

MethodName = str | Callable[..., object]
"""A name such as "Pricing.quote", or the method of a double."""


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


@attrs.frozen
class Calls:
    """Some calls to one operation. Narrow them, then end with a check."""

    _selection: Selection

    def for_tenant(self, tenant: object) -> Self:
        return self._with(tenant=str(tenant))

    def matching(self, predicate: Predicate) -> Self:
        """Keep the calls whose whole `Call` the predicate accepts."""
        if inspect.iscoroutinefunction(predicate):
            raise TypeError("an async predicate would accept every call; use a plain function")
        return self._with(predicates=(*self._selection.predicates, predicate))

    def within(self, timeout_s: float) -> Self:
        """Let the check wait this long for calls that are made in the background.

        `was_never_called` and `at_most` can only pass by watching for the whole time.
        The wait blocks. In async code: `await asyncio.to_thread(calls.within(1).was_called)`.
        """
        return self._with(timeout_s=timeout_s)

    def was_called(self, times: int | None = None) -> None:
        """Check for exactly `times` calls, or for at least one."""
        __tracebackhide__ = True
        least, most = (1, math.inf) if times is None else (times, times)
        _check_count(self._selection, least, most)

    def was_never_called(self) -> None:
        __tracebackhide__ = True
        _check_count(self._selection, 0, 0)

    def at_least(self, times: int) -> None:
        __tracebackhide__ = True
        _check_count(self._selection, times, math.inf)

    def at_most(self, times: int) -> None:
        __tracebackhide__ = True
        _check_count(self._selection, 0, times)

    def took_effect(self, times: int) -> None:
        """Check that exactly `times` calls really changed something, whatever the caller saw.

        A call that only replays an earlier one, as the explorer would see it, is not counted.
        """
        __tracebackhide__ = True
        _check_count(attrs.evolve(self._selection, effects_only=True), times, times)

    def all_simulated(self) -> None:
        __tracebackhide__ = True
        _check_simulated(self._selection, simulated=True)

    def none_simulated(self) -> None:
        __tracebackhide__ = True
        _check_simulated(self._selection, simulated=False)

    def __bool__(self) -> bool:
        raise TypeError("this only selects calls: end it with a check, such as .was_called()")

    def __str__(self) -> str:
        return str(self._selection)

    def _with(self, **changes: Any) -> Self:
        return attrs.evolve(self, selection=attrs.evolve(self._selection, **changes))


class Verifier:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def method(self, name: MethodName) -> Calls:
        """The calls to an operation, a glob of them or a double's method. A typo is an error."""
        __tracebackhide__ = True
        name = operation_name(name)
        self._journal.operations.check(name)
        return Calls(Selection(self._journal, name))

    def in_order(self, *steps: MethodName | Calls) -> None:
        """Check for one call per step, arriving in this order. Others may come between."""
        __tracebackhide__ = True
        if not steps:
            raise ValueError("in_order needs at least one step")
        selections = [(s if isinstance(s, Calls) else self.method(s))._selection for s in steps]
        chain: list[Record] = []
        for selection in selections:
            after = chain[-1].seq if chain else 0
            if found := _wait_for(_later_than(after, selection), 1, math.inf):
                chain.append(found[0])
                continue
            order = ", then ".join(map(str, selections))
            if evicted := sum(each.evicted for each in selections):
                _fail_as_evicted(evicted, f"whether there was {order}")
            where = f" after #{after}" if chain else ""
            _fail(
                f"Expected {order}, but found no call to {selection}{where}",
                _listing(self._journal, self._journal.records()),
            )
        _mark_verified(chain)

    def no_unverified_calls(self) -> None:
        """Check that every call was counted by a check that passed."""
        __tracebackhide__ = True
        if left := [call for call in self._journal.records() if not call.verified]:
            _fail(f"Expected no unverified calls, found {len(left)}", _listing(self._journal, left))
        if evicted := self._journal.evicted:
            _fail_as_evicted(evicted, "whether every call was verified")


def _later_than(seq: int, selection: Selection) -> Selection:
    predicates = (*selection.predicates, lambda entry: entry.seq > seq)
    return attrs.evolve(selection, predicates=predicates)


def _wait_for(selection: Selection, least: int, most: float) -> list[Record]:
    __tracebackhide__ = True
    found, undecided = selection.wait_for(least, most)
    if undecided:
        _fail(
            f"Cannot tell how calls to {selection} ended: still in flight after "
            f"{selection.longest_wait_s:g} s. Wait longer with .within(seconds)",
            _listing(selection.journal, undecided),
        )
    return found


def _check_count(selection: Selection, least: int, most: float) -> None:
    __tracebackhide__ = True
    if least < 0 or most < 0:
        raise ValueError(f"a number of calls cannot be negative: {min(least, most)}")
    found = _wait_for(selection, least, most)
    evicted = selection.evicted
    noun, preposition = ("effect", "of") if selection.effects_only else ("call", "to")
    bound = "" if least == most else "at least " if most == math.inf else "at most "
    wanted = (
        f"{bound}{counted(least if most == math.inf else most, noun)} {preposition} {selection}"
    )
    headline = f"Expected {wanted}, found {len(found)}"
    if selection.effects_only:
        certain = selection.without_repeats(found, RepeatOutcome.UNKNOWN)
        if len(certain) < len(found) and len(certain) <= most and len(found) >= least:
            _fail(
                f"Cannot tell whether there were {wanted}: a call was repeated, and nothing says "
                "whether the API acted again. If it had a key, say where the API honours one, as "
                "in box.standin(..., key='headers.idempotency-key'), or key='none'. If a repeat "
                "is harmless, say so with kind='GLOB=set'",
                _selected_listing(selection, found),
            )
    if len(found) > most:
        _fail(headline, _selected_listing(selection, found))
    if len(found) + evicted < least:
        _fail(headline, _selected_listing(selection, found), _misses(selection, found))
    if len(found) < least or len(found) + evicted > most:
        _fail_as_evicted(evicted, f"whether there were {wanted}")
    if not found:
        _require_possible_tenant(selection)
    _mark_verified(found)


def _require_possible_tenant(selection: Selection) -> None:
    """A tenant that no request could have had would let a check for no calls always pass."""
    if selection.tenant is None:
        return
    calls = selection.journal.records(selection.operation)
    if calls and calls[0].declared and calls[-1].declared:
        TenantId(selection.tenant)  # raises unless a header could carry it
        if all(call.tenant is None for call in calls):
            raise ValueError(f"no call to {selection.operation} has a tenant; drop for_tenant()")


def _check_simulated(selection: Selection, *, simulated: bool) -> None:
    __tracebackhide__ = True
    found = _wait_for(selection, 1, math.inf)
    wanted = f"{'every' if simulated else 'no'} call to {selection} to be simulated"
    if wrong := [call for call in found if call.simulated != simulated]:
        headline = f"Expected {wanted}, found {len(wrong)} otherwise"
        _fail(headline, _selected_listing(selection, wrong))
    if evicted := selection.evicted:
        _fail_as_evicted(evicted, f"whether calls to {selection} were simulated")
    if not found:
        _fail(f"Expected {wanted}, but there was no such call", _misses(selection, found))
    _mark_verified(found)


def _mark_verified(calls: list[Record]) -> None:
    for call in calls:
        call.verified = True


def _fail(headline: str, *evidence: str) -> NoReturn:
    __tracebackhide__ = True
    shown = [text for text in evidence if text]
    raise AssertionError("\n".join([f"{headline}:", *shown]) if shown else f"{headline}.")


def _fail_as_evicted(evicted: int, question: str) -> NoReturn:
    __tracebackhide__ = True
    _fail(
        f"Cannot tell {question}: the journal evicted {counted(evicted, 'call')} that could "
        "change the answer. Use a larger journal, or clear it before the part under test"
    )


def _listing(journal: Journal, calls: list[Record], *, named: bool = True) -> str:
    _learn_secrets(journal)
    return timeline([call.call() for call in calls], named=named)


def _selected_listing(selection: Selection, calls: list[Record]) -> str:
    return _listing(selection.journal, calls, named="*" in selection.operation)


def _misses(selection: Selection, found: list[Record]) -> str:
    _learn_secrets(selection.journal)
    return nearest_misses(selection, found)


def _learn_secrets(journal: Journal) -> None:
    """Mask every real reply, so that a token from one is hidden too where a later call sends it."""
    for call in journal.records():
        if not call.simulated:
            call.call().masked_output()
