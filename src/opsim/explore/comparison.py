"""A run's writes, compared with those of the clean runs."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import attrs

from opsim.explore.baseline import Baseline, Identity, Write
from opsim.explore.differences import Change, changes, expresses_doubt
from opsim.explore.history import History, is_unclear
from opsim.journal import Entry
from opsim.journal.evidence import RepeatOutcome
from opsim.journal.fields import Fields

Groups = dict[Identity, list[Write]]
"""Writes that do the same thing, by their identity."""

_SHORT_ID = 5


@attrs.frozen
class MissingWrite:
    """A write of the clean run that this run lacks."""

    intended: Write
    substitute: Write | None = None
    """The most similar write that this run made in its place, if any."""
    changes: dict[str, Change] = attrs.field(factory=dict)
    """How the substitute differs, by field."""

    @property
    def change(self) -> Change:
        """The most serious difference."""
        if self.substitute is None:
            return Change.MATERIAL
        return max(self.changes.values(), default=Change.COUNTER)


def group_by_identity(writes: Iterable[Write]) -> Groups:
    """Replays are left out, and so is a `set` that only returns to an earlier state."""
    groups: Groups = defaultdict(list)
    for write in writes:
        group = groups[write.identity]
        if write.repeat_outcome is not RepeatOutcome.REPLAYED and (write.repeat or not group):
            group.append(write)
    return {identity: group for identity, group in groups.items() if group}


@functools.lru_cache(maxsize=4)
def _clean_groups(baseline: Baseline) -> tuple[Groups, dict[Identity, int]]:
    """For each identity: its largest group in any clean run, and how many writes are required."""
    runs = [group_by_identity(writes) for writes in baseline.clean_writes]
    identities = dict.fromkeys(identity for run in runs for identity in run)
    groups = {identity: [run.get(identity, []) for run in runs] for identity in identities}
    largest = {identity: max(each, key=len) for identity, each in groups.items()}
    required = {identity: min(map(len, each)) for identity, each in groups.items()}
    # If every run wrote to an operation equally often, but with different content, no identity
    # is in all of them. The first run's writes are required then.
    for identity, group in largest.items():
        if group[0].entry.operation not in baseline.optional_writes:
            required[identity] = len(runs[0].get(identity, ()))
    return largest, required


class Comparison:
    def __init__(self, history: History, baseline: Baseline) -> None:
        self._history = history
        self.clean_groups, self._required = _clean_groups(baseline)
        self.writes = baseline.writes(history)
        self._created_ids = {
            write.effect.resource: f"<made by {write.entry.operation}>"
            for write in [*itertools.chain(*baseline.clean_writes), *self.writes]
            if write.effect.resource and not write.is_set
        }
        self.warnings = {w: call for w in self.writes if (call := self._call_warned_about(w))}
        """Writes whose text warns that an earlier call may have failed, each with that call."""
        self.groups = group_by_identity(w for w in self.writes if w not in self.warnings)
        self.expected = Counter({key: len(group) for key, group in self.clean_groups.items()})
        """How many writes of each identity are intended. An acceptable substitute counts too."""
        self.missing = self._find_missing()

    def changes(self, first: Write, second: Write, *, is_resend: bool) -> dict[str, Change]:
        """How the second write differs, ignoring the ids of resources that the runs created."""
        one, other = dict(first.identity[2]), dict(second.identity[2])
        # Fields that are equal once normalized get the first write's value in both.
        alike = {
            path: value for path, value in first.fields.items() if one[path] == other.get(path)
        }
        found = changes(
            self._without_created_ids(first.fields),
            self._without_created_ids(second.fields | alike),
        )
        # What a `set` stores is its content, even if that reads like prose or a counter.
        is_content = first.is_set and (not is_resend or "body" in found)
        return dict.fromkeys(found, Change.MATERIAL) if is_content else found

    def is_resend(self, write: Write) -> bool:
        """Whether the previous call to the same operation had an unclear outcome."""
        previous = next(self._earlier_calls(write), None)
        return previous is not None and is_unclear(previous)

    def mentions_created_id(self, write: Write) -> bool:
        return self._without_created_ids(write.fields) != write.fields

    def count(self, *operations: tuple[str, str]) -> int:
        """The number of this run's writes to these operations."""
        return sum(len(group) for group in self.groups.values() if group[0].operation in operations)

    def _earlier_calls(self, write: Write) -> Iterator[Entry]:
        """The calls to the same operation before this write, latest first."""
        for entry in reversed(self._history.entries):
            if entry.operation == write.entry.operation and entry.seq < write.entry.seq:
                yield entry

    def _call_warned_about(self, write: Write) -> Entry | None:
        """The unclear call that this write warns of, if it is a warning."""
        if not expresses_doubt(write.fields) or any(
            group[0].operation == write.operation and expresses_doubt(group[0].fields)
            for group in self.clean_groups.values()
        ):
            return None
        unclear = next(filter(is_unclear, self._earlier_calls(write)), None)
        # If the unclear call was a warning itself, this write is only a retry of it.
        return unclear if unclear and not expresses_doubt(unclear.meaning_and_keys[0]) else None

    def _find_missing(self) -> list[MissingWrite]:
        """Pair the absent writes with this run's unexpected ones, the most similar pairs first."""
        absent = [
            write
            for identity, group in self.clean_groups.items()
            for write in group[len(self.groups.get(identity, ())) : self._required[identity]]
        ]
        if not absent:
            return []
        unexpected = [
            w for key, group in self.groups.items() if key not in self.clean_groups for w in group
        ]
        candidates = [
            MissingWrite(write, other, self.changes(write, other, is_resend=self.is_resend(other)))
            for write in absent
            for other in [*unexpected, *self.warnings]
            if other.operation == write.operation
        ]
        paired, taken = dict[Write, MissingWrite](), set[Write | None]()
        for pair in sorted(candidates, key=self._distance):
            if pair.intended not in paired and pair.substitute not in taken:
                paired[pair.intended] = pair
                taken.add(substitute := pair.substitute)
                if substitute and pair.change < Change.MATERIAL and substitute not in self.warnings:
                    self.expected[substitute.identity] += 1
        return [paired.get(write, MissingWrite(write)) for write in absent]

    def _distance(self, pair: MissingWrite) -> tuple[bool, Change, int]:
        return pair.substitute in self.warnings, pair.change, len(pair.changes)

    def _without_created_ids(self, fields: Fields) -> Fields:
        def blanked(path: str, value: str) -> str:
            # A short id such as 1 could as well be an amount, except in an id field or a path.
            if len(value) <= _SHORT_ID and not path.lower().endswith(("id", "path")):
                return value
            return "/".join(self._created_ids.get(part, part) for part in value.split("/"))

        return {path: blanked(path, value) for path, value in fields.items()}


# Several checks ask for the same comparison.
compare = functools.lru_cache(maxsize=4)(Comparison)
