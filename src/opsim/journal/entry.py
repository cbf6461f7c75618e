"""A call as the journal keeps it, and the entry that readers get of it."""

import functools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import attrs

from opsim.journal.effects import Effect, Kind, Operation
from opsim.journal.fields import Fields, flatten
from opsim.journal.inference import split_request
from opsim.masking import USUAL, Masking, name_of_result
from opsim_contracts.wire import format_instant

Source = Callable[[], Any]
"""Makes a fresh copy of a recorded value. Recording stays cheap: the reader pays for decoding."""


@attrs.frozen(kw_only=True, repr=False)
class Entry:
    """One call at the moment of reading. It holds real values; printing it masks them."""

    seq: int
    at: datetime
    double: str
    operation: str
    declared: Operation | None
    """What the double says of the operation. None for a Python call."""
    tenant: str | None
    input: Any
    output: Any
    """What the caller got, or None if it got nothing."""
    error: str | None
    """The exception that a Python call raised, or that crashed a served double."""
    simulated: bool
    rule: str | None
    """The id of the rule that fired."""
    fault: str | None
    phase: str | None
    duration_ms: float | None
    """None while the call is in flight."""
    effect: Effect | None
    """What really changed, whether or not the caller heard of it."""
    delivered: bool
    """Whether the real reply went out whole."""
    key_reused: bool = False
    """Whether it was refused because its idempotency key belongs to another request."""
    fate: str | None = None
    """What a fault did to the request or the reply, in a word: `dropped`."""
    symptom: str | None = None
    """What the caller noticed of the fault: `connection closed`."""
    worker: int | None = None
    """In the explorer, which of several workers made it."""
    life: int | None = None
    """In the explorer, which run of a client that was restarted made it."""
    masking: Masking = USUAL
    """What hides the secrets in any part of it that is shown."""

    @property
    def kind(self) -> Kind:
        """A call that was meant as a read, and had an effect, is an action all the same."""
        kind = self.declared.kind if self.declared else Kind.READ
        return Kind.ACTION if kind is Kind.READ and self.effect is not None else kind

    @functools.cached_property
    def meaning_and_keys(self) -> tuple[Fields, Fields]:
        """What the call asks for, and the fields that are an idempotency key or look like one."""
        if self.declared is None:
            return flatten(self.input), {}
        return split_request(self.declared, self.input)

    def masked_output(self) -> Any:
        name = name_of_result(self.operation, self.input, self.output)
        return self.masking.mask(self.output, name)

    def to_json(self) -> dict[str, Any]:
        mask = self.masking.mask
        input = mask(self.input)  # first, since the name and the reply may quote its secrets
        return {
            "seq": self.seq,
            "at": format_instant(self.at),
            "double": self.double,
            "operation": mask(self.operation),
            "tenant": self.tenant,
            "input": input,
            "output": self.masked_output(),
            "error": mask(self.error),
            "simulated": self.simulated,
            "rule": self.rule,
            "fault": self.fault,
            "phase": self.phase,
            "durationMs": self.duration_ms,
            "effect": mask(self.effect),
            "delivered": self.delivered,
            **({"worker": self.worker} if self.worker else {}),
            **({"life": self.life} if self.life else {}),
        }

    def __repr__(self) -> str:
        return f"Entry({self.to_json()})"


def call_numbers(entries: Iterable[Entry]) -> dict[int, int]:
    """Each call's number among the calls to its operation, by `seq`: the 3 of `rail.submit#3`."""
    counts, numbers = Counter[str](), {}
    for entry in entries:
        # Count aliases too, as fault rules do: a call to `pay` is also one to `POST /graphql`.
        counts.update([entry.operation, *(entry.declared.aliases if entry.declared else ())])
        numbers[entry.seq] = counts[entry.operation]
    return numbers


@attrs.define(eq=False, repr=False, weakref_slot=False)
class Call:
    """The record that a double fills in between `Journal.begin` and `Journal.finish`."""

    seq: int
    at: datetime
    operation: str
    tenant: str | None
    input: Source
    simulated: bool
    size_bytes: int
    started_s: float = attrs.field(factory=time.perf_counter)
    declared: Operation | None = None
    output: Source | None = None
    error: str | None = None
    rule: str | None = None
    fault: str | None = None
    phase: str | None = None
    duration_ms: float | None = None
    effect: Callable[[], Effect] | None = None
    effect_s: float = 0
    """When it took effect, which for a `late` call is long after `started_s`."""
    key_reused: bool = False
    fate: str | None = None
    symptom: str | None = None
    delivered: bool = False
    kept: bool = True
    """False once the journal has evicted or cleared it."""
    verified: bool = False
    """Whether a check of the verifier has matched it."""
    masking: Masking = USUAL

    @property
    def names(self) -> tuple[str, ...]:
        """The name of its operation, and the aliases."""
        return (self.operation, *self.declared.aliases) if self.declared else (self.operation,)

    def take_effect(self, effect: Callable[[], Effect]) -> None:
        self.effect, self.effect_s = effect, time.perf_counter()

    def entry(self) -> Entry:
        # Read first because it is written last: a finished entry is never half filled in.
        duration_ms, effect = self.duration_ms, self.effect
        return Entry(
            seq=self.seq,
            at=self.at,
            double=self.declared.double if self.declared else self.operation.partition(".")[0],
            operation=self.operation,
            declared=self.declared,
            tenant=self.tenant,
            input=self.input(),
            output=self.output() if self.output else None,
            error=self.error,
            simulated=self.simulated,
            rule=self.rule,
            fault=self.fault,
            phase=self.phase,
            duration_ms=duration_ms,
            effect=effect() if effect else None,
            delivered=self.delivered,
            key_reused=self.key_reused,
            fate=self.fate,
            symptom=self.symptom,
            masking=self.masking,
        )
