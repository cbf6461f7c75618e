"""What happened in one run of a client."""

from collections import Counter
from collections.abc import Mapping

import attrs

from opsim.clients import Ending
from opsim.explore.names import OperationNames
from opsim.explore.schedule import Schedule, Step
from opsim.journal import Entry, Kind


@attrs.frozen(kw_only=True, eq=False)
class History:
    schedule: Schedule = attrs.field(factory=Schedule)
    entries: list[Entry]
    ending: Ending
    cut_short_for: str | None = None
    """The check, `retry-storm` or `no-end`, for which the client was stopped."""
    duration_s: float = 0
    ended_s: float = 0
    arrivals_s: Mapping[int, float] = attrs.field(factory=dict)
    """When each call arrived, by `seq`. The entries' own timestamps come from a frozen clock."""
    effects_s: Mapping[int, float] = attrs.field(factory=dict)
    """When each call took effect, by `seq`. That need not be in the order of arrival."""
    hits: Mapping[int, Step] = attrs.field(factory=dict)
    """The step of the schedule that fired on each faulted call, by `seq`."""
    restarts: int = 0
    must_finish: bool = False
    """Whether giving up is a finding in this run. An outage still excuses it."""
    failed_check: str | None = None
    """The message from the user's own check, if that failed."""
    twins: Mapping[Schedule, "History"] = attrs.field(factory=dict)
    """Runs that looked the same to the client, but in which one faulted call had no effect."""

    @property
    def unfired(self) -> list[Step]:
        return [step for step in self.schedule.steps if step not in self.hits.values()]

    @property
    def reads(self) -> set[str]:
        return {entry.operation for entry in self.entries if entry.kind is Kind.READ}

    @property
    def landed_after(self) -> dict[int, int]:
        """For each call whose effect a fault delayed, the last call that overtook it, by `seq`."""
        landed = {}
        for seq in (entry.seq for entry in self.entries if entry.fault or entry.seq in self.hits):
            effect_s = self.effects_s.get(seq, 0)
            last = max((n for n, at_s in self.arrivals_s.items() if at_s < effect_s), default=0)
            if last > seq:
                landed[seq] = last
        return landed

    def without_unfired(self) -> "History":
        """The same run, with the steps that never fired removed from its schedule."""
        fired = tuple(step for step in self.schedule.steps if step in self.hits.values())
        return attrs.evolve(self, schedule=Schedule(fired))

    def counts(self) -> Counter[str]:
        """The number of calls to each operation."""
        return Counter(entry.operation for entry in self.entries)

    def remember_secrets(self) -> None:
        """Call this before showing the run, so that its secrets are hidden wherever they recur."""
        for entry in self.entries:
            entry.masking.remember(entry.input)
            entry.masking.remember(entry.output)

    def with_names(self, names: OperationNames) -> "History":
        entries = [attrs.evolve(e, operation=names.normalize(e.operation)) for e in self.entries]
        return attrs.evolve(self, entries=entries)


def is_unclear(entry: Entry) -> bool:
    """Whether a fault kept the real reply from the client."""
    return entry.fault is not None and not entry.delivered


def has_failed(entry: Entry) -> bool:
    return is_unclear(entry) or (status_of(entry) or 500) >= 400


def status_of(entry: Entry) -> int | None:
    """None if no reply came. A Python call that returned counts as a 200."""
    if entry.declared is None:
        return None if entry.error else 200
    return int(entry.output["status"]) if entry.output else None
