"""Judging a run, and making the extra runs that a firm judgement needs."""

import attrs

from opsim.explore.checks.results import Doubt, Violation
from opsim.explore.clean_runs import MAX_SAMPLES, CleanRuns
from opsim.explore.history import History
from opsim.explore.judge import FindingKey, Judgement, judge
from opsim.explore.runner import Runner
from opsim.explore.schedule import Schedule
from opsim.explore.settings import Settings
from opsim.explore.sweeps import Sweep, schedule_of, shrink
from opsim.explore.tally import Tally

# Concurrent calls can come in another order next time, so a fault may miss its call by chance.
_TRIES_TO_FIRE = 3


@attrs.define
class Investigator:
    _runner: Runner
    _settings: Settings
    _clean: CleanRuns
    _tally: Tally
    rare_writes: set[str] = attrs.field(factory=set)
    """Operations with a write that came before any fault, but not in the first clean run."""

    def run_schedule(self, schedule: Schedule) -> History:
        """Run a schedule, and retry it if one of its faults missed its call."""
        baseline = self._clean.baseline
        # A write that the client makes only sometimes takes more tries to hit.
        rare = baseline.optional_writes | self.rare_writes
        is_rare = any(step.operation in rare for step in schedule.steps)
        tries = MAX_SAMPLES if is_rare else _TRIES_TO_FIRE
        for _ in range(tries if self._settings.replay is None or self._clean.varies else 1):
            history = self._runner.run(schedule, baseline)
            if not history.unfired or history.cut_short_for:
                break
        return history

    def run_sweep(self, sweep: Sweep) -> History:
        """The client may give up partway, so the history keeps only the faults that fired."""
        return self._runner.run(schedule_of(sweep), self._clean.baseline).without_unfired()

    def judge_as_is(self, history: History) -> Judgement:
        """Judge a run without making any other."""
        return judge(history, self._clean.baseline, self._settings.allow)

    def judge_with_twins(self, history: History) -> tuple[History, Judgement]:
        """Judge a run, and run the twins that its checks ask for. The result includes them."""
        while True:
            found = self.judge_as_is(history)
            wanted = {r.twin for r in found.values() if isinstance(r, Doubt) and r.twin}
            if not wanted:
                return history, found
            twins = {schedule: self.run_schedule(schedule) for schedule in wanted}
            history = attrs.evolve(history, twins={**history.twins, **twins})

    def judge_and_record(self, history: History) -> Judgement:
        """Judge a run with all the extra runs that it needs, and record what is new."""
        extra_clean_runs = 0
        while True:
            history, found = self.judge_with_twins(history)
            wanted = (found[key].clean_runs_wanted for key in self.unreported_in(found))
            if extra_clean_runs >= max(wanted, default=0):
                break
            self._clean.run_another()
            extra_clean_runs += 1
        found = self._record_violations(history, found)
        for key, result in found.items():
            if isinstance(result, Doubt):
                self._tally.add_doubt(key, result, history)
        return found

    def judge_and_record_sweep(self, sweep: Sweep, history: History) -> Judgement:
        """Record each new result under the smallest part of the sweep that still shows it."""
        history, found = self.judge_with_twins(history)
        for key in self.unreported_in(found):
            self.judge_and_record(self._smallest_run(sweep, key, type(found[key])) or history)
        return self.judge_with_twins(history)[1]

    def unreported_in(self, found: Judgement) -> list[FindingKey]:
        return [key for key, result in found.items() if self._tally.is_unreported(key, result)]

    def _smallest_run(
        self, sweep: Sweep, key: FindingKey, kind: type[Violation | Doubt]
    ) -> History | None:
        """The run with the fewest of its faults that has this result. None if it needs all."""
        smallest = None

        def has_result(smaller: Sweep) -> bool:
            nonlocal smallest
            run, found = self.judge_with_twins(self.run_sweep(smaller))
            if shows_it := isinstance(found.get(key), kind):
                smallest = run
            return shows_it

        shrink(sweep, has_result)
        return smallest

    def _record_violations(self, history: History, found: Judgement) -> Judgement:
        """Record new violations as findings, each with whether a second run repeats it."""
        new = [key for key in self.unreported_in(found) if isinstance(found[key], Violation)]
        if not new:
            return found
        _, again = self.judge_with_twins(self.run_schedule(history.schedule))
        # A write that is missing in only one of the two runs may be optional. More clean runs tell.
        unrepeated = new - again.keys()
        for _ in range(MAX_SAMPLES):
            if not any(key in found and found[key].clean_runs_wanted for key in unrepeated):
                break
            self._clean.run_another()
            history, found = self.judge_with_twins(history)
        for key in new:
            if isinstance(violation := found.get(key), Violation):
                repeats = isinstance(again.get(key), Violation)
                self._tally.add_finding(key, violation, history, repeats=repeats)
        return found
