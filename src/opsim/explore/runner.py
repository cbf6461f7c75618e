"""One run of a client, in a clean world, under one schedule."""

import time
from typing import Any

import attrs

from opsim.clients import Client
from opsim.clock import Clock
from opsim.errors import ExploreError
from opsim.explore.baseline import Baseline
from opsim.explore.history import History
from opsim.explore.limits import Limits
from opsim.explore.monitor import RunMonitor
from opsim.explore.names import OperationNames
from opsim.explore.process_faults import rule_for
from opsim.explore.schedule import Schedule
from opsim.explore.settings import Settings
from opsim.explore.workers import Worker, WorkerGroup
from opsim.journal import Journal
from opsim.journal.operations import Operations
from opsim.testing import Sandbox
from opsim_contracts.tenants import SEED_INSTANT

_MAX_CALLS = 200_000
_MAX_JOURNAL_BYTES = 2**30


class Runner:
    def __init__(self, client: Client, settings: Settings) -> None:
        self.client = client
        self.names = OperationNames()
        self.limits = Limits(settings.run_timeout_s)
        self.operations = Operations()
        """What the doubles of the last clean run declared."""
        self._settings = settings
        self._monitors: set[RunMonitor] = set()
        self._abandoned: ExploreError | None = None

    @property
    def sleeping(self) -> int:
        """How many runs are backing off or paused, and so need no core."""
        return sum(monitor.is_sleeping for monitor in list(self._monitors))

    def abandon(self, why: ExploreError) -> None:
        """End the runs that are going on, and any that are about to start. They raise `why`."""
        self._abandoned = self._abandoned or why
        for monitor in list(self._monitors):
            monitor.group.stop("abandoned")

    def run(self, schedule: Schedule, baseline: Baseline | None = None) -> History:
        """Without a baseline it is a clean run: one worker, with one life."""
        clock, settings = Clock(SEED_INSTANT), self._settings
        journal = Journal(_MAX_CALLS, _MAX_JOURNAL_BYTES, now=clock.now)
        with Sandbox(
            clock=clock, journal=journal, keys=settings.keys, config=settings.config
        ) as box:
            group = WorkerGroup(
                client=self.client,
                box=box,
                limits=self.limits,
                workers=[Worker(n + 1) for n in range(settings.workers if baseline else 1)],
                max_lives=settings.max_lives if baseline else 1,
                pause_s=settings.pause_s,
                silence_s=self.limits.silence_s(schedule),
            )
            self._monitors.add(monitor := RunMonitor(group, self.names, baseline, settings.allow))
            try:
                history = self._run_client(schedule, monitor)
            finally:
                self._monitors.discard(monitor)
            if not schedule.steps:
                self.operations = journal.operations
            self.limits.note(history)
            complaint = self.client.check(box, lambda: _describe_for_check(history))
            return attrs.evolve(history, failed_check=complaint)

    def _run_client(self, schedule: Schedule, monitor: RunMonitor) -> History:
        group, box = monitor.group, monitor.group.box
        self._check_not_abandoned()
        self.client.prepare(box)
        box.journal.clear()
        # A workflow may add the double that has these operations only once it runs.
        box.journal.operations.declare(step.operation for step in schedule.steps)
        steps = {box.faults.install(rule_for(step, group)).id: step for step in schedule.steps}
        box.rig.watchers.append(monitor.on_served)
        box.faults.before_python_call = monitor.on_python_call
        started_s = time.perf_counter()
        ending = group.run()
        ended_s, box.faults.before_python_call = time.perf_counter(), None
        self._check_not_abandoned()
        _settle(box, schedule)
        box.faults.clear()
        last_seq = box.journal.last_seq if group.last_seq is None else group.last_seq
        calls = [call for call in box.journal.calls() if call.seq <= last_seq]
        return History(
            schedule=schedule,
            entries=list(map(monitor.entry, calls)),
            ending=ending,
            cut_short_for=group.cut_short_for,
            duration_s=group.exceeded_limit_s or ended_s - started_s,
            ended_s=ended_s,
            arrivals_s={call.seq: call.started_s for call in calls},
            effects_s={call.seq: call.effect_s for call in calls},
            hits={call.seq: steps[call.rule] for call in calls if call.rule in steps},
            restarts=sum(len(worker.endings[1:]) for worker in group.workers),
            must_finish=self._settings.must_finish and len(steps) <= self._settings.depth,
        )

    def _check_not_abandoned(self) -> None:
        if self._abandoned:
            raise self._abandoned


def _settle(box: Sandbox, schedule: Schedule) -> None:
    """Let every call end, and make sure that the journal can be trusted."""
    under = f"under {schedule}" if schedule.steps else "with no faults"
    try:
        box.settle()
    except TimeoutError as error:
        reason = f"{under}, {error} from the client's end"
        raise ExploreError(reason, "Make each handler and upstream answer sooner.") from None
    if box.rig.crashes:
        reason = f"a double crashed {under}: {box.rig.crashes[0]!r}"
        raise ExploreError(reason, "Mend the handler that raised this.")
    if box.journal.evicted:
        reason = f"{under}, the client made more calls than a journal holds"
        raise ExploreError(reason, "Give the client a smaller task.")


def _describe_for_check(history: History) -> dict[str, Any]:
    return {
        "schedule": str(history.schedule),
        "exitCode": history.ending.exit_code,
        "journal": [entry.to_json() for entry in history.entries],
    }
