"""One run of a client, in a clean world, under one schedule."""

import time
from collections.abc import Callable
from typing import Any

import attrs

from opsim.clients import Client
from opsim.clients.watchdog import Stopped
from opsim.clock import Clock
from opsim.errors import ExploreError
from opsim.explore.baseline import Baseline
from opsim.explore.checks.storms import MAX_ATTEMPTS, Attempts
from opsim.explore.history import History
from opsim.explore.limits import Limits
from opsim.explore.names import OperationNames
from opsim.explore.process_faults import rule_for
from opsim.explore.schedule import Schedule
from opsim.explore.settings import Settings
from opsim.explore.workers import Worker, WorkerGroup
from opsim.faults.middleware import CALL
from opsim.journal import Call, Entry, Journal
from opsim.journal.operations import Operations
from opsim.server.listener import worker_of
from opsim.server.observer import Served
from opsim.testing import Sandbox
from opsim_contracts.tenants import SEED_INSTANT

_JOURNAL_BOUNDS = 200_000, 2**30
_BACKING_OFF_AFTER_S = 0.1


class Runner:
    def __init__(self, client: Client, settings: Settings) -> None:
        self.client = client
        self.names = OperationNames()
        self.limits = Limits(settings.run_timeout_s)
        self.operations = Operations()
        """What the doubles of the last clean run declared."""
        self._settings = settings
        self._watches: set[_Watch] = set()
        self._abandoned: ExploreError | None = None

    @property
    def sleeping(self) -> int:
        """How many runs are backing off or paused, and so need no core."""
        return sum(watch.is_sleeping for watch in list(self._watches))

    def abandon(self, why: ExploreError) -> None:
        """End the runs that are going on, and any that are about to start. They raise `why`."""
        self._abandoned = self._abandoned or why
        for watch in list(self._watches):
            watch.group.stop("abandoned")

    def run(self, schedule: Schedule, baseline: Baseline | None = None) -> History:
        """Without a baseline it is a clean run: one worker, with one life."""
        clock, settings = Clock(SEED_INSTANT), self._settings
        journal = Journal(*_JOURNAL_BOUNDS, now=clock.now)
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
            self._watches.add(watch := _Watch(group, self.names, baseline, settings.allow))
            try:
                history = self._play(schedule, watch)
            finally:
                self._watches.discard(watch)
            if not schedule.steps:
                self.operations = journal.operations
            self.limits.note(history)
            complaint = self.client.check(box, lambda: _for_own_check(history))
            return attrs.evolve(history, failed_check=complaint)

    def _play(self, schedule: Schedule, watch: "_Watch") -> History:
        group, box = watch.group, watch.group.box
        self._check_not_abandoned()
        self.client.prepare(box)
        box.journal.clear()
        # A workflow may add the double that has these operations only once it runs.
        box.journal.operations.declare(step.operation for step in schedule.steps)
        steps = {box.faults.install(rule_for(step, group)).id: step for step in schedule.steps}
        box.rig.watchers.append(watch.on_served)
        box.faults.before_python_call = watch.on_python_call
        started_s = time.perf_counter()
        ending = group.run()
        ended_s, box.faults.before_python_call = time.perf_counter(), None
        self._check_not_abandoned()
        _settle(box, schedule)
        box.faults.clear()
        calls = [
            c for c in box.journal.calls() if group.last_seq is None or c.seq <= group.last_seq
        ]
        return History(
            schedule=schedule,
            entries=list(map(watch.entry, calls)),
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


class _Watch:
    """Follows a run's calls as they end."""

    def __init__(
        self,
        group: WorkerGroup,
        names: OperationNames,
        baseline: Baseline | None,
        is_allowed: Callable[[str, str], bool],
    ) -> None:
        self.group = group
        self._names, self._is_allowed = names, is_allowed
        self._attempts = Attempts(baseline) if baseline else None
        self._workers: dict[int, Worker] = {}
        self._decoded: dict[tuple[int, float], Entry] = {}
        self._counted = 0
        self._failed_s: float | None = None

    @property
    def is_sleeping(self) -> bool:
        quiet_s = time.monotonic() - (self._failed_s or float("inf"))
        return quiet_s > _BACKING_OFF_AFTER_S or any(
            worker.pause_ended for worker in self.group.workers
        )

    def entry(self, call: Call) -> Entry:
        version = call.seq, call.effect_s  # an app may record an effect after it has replied
        group, entry = self.group, self._decoded.get(version) or call.entry()
        if entry.duration_ms is not None and not entry.fault:
            self._decoded[version] = entry
        worker, operation = self._workers.get(call.seq), self._names.normalize(call.operation)
        if len(group.workers) == group.max_lives == 1 and operation == call.operation:
            return entry
        worker = worker or group.workers[0]
        return attrs.evolve(
            entry,
            operation=operation,
            worker=worker.number if len(group.workers) > 1 else None,
            life=worker.life_of(call.seq) if len(worker.life_starts) > 1 else None,
        )

    def on_served(self, served: Served) -> None:
        if (call := served.request.get(CALL)) is None:
            return
        worker = self._workers[call.seq] = self.group.workers[worker_of(served.request) - 1]
        worker.writes += call.effect is not None
        self._failed_s = None if call.delivered else time.monotonic()
        self._hear(worker)

    def on_python_call(self) -> None:
        if self.group.box.rig.traffic.is_closed:
            raise Stopped
        self._hear(self.group.workers[0])

    def _hear(self, worker: Worker) -> None:
        if worker.watchdog:
            worker.watchdog.reset_silence()
        journal = self.group.box.journal
        if self._attempts is None or journal.last_seq <= MAX_ATTEMPTS:
            return
        for call in journal.calls(after=self._counted):
            if call.duration_ms is None and not call.fault:
                return  # its outcome is yet to come
            self._counted, entry = call.seq, self.entry(call)
            if self._attempts.add(entry) and not self._is_allowed("retry-storm", entry.operation):
                self.group.stop("retry-storm")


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


def _for_own_check(history: History) -> dict[str, Any]:
    return {
        "schedule": str(history.schedule),
        "exitCode": history.ending.exit_code,
        "journal": [entry.to_json() for entry in history.entries],
    }
