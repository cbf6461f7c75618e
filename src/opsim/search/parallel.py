"""Deciding whether schedules can run in parallel, and catching runs that disturb each other."""

import math
import os
from collections import Counter
from collections.abc import Callable, Hashable

import attrs

from opsim.config import MAX_JOBS
from opsim.model import History
from opsim.run import Order
from opsim.search.investigator import MAX_SAMPLES, Investigator, StartAgainError
from opsim.search.loop import Inquiry, Width, asks_for
from opsim.search.plan import Task
from opsim.search.sites import path_of

_OUTAGE = "outage"


@attrs.define
class Parallel:
    _investigator: Investigator
    _run_task: Callable[[Task], Inquiry[History]]
    """Runs it alone."""
    root: History
    """The run with no faults, and with all of the workers."""
    width: Width = attrs.field(factory=Width)
    _deviates_alone: bool = False
    """Whether a run that was alone has differed from the root before its first fault."""
    _give_ups_checked: set[Hashable] = attrs.field(factory=set)

    @property
    def client_varies(self) -> bool:
        """Whether the client makes different calls from run to run, even when it runs alone."""
        return self._deviates_alone or self._investigator.baseline.varies

    def choose_width(self, jobs: int | None) -> Inquiry[None]:
        """Allow several jobs if the user asks for them, or if two clean runs can run at once."""
        if jobs:
            self.width = Width(jobs, jobs)
            return
        probes = []
        for ask in asks_for([Order(), Order()], Width(2, 2)):
            probes.append((yield ask))
        if all(map(self._investigator.is_like_clean, probes)):
            clean = self._investigator.baseline.runs[-1]
            # A sandbox with the operations API takes a database, and its connections.
            running = MAX_JOBS * (1 if any(call.double == "ops" for call in clean.calls) else 2)
            share_awake = min(1, max(clean.ending.cpu_s / clean.duration_s, 1 / MAX_JOBS))
            self.width = Width(running, min(MAX_JOBS, max(2, math.ceil(_cores() / share_awake))))

    def to_run_alone(self, tasks: list[Task]) -> Task | None:
        """The first outage. The client is likely to give up in it, which would need a rerun."""
        if _OUTAGE in self._give_ups_checked:
            return None
        return next((task for task in tasks if any(s.is_outage for s in task.schedule.steps)), None)

    def rerun_if_suspect(
        self, task: Task, history: History, *, was_alone: bool
    ) -> Inquiry[History]:
        """Return the history of a parallel run or, if others may have disturbed it, of a rerun.

        If the rerun, which runs alone, shows that they did, the search starts again with one job.
        """
        if self.width.running == 1:
            return history
        gave_up, investigator = self._is_new_give_up(history), self._investigator
        if was_alone:
            return history
        found = investigator.judge(history)
        unreported = set(investigator.unreported_in(found) if task.is_in_shard else ())
        deviates = not self._deviates_alone and self._deviates_before_fault(history)
        needs_twin = any(need.schedule for _, need in found.needs)
        if not (unreported or deviates or gave_up or needs_twin or history.unfired):
            return history
        for _ in range(MAX_SAMPLES):  # a client that varies may need several tries to do it again
            alone = yield from self._run_task(task)
            self._deviates_alone |= self._deviates_before_fault(alone)
            recurs = unreported <= investigator.judge(alone).results.keys()
            if recurs or not self.client_varies:
                break
        goes_on_alone = gave_up and (alone.ending.done or alone.counts() != history.counts())
        if not recurs or ((deviates or goes_on_alone) and not self.client_varies):
            self.width = Width()
            raise StartAgainError
        return alone

    def _is_new_give_up(self, history: History) -> bool:
        """Whether this is the first run that gave up at this point of a recovery.

        Giving up breaks no check. So a client whose recovery needs a lock or a port that another
        run holds would seem to pass, although the rest of its recovery never ran.
        """
        if history.ending.done or history.cut_short_for or not history.hits:
            return False
        last_step = history.hits[max(history.hits)]
        calls = zip(history.calls, path_of(history, self._investigator.baseline), strict=True)
        faulted = tuple(site.shape for call, site in calls if call.seq in history.hits)
        # One outage stands for all, because each rerun sleeps through every back-off.
        point = _OUTAGE if last_step.is_outage else (faulted, last_step.fault)
        is_new = point not in self._give_ups_checked
        self._give_ups_checked.add(point)
        return is_new

    def _deviates_before_fault(self, history: History) -> bool:
        """Whether a run differed from the one with no faults even before its first fault."""
        first_fault = min(history.hits, default=math.inf)
        start = [(c.operation, c.has_failed) for c in history.calls if c.seq < first_fault]
        usual = [(call.operation, call.has_failed) for call in self.root.calls]
        if self._investigator.baseline.is_concurrent:
            return not Counter(start) <= Counter(usual)
        return start != usual[: len(start)]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
