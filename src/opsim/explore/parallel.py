"""Deciding whether schedules can run in parallel, and catching runs that disturb each other."""

import contextlib
import math
from collections.abc import Callable, Hashable

import attrs

from opsim.explore.checks.results import Doubt
from opsim.explore.clean_runs import MAX_SAMPLES, CleanRuns
from opsim.explore.history import History, has_failed
from opsim.explore.investigator import Investigator
from opsim.explore.jobs import MAX_JOBS, Jobs, cores
from opsim.explore.paths import path_of
from opsim.explore.plan import Task
from opsim.explore.runner import Runner
from opsim.explore.schedule import Schedule
from opsim.explore.settings import Settings

_OUTAGE = "outage"


class DisturbedError(Exception):
    """A schedule had one result in parallel with other runs, and another result alone."""


@attrs.define
class Parallel:
    _jobs: Jobs[Task, History]
    _run_task: Callable[[Task], History]
    _investigator: Investigator
    _clean: CleanRuns
    _root: History
    """The run with no faults, and with all of the workers."""
    _deviates_alone: bool = False
    """Whether a run that was alone has differed from the root before its first fault."""
    _give_ups_checked: set[Hashable] = attrs.field(factory=set)

    @property
    def client_varies(self) -> bool:
        """Whether the client makes different calls from run to run, even when it runs alone."""
        return self._deviates_alone or self._clean.varies

    def choose_job_count(self, runner: Runner, settings: Settings) -> None:
        """Allow several jobs if the user asks for them, or if two clean runs can run at once."""
        jobs, clean = self._jobs, self._clean.baseline.runs[-1]
        has_upstream = any(standin.sources.url for standin in settings.config.standins)
        if settings.replay is not None or has_upstream or runner.client.must_run_alone:
            return
        if settings.jobs:
            jobs.max_running = jobs.max_awake = settings.jobs
            return
        probes = Jobs[int, History](lambda _: runner.run(Schedule()), lambda: 0)
        probes.max_running = probes.max_awake = 2
        with contextlib.closing(probes):
            runs = [run for _, run, _ in probes.map(range(2))]
        if not all(map(self._clean.matches, runs)):
            return
        # A sandbox with the operations API takes a database, and its connections.
        jobs.max_running = MAX_JOBS * (1 if any(e.double == "ops" for e in clean.entries) else 2)
        share_awake = max(clean.ending.cpu_s / clean.duration_s, 1 / MAX_JOBS)
        jobs.max_awake = min(MAX_JOBS, max(2, math.ceil(cores() / min(1, share_awake))))

    def to_run_alone(self, tasks: list[Task]) -> Task | None:
        """The first outage. The client is likely to give up in it, which would need a rerun."""
        if _OUTAGE in self._give_ups_checked:
            return None
        return next((task for task in tasks if _is_outage(task.schedule)), None)

    def note_alone(self, history: History) -> None:
        self._is_new_give_up(history)

    def rerun_if_suspect(self, task: Task, history: History) -> History:
        """Return the history of a parallel run or, if others may have disturbed it, of a rerun.

        Raises DisturbedError if the rerun, which runs alone, shows that they did.
        """
        found = self._investigator.judge_as_is(history)
        unreported = set(self._investigator.unreported_in(found) if task.is_in_shard else ())
        deviates = not self._deviates_alone and _deviates_before_fault(history, self._root)
        needs_twin = any(isinstance(result, Doubt) and result.twin for result in found.values())
        gave_up = self._is_new_give_up(history)
        if not (unreported or deviates or gave_up or needs_twin or history.unfired):
            return history
        self._jobs.drain()
        for _ in range(MAX_SAMPLES):  # a client that varies may need several tries to do it again
            alone = self._run_task(task)
            self._deviates_alone |= _deviates_before_fault(alone, self._root)
            recurs = unreported <= self._investigator.judge_as_is(alone).keys()
            if recurs or not self.client_varies:
                break
        goes_on_alone = gave_up and (alone.ending.done or alone.counts() != history.counts())
        if not recurs or ((deviates or goes_on_alone) and not self.client_varies):
            raise DisturbedError
        return alone

    def _is_new_give_up(self, history: History) -> bool:
        """Whether this is the first run that gave up at this point of a recovery.

        Giving up breaks no check. So a client whose recovery needs a lock or a port that another
        run holds would seem to pass, although the rest of its recovery never ran.
        """
        if history.ending.done or history.cut_short_for or not history.hits:
            return False
        last_step = history.hits[max(history.hits)]
        calls = zip(history.entries, path_of(history, self._clean.baseline), strict=True)
        faulted = tuple(site.shape for entry, site in calls if entry.seq in history.hits)
        # One outage stands for all, because each rerun sleeps through every back-off.
        point = (faulted, last_step.fault) if last_step.number else _OUTAGE
        is_new = point not in self._give_ups_checked
        self._give_ups_checked.add(point)
        return is_new


def _is_outage(schedule: Schedule) -> bool:
    return any(step.number is None for step in schedule.steps)


def _deviates_before_fault(history: History, root: History) -> bool:
    """Whether a run differed from the one with no faults even before its first fault."""

    def outline(run: History, before_seq: float = math.inf) -> list[tuple[str, bool]]:
        return [(e.operation, has_failed(e)) for e in run.entries if e.seq < before_seq]

    start = outline(history, before_seq=min(history.hits, default=math.inf))
    return start != outline(root)[: len(start)]
