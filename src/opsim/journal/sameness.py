"""Whether two effects are the same thing. The explorer, the console and the verifier ask here."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, Self

import attrs

from opsim.journal.effects import Kind
from opsim.journal.entry import Entry
from opsim.journal.evidence import Evidence, RepeatOutcome, repeat_outcome
from opsim.journal.fields import Fields, flatten


class Repeat(NamedTuple):
    first: int
    """The `seq` of the earlier call."""
    outcome: RepeatOutcome


@attrs.frozen(kw_only=True)
class Fingerprint:
    """All that sameness needs of a call with an effect, without keeping its bodies alive."""

    seq: int
    intent: Hashable
    target: Hashable | None
    """What a `set` sets. None for an action."""
    evidence: Evidence | None

    @classmethod
    def of(cls, entry: Entry, intent: Fields | None = None) -> Self:
        """The explorer gives an `intent` from which it has taken what differs in every run."""
        effect = entry.effect
        assert effect is not None
        fields = flatten(effect.intent) if intent is None else intent
        is_set = entry.kind is Kind.SET and effect.resource is not None
        return cls(
            seq=entry.seq,
            intent=(entry.double, entry.operation, hash(frozenset(fields.items()))),
            target=(entry.double, entry.tenant, effect.resource) if is_set else None,
            evidence=effect.evidence,
        )


def find_repeats(effects: Iterable[Fingerprint]) -> dict[int, Repeat]:
    """For each effect that is the same thing as an earlier one, by `seq`: what it did."""
    repeats: dict[int, Repeat] = {}
    latest: dict[Hashable, Fingerprint] = {}
    firsts: dict[Hashable, Fingerprint] = {}
    for effect in effects:
        if effect.target is not None:
            before, latest[effect.target] = latest.get(effect.target), effect
            if before and before.intent == effect.intent:
                repeats[effect.seq] = Repeat(before.seq, RepeatOutcome.REPLAYED)
                continue
            # A state that is reached again by way of another is a new change, and no repeat.
            if firsts.setdefault((effect.intent, effect.target), effect) is not effect:
                continue
        # Only an effect with the same ids or the same key can be what this one replays.
        evidence = effect.evidence or Evidence()
        ids = frozenset(evidence.reply.result_ids.items()) or None
        marks = ids, evidence.reply.echoed_id, evidence.key, None
        earlier = [firsts.setdefault((effect.intent, mark), effect) for mark in marks]
        found = [
            Repeat(other.seq, repeat_outcome(other.evidence, effect.evidence))
            for other in reversed(earlier)
            if other is not effect
        ]
        if found:
            repeats[effect.seq] = min(found, key=lambda repeat: repeat.outcome.value)
    return repeats
