"""A run's effects, set against those of the clean run."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

import attrs

from opsim.explore.baseline import Baseline, Identity, Write
from opsim.explore.differences import Change, changes, tells_of_doubt
from opsim.explore.history import History, is_unclear
from opsim.journal import Entry
from opsim.journal.evidence import RepeatOutcome
from opsim.journal.fields import Fields


@attrs.frozen
class Gap:
    """An effect of the clean run that this run lacks, and what came nearest to it, if anything."""

    wanted: Write
    substitute: Write | None = None
    changes: dict[str, Change] = attrs.field(factory=dict)

    @property
    def change(self) -> Change:
        if self.substitute is None:
            return Change.MATERIAL
        return max(self.changes.values(), default=Change.COUNTER)


def group_by_identity(writes: Iterable[Write]) -> dict[Identity, list[Write]]:
    """Replays are left out, and so is a `set` that only returns to an earlier state."""
    groups: dict[Identity, list[Write]] = defaultdict(list)
    for write in writes:
        group = groups[write.identity]
        if write.again is not RepeatOutcome.REPLAYED and (write.repeat or not group):
            group.append(write)
    return {identity: group for identity, group in groups.items() if group}


@functools.lru_cache(maxsize=4)
def _usual(baseline: Baseline) -> tuple[dict[Identity, list[Write]], dict[Identity, int]]:
    """Each thing as often as any clean run did it, and how often every clean run did."""
    runs = [group_by_identity(writes) for writes in baseline.clean_writes]
    identities = dict.fromkeys(identity for run in runs for identity in run)
    groups = {identity: [run.get(identity, []) for run in runs] for identity in identities}
    most = {identity: max(each, key=len) for identity, each in groups.items()}
    least = {identity: min(map(len, each)) for identity, each in groups.items()}
    # Where every run wrote as often, but in other words, the first run's words stand for all.
    for identity, group in most.items():
        if group[0].entry.operation not in baseline.optional_writes:
            least[identity] = len(runs[0].get(identity, ()))
    return most, least


class Comparison:
    def __init__(self, history: History, baseline: Baseline) -> None:
        self._history = history
        self.usual, self._required = _usual(baseline)
        self.writes = baseline.writes(history)
        self._made = {
            write.effect.resource: f"<made by {write.entry.operation}>"
            for write in [*itertools.chain(*baseline.clean_writes), *self.writes]
            if write.effect.resource and not write.is_set
        }
        self.notices = {write: cause for write in self.writes if (cause := self._reports(write))}
        """Writes that tell of the doubt about an earlier call, each with that call."""
        self.groups = group_by_identity(w for w in self.writes if w not in self.notices)
        self.expected = Counter({identity: len(group) for identity, group in self.usual.items()})
        """How often each thing is meant to be done. A substitute takes its original's place."""
        self.gaps = self._find_gaps()

    def changes(self, first: Write, second: Write, *, is_resend: bool) -> dict[str, Change]:
        """How the second differs. Ids of what each run made are no difference."""
        one, other = dict(first.identity[2]), dict(second.identity[2])
        # Where only what varies between runs differs, one value stands for both.
        alike = {
            path: value for path, value in first.fields.items() if one[path] == other.get(path)
        }
        found = changes(
            self._without_made_ids(first.fields), self._without_made_ids(second.fields | alike)
        )
        # What a `set` stores is its content, even if that reads like prose or a counter.
        is_content = first.is_set and (not is_resend or "body" in found)
        return dict.fromkeys(found, Change.MATERIAL) if is_content else found

    def is_resend(self, write: Write) -> bool:
        """Whether the call to its operation before it had an unclear outcome."""
        same = (e for e in self._history.entries[::-1] if e.operation == write.entry.operation)
        before = next((entry for entry in same if entry.seq < write.entry.seq), None)
        return before is not None and is_unclear(before)

    def mentions_made_id(self, write: Write) -> bool:
        return self._without_made_ids(write.fields) != write.fields

    def count(self, *operations: tuple[str, str]) -> int:
        return sum(len(group) for group in self.groups.values() if group[0].operation in operations)

    def _reports(self, write: Write) -> Entry | None:
        if not tells_of_doubt(write.fields) or any(
            group[0].operation == write.operation and tells_of_doubt(group[0].fields)
            for group in self.usual.values()
        ):
            return None
        earlier = (entry for entry in self._history.entries[::-1] if entry.seq < write.entry.seq)
        same = [e for e in earlier if e.operation == write.entry.operation and is_unclear(e)]
        # If the call before it said the same, this is another attempt at a notice, and no notice.
        return same[0] if same and not tells_of_doubt(same[0].meaning_and_keys[0]) else None

    def _find_gaps(self) -> list[Gap]:
        missing = [
            write
            for identity, group in self.usual.items()
            for write in group[len(self.groups.get(identity, ())) : self._required[identity]]
        ]
        if not missing:
            return []
        novel = [w for key, group in self.groups.items() if key not in self.usual for w in group]
        options = [
            Gap(wanted, other, self.changes(wanted, other, is_resend=self.is_resend(other)))
            for wanted in missing
            for other in [*novel, *self.notices]
            if other.operation == wanted.operation
        ]
        gaps, taken = dict[Write, Gap](), set[Write | None]()
        for gap in sorted(options, key=self._distance):
            if gap.wanted not in gaps and gap.substitute not in taken:
                gaps[gap.wanted] = gap
                taken.add(gap.substitute)
                if gap.substitute and gap.change < Change.MATERIAL:
                    self.expected[gap.substitute.identity] += gap.substitute not in self.notices
        return [gaps.get(wanted, Gap(wanted)) for wanted in missing]

    def _distance(self, gap: Gap) -> tuple[bool, Change, int]:
        return gap.substitute in self.notices, gap.change, len(gap.changes)

    def _without_made_ids(self, fields: Fields) -> Fields:
        def blanked(value: str) -> str:
            return "/".join(self._made.get(part, part) for part in value.split("/"))

        return {
            # A short id such as 1 could as well be an amount, except in a path.
            path: blanked(value)
            if len(value) > 5 or path.lower().endswith(("id", "path"))
            else value
            for path, value in fields.items()
        }


compare = functools.lru_cache(maxsize=4)(Comparison)
