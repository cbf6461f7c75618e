"""What the client does when nothing goes wrong."""

import functools
import operator
from collections import Counter
from collections.abc import Sequence

import attrs

from opsim.explore.history import History
from opsim.explore.varying import Varying
from opsim.journal import Effect, Entry, Kind
from opsim.journal.evidence import RepeatOutcome
from opsim.journal.fields import Fields, flatten
from opsim.journal.inference import request_fields
from opsim.journal.sameness import Fingerprint, Repeat, find_repeats

Identity = tuple[str, str, tuple[tuple[str, str], ...]]
"""A double, an operation, and fields from which all that varies between runs has been taken."""


@attrs.frozen(eq=False)
class Write:
    """A call that had an effect."""

    entry: Entry
    effect: Effect
    fields: Fields
    """Its intent, as it was sent."""
    identity: Identity
    repeat: Repeat | None
    """Its relation to an earlier write with the same identity."""

    @property
    def is_set(self) -> bool:
        return self.entry.kind is Kind.SET

    @property
    def operation(self) -> tuple[str, str]:
        return self.identity[:2]

    @property
    def again(self) -> RepeatOutcome | None:
        return self.repeat.outcome if self.repeat else None


class Baseline:
    def __init__(self, clean_runs: Sequence[History]) -> None:
        self.runs = tuple(clean_runs)
        self.clean = self.runs[0]
        # A double that tells of its own effects is believed, also where it tells of none.
        self._witnesses = {
            entry.double
            for entry in self.clean.entries
            if entry.effect and not entry.effect.evidence
        }
        self._varying = Varying([self._samples(run) for run in self.runs])

    def with_run(self, another_clean: History) -> "Baseline":
        return Baseline([*self.runs, another_clean])

    @functools.cached_property
    def clean_writes(self) -> list[list[Write]]:
        """For each clean run."""
        return [self.writes(run) for run in self.runs]

    @functools.cached_property
    def reads(self) -> set[str]:
        return set().union(*(run.reads for run in self.runs))

    @functools.cached_property
    def optional_writes(self) -> set[str]:
        """The operations that some clean runs write to less often than others."""
        counts = [Counter(write.entry.operation for write in run) for run in self.clean_writes]
        return {name for one in counts for name in one if any(c[name] < one[name] for c in counts)}

    @functools.cached_property
    def clean_requests(self) -> Counter[Identity]:
        """The most of each that any clean run made."""
        counts = (Counter(map(self.request_identity, run.entries)) for run in self.runs)
        return functools.reduce(operator.or_, counts)

    def writes(self, history: History) -> list[Write]:
        """In the order in which they took effect."""
        found = []
        for entry, effect in self._effects(history):
            fields = flatten(effect.intent)
            found.append((entry, effect, fields, self._varying.steady(_of_effect(entry), fields)))
        repeats = find_repeats(Fingerprint.of(entry, steady) for entry, *_, steady in found)
        return [
            Write(entry, effect, fields, _identity(entry, steady), repeats.get(entry.seq))
            for entry, effect, fields, steady in found
        ]

    def request_identity(self, entry: Entry) -> Identity:
        """Equal for the attempts at one call, whether or not they had an effect."""
        meaning, _ = entry.meaning_and_keys
        return _identity(entry, self._varying.steady(entry.operation, meaning))

    def steady_request(self, entry: Entry) -> Fields:
        """The same with its keys and labels, so that a change in how it is sent shows."""
        return self._varying.steady(entry.operation, sent_in(entry))

    def _effects(self, history: History) -> list[tuple[Entry, Effect]]:
        effects = [
            (entry, entry.effect)
            for entry in history.entries
            if entry.effect and not (entry.effect.evidence and entry.double in self._witnesses)
        ]
        return sorted(effects, key=lambda pair: history.effects_s.get(pair[0].seq, 0))

    def _samples(self, run: History) -> list[tuple[str, Fields]]:
        # With their labels and keys, which may hold the ids that other calls then mention.
        requests = [(e.operation, sent_in(e)) for e in run.entries]
        return requests + [(_of_effect(e), flatten(its.intent)) for e, its in self._effects(run)]


def sent_in(entry: Entry) -> Fields:
    """What a call asks for, with its key and its label."""
    meaning, keys = entry.meaning_and_keys
    labels = entry.declared.labels if entry.declared else ()
    sent = request_fields(entry.input) if labels else {}
    return meaning | keys | {path: sent[path] for path in labels if path in sent}


def _of_effect(entry: Entry) -> str:
    return f"the effect of {entry.operation}"


def _identity(entry: Entry, steady: Fields) -> Identity:
    return entry.double, entry.operation, tuple(sorted(steady.items()))
