"""Following the calls of one run while it goes on."""

import math
import time
from collections.abc import Callable

import attrs

from opsim.clients.watchdog import Stopped
from opsim.explore.baseline import Baseline
from opsim.explore.checks.storms import MAX_ATTEMPTS, Attempts
from opsim.explore.names import OperationNames
from opsim.explore.workers import Worker, WorkerGroup
from opsim.faults.middleware import CALL
from opsim.journal import Call, Entry
from opsim.server.listener import worker_of
from opsim.server.observer import Served

_BACKING_OFF_AFTER_S = 0.04


class RunMonitor:
    """Notes which worker makes each call, and stops a run that has become a retry storm."""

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
        self._worker_by_seq: dict[int, Worker] = {}
        self._decoded: dict[tuple[int, float], Entry] = {}
        self._last_counted_seq = 0
        self._failed_at_s = math.inf
        """When the latest call ended, if it failed."""

    @property
    def is_sleeping(self) -> bool:
        """Whether the client is backing off after a failed call, or is paused."""
        is_backing_off = time.monotonic() - self._failed_at_s > _BACKING_OFF_AFTER_S
        return is_backing_off or any(worker.pause_ended for worker in self.group.workers)

    def entry(self, call: Call) -> Entry:
        """The call as a history has it: with its worker, its life, and a name without ids."""
        group, entry = self.group, self._decode(call)
        operation = self._names.normalize(call.operation)
        if len(group.workers) == group.max_lives == 1 and operation == call.operation:
            return entry
        worker = self._worker_by_seq.get(call.seq, group.workers[0])
        return attrs.evolve(
            entry,
            operation=operation,
            worker=worker.number if len(group.workers) > 1 else None,
            life=worker.life_of(call.seq) if len(worker.life_starts) > 1 else None,
        )

    def _decode(self, call: Call) -> Entry:
        version = call.seq, call.effect_s  # an app may record an effect after it has replied
        entry = self._decoded.get(version) or call.entry()
        if entry.duration_ms is not None and not entry.fault:
            self._decoded[version] = entry
        return entry

    def on_served(self, served: Served) -> None:
        if (call := served.request.get(CALL)) is None:
            return
        worker = self.group.workers[worker_of(served.request) - 1]
        self._worker_by_seq[call.seq] = worker
        worker.writes += call.effect is not None
        self._failed_at_s = math.inf if call.delivered else time.monotonic()
        self._on_call(worker)

    def on_python_call(self) -> None:
        if self.group.box.rig.traffic.is_closed:
            raise Stopped
        self._on_call(self.group.workers[0])

    def _on_call(self, worker: Worker) -> None:
        if worker.watchdog:
            worker.watchdog.reset_silence()
        journal = self.group.box.journal
        if self._attempts is None or journal.last_seq <= MAX_ATTEMPTS:
            return
        for call in journal.calls(after=self._last_counted_seq):
            if call.duration_ms is None and not call.fault:
                return  # its outcome is yet to come
            self._last_counted_seq, entry = call.seq, self.entry(call)
            if self._attempts.add(entry) and not self._is_allowed("retry-storm", entry.operation):
                self.group.stop("retry-storm")
