"""The rules in force, and the decision whether one fires on a call."""

import asyncio
import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import attrs

from opsim.faults.faulted_request import Backlog
from opsim.faults.gates import Gate
from opsim.faults.kinds import Hold, Phase
from opsim.faults.rules import Rule
from opsim.journal import Call
from opsim.journal.operations import Operations, matches_any
from opsim_contracts import InvalidInputError
from opsim_contracts.constraints import quote

_MAX_CACHED_MATCHES = 50_000


class Injection(NamedTuple):
    """A rule that has fired on one call."""

    rule: Rule
    delay_s: float
    rule_id: str

    @property
    def is_after(self) -> bool:
        return self.rule.when.phase is Phase.AFTER

    def mark(self, call: Call) -> None:
        """Record the fault in the call's journal entry."""
        when, fault = self.rule.when, self.rule.fault
        call.fate, call.symptom = fault.fate, fault.symptom
        call.rule, call.phase, call.fault = self.rule_id, when.phase.value, when.fault

    def apply(self) -> None:
        """Apply the rule's delay and fault to a Python double's call."""
        __tracebackhide__ = True
        if self.delay_s:
            time.sleep(self.delay_s)
        self.rule.fault.interrupt()

    async def apply_async(self) -> None:
        __tracebackhide__ = True
        if self.delay_s:
            await asyncio.sleep(self.delay_s)
        await self.rule.fault.interrupt_async()


@attrs.define(eq=False)
class ActiveRule:
    """An installed rule, with its counters."""

    id: str
    rule: Rule
    mode: str | None = None
    matched: int = 0
    fired: int = 0
    _added_s: float = attrs.field(factory=time.monotonic, init=False, repr=False)
    _calls_so_far: Counter[tuple[str, str | None]] = attrs.field(
        factory=Counter, init=False, repr=False
    )

    @property
    def tenant(self) -> str | None:
        return self.rule.when.tenant.value if self.rule.when.tenant else None

    @property
    def gate(self) -> Gate | None:
        return self.rule.fault.gate if isinstance(self.rule.fault, Hold) else None

    @property
    def spent(self) -> bool:
        """Whether it can never fire again."""
        if self.gate and self.gate.is_open:
            return True
        when = self.rule.when
        age_ms = (time.monotonic() - self._added_s) * 1000
        return self.fired == when.times or age_ms >= (when.ttl_ms or math.inf)

    def count(self, operation: str, tenant: str | None) -> None:
        self.matched += 1
        self._calls_so_far[operation, tenant] += 1

    def fire(self, operation: str, tenant: str | None) -> float | None:
        """Decide on the call that was counted last. If the rule fires, return its delay."""
        when, call = self.rule.when, (operation, tenant, self._calls_so_far[operation, tenant])
        if self.matched <= when.skip or self.spent or when.chance("rate", *call) >= when.rate:
            return None
        self.fired += 1
        return (when.latency_ms + when.jitter_ms * when.chance("jitter", *call)) / 1000

    def to_json(self) -> dict[str, Any]:
        state = {"fired": self.fired, "matched": self.matched, "spent": self.spent}
        mode = {"mode": self.mode} if self.mode else {}
        held = {"held": self.gate.held} if self.gate else {}
        return {"id": self.id, **self.rule.to_json(), **mode, **state, **held}


class Faults:
    """The installed rules. One thread may change them while another serves calls."""

    def __init__(self, operations: Operations) -> None:
        self.backlog = Backlog()
        self.before_python_call: Callable[[], None] | None = None
        """Called at the start of every Python call, before it is journalled. It may raise."""
        self._operations = operations
        self._python_operations: frozenset[str] = frozenset()
        self._http_operations: frozenset[str] = frozenset()
        self._gates: list[Gate] = []
        self._closed = False
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._rules: dict[str, ActiveRule] = {}
        self._must_fire: list[ActiveRule] = []
        # With this cache, a rule costs nothing on the calls that it does not match.
        self._match_cache: dict[tuple[bool, str | None, tuple[str, ...]], list[ActiveRule]] = {}

    def add(self, fault: str, *, optional: bool = False, **fields: Any) -> ActiveRule:
        """Add a rule with the admin API's fields, in its spelling or in snake_case.

        A test fails if a rule never fired, unless it is `optional`.
        """
        active = self.install(Rule.parse({"fault": fault, **fields}))
        if not optional:
            self._must_fire.append(active)
        return active

    def hold(self, on: str, *, optional: bool = False, **fields: Any) -> Gate:
        """Stop the next call to `on`, or the next `times`, until the gate is released."""
        gate = self.add("hold", on=on, optional=optional, **fields).gate
        assert gate is not None
        self._gates.append(gate)
        return gate

    def declare(self, *, methods: Iterable[str] = (), served: Iterable[str] = ()) -> None:
        """Name the Python methods and the HTTP operations. Raises if a rule cannot apply."""
        self._python_operations, self._http_operations = (
            self._python_operations.union(methods),
            self._http_operations.union(served),
        )
        for active in self:
            self._check_applicable(active.rule)

    def _check_applicable(self, rule: Rule) -> None:
        on, fault = rule.when.on, rule.fault
        if fault.needs_socket and on != "*" and self._matches_only(on, self._python_operations):
            problem = f"{rule.when.fault} needs a socket, and {quote(on)} names only Python methods"
            raise InvalidInputError([("fault", f"{problem}; use error, latency or hold")])
        if fault.needs_python and (on == "*" or self._matches_only(on, self._http_operations)):
            problem = f"is for Python doubles, and {quote(on)} names only requests"
            raise InvalidInputError([("exception", f"{problem}; name a method, or give a status")])

    def _matches_only(self, pattern: str, names: frozenset[str]) -> bool:
        return matches_any(pattern, names) and not matches_any(pattern, {*self._operations} - names)

    def never_fired(self) -> list[ActiveRule]:
        """The rules from `add` that should have fired and did not, removed ones included."""
        return [active for active in self._must_fire if not active.fired]

    def install(self, rule: Rule, *, mode: str | None = None) -> ActiveRule:
        self._operations.check(rule.when.on, before_calls=True)
        self._check_applicable(rule)
        with self._lock:
            active = ActiveRule(f"rule-{next(self._ids)}", rule, mode)
            if active.gate:
                active.gate.name = f"the gate {rule.when.phase} {rule.when.on}"
            self._rules[active.id] = active
            self._match_cache.clear()
        return active

    def remove(self, rule: ActiveRule | str) -> None:
        """Remove a rule, or the rule with this id."""
        rule_id = rule if isinstance(rule, str) else rule.id
        if not self.remove_if(lambda active: active.id == rule_id):
            raise KeyError(rule_id)

    def clear(self, tenant: str | None = None) -> None:
        """Remove every rule, or those that name one tenant."""
        self.remove_if(lambda active: tenant in (None, active.tenant))

    def remove_if(self, condition: Callable[[ActiveRule], object]) -> list[ActiveRule]:
        with self._lock:
            removed = [active for active in self._rules.values() if condition(active)]
            for active in removed:
                del self._rules[active.id]
            self._match_cache.clear()
        _open_gates(removed)
        return removed

    def open_gates(self) -> None:
        _open_gates(self)

    def close(self) -> None:
        """Open the gates, and stop injecting into Python doubles. Raises if a gate was misused."""
        __tracebackhide__ = True
        self._closed = True
        self.open_gates()
        for gate in self._gates:
            gate.check()

    def __iter__(self) -> Iterator[ActiveRule]:
        with self._lock:
            return iter(list(self._rules.values()))

    @property
    def is_quiet(self) -> bool:
        return not self._rules and not self.backlog.held

    def pick(self, operation: str, tenant: str | None, *aliases: str) -> Injection | None:
        """The first rule that fires on this request."""
        return self._pick((operation, *aliases), tenant, is_method=False)

    def pick_for_method(self, name: str, tenant: str | None) -> Injection | None:
        if self._closed or not self._rules:
            return None
        return self._pick((name,), tenant, is_method=True)

    def _pick(
        self, names: tuple[str, ...], tenant: str | None, *, is_method: bool
    ) -> Injection | None:
        operation = names[0]
        with self._lock:
            matching = self._match_cache.get(call := (is_method, tenant, names))
            if matching is None:
                if len(self._match_cache) >= _MAX_CACHED_MATCHES:
                    self._match_cache.clear()
                matching = self._match(names, tenant)
                if is_method:
                    matching = [active for active in matching if _reaches_methods(active.rule)]
                self._match_cache[call] = matching
            # Every rule counts the call, whichever fires, so none shifts another's numbering.
            for active in matching:
                active.count(operation, tenant)
            for active in matching:
                if (delay_s := active.fire(operation, tenant)) is not None:
                    return Injection(active.rule, delay_s, active.id)
        return None

    def _match(self, names: tuple[str, ...], tenant: str | None) -> list[ActiveRule]:
        matching = [
            active
            for active in self._rules.values()
            if active.tenant in (None, tenant) and matches_any(active.rule.when.on, names)
        ]
        # A tenant's own mode replaces the global one, which could otherwise fire on every call.
        if any(active.mode and active.tenant for active in matching):
            return [active for active in matching if active.tenant or not active.mode]
        return matching


def _reaches_methods(rule: Rule) -> bool:
    # `*`, which every mode uses, means HTTP only: an outage must not break Python doubles too.
    return rule.when.on != "*" and not rule.fault.needs_socket


def _open_gates(rules: Iterable[ActiveRule]) -> None:
    for active in rules:
        if active.gate:
            active.gate.open()
