"""A client that is a service, and a command that triggers it. Each run has a new service."""

import contextlib
import functools
import time
from collections.abc import Iterator
from pathlib import Path

import attrs

from opsim.errors import ExploreError
from opsim.keeper import FIRST_FREE_PORT, status_at
from opsim.masking import mask
from opsim.model import Ending, indented
from opsim.run.client import check_refusals
from opsim.run.commands import Command
from opsim.run.forks import words_of
from opsim.run.life import Life
from opsim.run.processes import Processes
from opsim.world import Sandbox

_POLL_S = 0.02
_READY_TIMEOUT_S = 120
_TRIGGER_GRACE_S = 5
_LISTENING = "0A"


@attrs.define
class _Running:
    """One run's service."""

    processes: Processes | None = None
    success: Ending | None = None
    """Set once the trigger has succeeded: after a later crash, nobody would trigger it again."""
    output: str = ""

    def is_alive(self) -> bool:
        while self.processes and self.processes.wait(0):
            pass
        return self.processes is not None and not self.processes.is_over

    def stop(self) -> str:
        """Kill it, and return the tail of its output."""
        if (processes := self.processes) is None:
            return ""
        self.processes = None
        processes.stop()
        return processes.output


@attrs.define(kw_only=True)
class Service(Command):
    """`argv` is the trigger, whose exit status is the claim of success."""

    _running: dict[Sandbox, _Running] = attrs.field(factory=dict, init=False)

    @property
    def must_run_alone(self) -> bool:
        """Without a room of its own, each would want the same port."""
        return super().must_run_alone or bool(self.why_not_private)

    def _start_services(self, life: Life) -> None:
        service = life.box.enter(self._keeping(life.box))
        self._start(service, life)
        if not self._wait_until_ready(service, life):
            check_refusals(life.box)
            what = "was not ready in time" if service.is_alive() else "ended before it was ready"
            reason = f"the service {what}\n{indented(service.stop(), '  | ')}".rstrip()
            raise ExploreError(reason, "Make --service start, and answer at --ready.")
        life.timekeeper.take_for_habits()
        assert service.processes
        service.processes.take_output()  # discarded: it comes from before the trigger

    @contextlib.contextmanager
    def _keeping(self, box: Sandbox) -> Iterator[_Running]:
        service = self._running[box] = _Running()
        try:
            yield service
            service.stop()
        finally:
            del self._running[box]
            if service.processes:
                service.processes.abort()

    def run(self, life: Life) -> Ending:
        service = self._running[life.box]
        is_new = not service.is_alive()
        processes = self._start(service, life) if is_new else service.processes
        assert processes
        ending, awaited = Ending(done=False, summary="could not start again"), list[str]()
        with life.watching(processes.kill):
            if not is_new or self._wait_until_ready(service, life):
                ending = service.success or self._trigger(service, life)
                awaited = self._rest.wait(life, service.is_alive, done=ending.done, is_service=True)
            stays_up = service.is_alive() and not life.stop_reason
            written = processes.take_output() if stays_up else service.stop()
        self._forks.learn_from(processes, life)
        service.success = attrs.evolve(ending, output="") if ending.done else None
        service.output += written
        parts = {"trigger": ending.output, "service": written}
        return attrs.evolve(
            ending,
            service_output=service.output,
            done=ending.done and not life.stop_reason,
            summary="was stopped" if life.stop_reason else ending.summary,
            output="\n".join(f"[{who}]\n{text.rstrip()}" for who, text in parts.items() if text),
            awaited=tuple(awaited),
        )

    def _trigger(self, service: _Running, life: Life) -> Ending:
        """Run the trigger. After a crash, it gets time to notice that the service is gone."""
        with self._launch(life) as trigger:
            with life.running(trigger):
                while trigger.status is None and not life.stop_reason:
                    trigger.wait(_POLL_S)
                    service.is_alive()
            deadline_s = time.monotonic() + _TRIGGER_GRACE_S * (life.stop_reason == "crash")
            while trigger.status is None and time.monotonic() < deadline_s:
                trigger.wait(_POLL_S)
        status = trigger.status
        return Ending(
            done=status == 0,
            summary=f"exited with {status}",
            output=trigger.output,
            exit_code=status,
        )

    def _start(self, service: _Running, life: Life) -> Processes:
        service.stop()
        if (ready := self.options.ready) and status_at(ready):
            raise ExploreError(
                f"something answers at {mask(ready)} already, and its calls would be real",
                "Stop it: opsim starts the service itself.",
            )
        service.processes = self._processes(words_of(str(self.options.service)), life).start()
        life.timekeeper.watch(service.processes)
        return service.processes

    def _wait_until_ready(self, service: _Running, life: Life) -> bool:
        ready, deadline_s = self.options.ready, time.monotonic() + _READY_TIMEOUT_S

        def is_starting() -> bool:
            is_up = ready and 0 < self._status_at(ready, life.box) < 500
            return service.is_alive() and not is_up and time.monotonic() < deadline_s

        if ready:
            life.wait(is_starting)
        else:
            self._rest.wait_for_start(life, is_starting, lambda: _ports_in(self._rooms[life.box]))
        return service.is_alive() and not life.stop_reason and time.monotonic() < deadline_s

    def _status_at(self, url: str, box: Sandbox) -> int:
        probe, room = functools.partial(status_at, url), self._rooms[box]
        return int(self.confinement.in_room(room, probe) if room else probe())


def _ports_in(room: int | None) -> set[int]:
    """Those that something listens on, other than the ones that the system hands out."""
    tables = Path(f"/proc/{room}/net").glob("tcp*") if room else ()
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    ports = {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING}
    return {port for port in ports if port < FIRST_FREE_PORT}
