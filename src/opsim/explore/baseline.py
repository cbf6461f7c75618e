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
"""A double, an operation, and its fields with whatever varies between clean runs normalized."""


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
        """The names of its double and its operation."""
        return self.identity[:2]

    @property
    def repeat_outcome(self) -> RepeatOutcome | None:
        return self.repeat.outcome if self.repeat else None


class Baseline:
    def __init__(self, clean_runs: Sequence[History]) -> None:
        self.runs = tuple(clean_runs)
        self.clean = self.runs[0]
        # For a double that records its own effects, effects that were only inferred are ignored.
        self._self_reporting = {
            entry.double
            for entry in self.clean.entries
            if entry.effect and not entry.effect.evidence
        }
        self._varying = Varying([self._samples(run) for run in self.runs])

    def with_run(self, another_clean: History) -> "Baseline":
        return Baseline([*self.runs, another_clean])

    @functools.cached_property
    def clean_writes(self) -> list[list[Write]]:
        """The writes of each clean run."""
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
        """For each request, the highest number of times that a clean run made it."""
        counts = (Counter(map(self.request_identity, run.entries)) for run in self.runs)
        return functools.reduce(operator.or_, counts)

    def writes(self, history: History) -> list[Write]:
        """A run's writes, in the order in which they took effect."""
        found = []
        for entry, effect in self._effects(history):
            fields = flatten(effect.intent)
            found.append(
                (entry, effect, fields, self._varying.normalize(_effect_name(entry), fields))
            )
        repeats = find_repeats(Fingerprint.of(entry, stable) for entry, *_, stable in found)
        return [
            Write(entry, effect, fields, _identity(entry, stable), repeats.get(entry.seq))
            for entry, effect, fields, stable in found
        ]

    def request_identity(self, entry: Entry) -> Identity:
        """Equal for the attempts at one call, whether or not they had an effect."""
        meaning, _ = entry.meaning_and_keys
        return _identity(entry, self._varying.normalize(entry.operation, meaning))

    def normalized_request(self, entry: Entry) -> Fields:
        """Unlike `request_identity`, this includes keys and labels, so a changed key shows."""
        return self._varying.normalize(entry.operation, sent_fields(entry))

    def _effects(self, history: History) -> list[tuple[Entry, Effect]]:
        effects = [
            (entry, entry.effect)
            for entry in history.entries
            if entry.effect and not (entry.effect.evidence and entry.double in self._self_reporting)
        ]
        return sorted(effects, key=lambda pair: history.effects_s.get(pair[0].seq, 0))

    def _samples(self, run: History) -> list[tuple[str, Fields]]:
        """The requests and effects from which `Varying` learns."""
        # Labels and keys are included, since they may hold ids that other calls then mention.
        requests = [(e.operation, sent_fields(e)) for e in run.entries]
        return requests + [
            (_effect_name(e), flatten(effect.intent)) for e, effect in self._effects(run)
        ]


def sent_fields(entry: Entry) -> Fields:
    """What a call asks for, with its key and its label."""
    meaning, keys = entry.meaning_and_keys
    labels = entry.declared.labels if entry.declared else ()
    sent = request_fields(entry.input) if labels else {}
    return meaning | keys | {path: sent[path] for path in labels if path in sent}


def _effect_name(entry: Entry) -> str:
    """A name that keeps an effect's fields apart from those of its request, in `Varying`."""
    return f"the effect of {entry.operation}"


def _identity(entry: Entry, stable: Fields) -> Identity:
    return entry.double, entry.operation, tuple(sorted(stable.items()))
