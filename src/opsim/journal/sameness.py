"""Which effects repeat an earlier one. The explorer, the console and the verifier share this."""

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
    """What is compared of a call with an effect. It does not keep the bodies in memory."""

    seq: int
    intent: Hashable
    target: Hashable | None
    """The resource that a `set` overwrites. None for an action."""
    evidence: Evidence | None

    @classmethod
    def of(cls, entry: Entry, intent: Fields | None = None) -> Self:
        """`intent` replaces the effect's own. The explorer passes one without nonces and times."""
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
    """The effects that have the intent of an earlier one, by `seq`."""
    repeats: dict[int, Repeat] = {}
    latest_by_target: dict[Hashable, Fingerprint] = {}
    states_reached: set[Hashable] = set()
    first_by_clue: dict[Hashable, Fingerprint] = {}
    for effect in effects:
        if effect.target is not None:
            previous = latest_by_target.get(effect.target)
            latest_by_target[effect.target] = effect
            if previous and previous.intent == effect.intent:
                repeats[effect.seq] = Repeat(previous.seq, RepeatOutcome.REPLAYED)
                continue
            # To set A, then B, then A again is a new change, and no repeat.
            if (effect.intent, effect.target) in states_reached:
                continue
            states_reached.add((effect.intent, effect.target))
        # To compare with every earlier effect would be quadratic. It can only replay one that
        # shares its key or an id, so those and the very first (the clue None) are enough.
        evidence = effect.evidence or Evidence()
        result_ids = frozenset(evidence.reply.result_ids.items()) or None
        clues = None, evidence.key, evidence.reply.echoed_id, result_ids
        earlier = [first_by_clue.setdefault((effect.intent, clue), effect) for clue in clues]
        found = [
            Repeat(other.seq, repeat_outcome(other.evidence, effect.evidence))
            for other in earlier
            if other is not effect
        ]
        if found:  # a replay of any one of them is no new effect
            repeats[effect.seq] = min(found, key=lambda repeat: repeat.outcome.value)
    return repeats
