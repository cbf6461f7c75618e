"""How long a run may take, from what the client has been seen to need."""

import math
from itertools import pairwise

import attrs

from opsim.model import LOOK_AHEAD_S, History, Pause, Schedule

_TOTAL_S = 120
# A minute is the longest first back-off in common use.
_FIRST_SILENCE_S = 65
# For an operation that has caused a hang already, so that one bug does not cost a minute per run.
_LATER_SILENCE_S = 3


@attrs.define
class Limits:
    _given_s: float | None = None
    """--run-timeout, which replaces every limit that would be learnt."""
    _clean_s: float | None = None
    """The real duration of the slowest clean run."""
    _clean_gap_s: float = 0
    _back_off_s: float = 0
    """The longest real gap between two calls, or after the last: with no faults, and with some."""
    _hanging: set[str] = attrs.field(factory=set)
    """The operations on which a fault has made the client hang."""

    @property
    def total_s(self) -> float:
        return self._given_s or _TOTAL_S + 10 * (self._clean_s or 0)

    @property
    def span_s(self) -> float:
        """How long a command may take by the run's clock."""
        return self._given_s or LOOK_AHEAD_S

    @property
    def patience_s(self) -> float:
        """A longer silence is taken for a wait on a timer, and not on a service of the user's."""
        return 1 + 2 * self._clean_gap_s

    def silence_s(self, schedule: Schedule) -> float:
        """How long the client may go without a call under this schedule."""
        if self._given_s or self._clean_s is None:
            return math.inf
        has_hung = any(step.operation in self._hanging for step in schedule.steps[-1:])
        margin_s = _LATER_SILENCE_S if has_hung else _FIRST_SILENCE_S
        return round(margin_s + 5 * self._clean_s + 4 * self._back_off_s)

    @property
    def waiting_s(self) -> float:
        """A worker that sleeps for longer than this is waiting for another."""
        return 1 + 2 * (self._clean_s or 0)

    def note(self, history: History) -> None:
        """Adjust the limits to a run that has ended."""
        real_s = history.duration_s - history.skipped_s
        moments_s = [call.arrived_s for call in history.calls]
        gaps_s = [later - earlier for earlier, later in pairwise(moments_s)]
        if history.cut_short_for:
            if history.cut_short_for == "no-end" and history.hits:
                self._hanging.add(history.hits[max(history.hits)].operation)
        elif not history.schedule.steps:
            self._clean_s = max(self._clean_s or 0, real_s)
            first_s = moments_s[0] - history.started_s if moments_s else 0
            self._clean_gap_s = max(self._clean_gap_s, min(real_s, max([first_s, *gaps_s])))
        elif moments_s and not history.schedule.has(Pause):
            last_s = history.started_s + history.duration_s - moments_s[-1]
            self._back_off_s = max(self._back_off_s, min(real_s, max([last_s, *gaps_s])))
