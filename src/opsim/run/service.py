"""A client that is a service, which stays up between runs, and a command that triggers it."""

import contextlib
import functools
import math
import shutil
import time

import attrs

from opsim.errors import ExploreError
from opsim.keeper import list_changes, status_at
from opsim.masking import mask
from opsim.model import Ending, indented
from opsim.run.client import check_refusals
from opsim.run.commands import Command
from opsim.run.life import Life
from opsim.run.processes import Processes
from opsim.world import Addresses, Sandbox

_POLL_S = 0.02
_READY_TIMEOUT_S = 120
_PROBE_TIMEOUT_S = 5
_TRIGGER_GRACE_S = 5


@attrs.define(kw_only=True)
class Service(Command):
    """`argv` is the trigger, whose exit status is the claim of success."""

    _addresses: Addresses = attrs.field(factory=Addresses, init=False)
    _running: Processes | None = attrs.field(default=None, init=False)
    _earlier_success: Ending | None = attrs.field(default=None, init=False)
    """Set once the trigger has succeeded: after a later crash, nobody would trigger it again."""
    _room: int | None = attrs.field(default=None, init=False)
    _lease: contextlib.ExitStack = attrs.field(factory=contextlib.ExitStack, init=False)
    """Holds the room, which lasts until a run has written in it."""
    _files_when_ready: object = attrs.field(default=None, init=False)
    _service_output: str = attrs.field(default="", init=False)

    @property
    def must_run_alone(self) -> bool:
        return True

    def close(self) -> None:
        if self._running:
            self._running.abort()
        self._lease.close()
        self._addresses.close()

    def _room_of(self, box: Sandbox) -> int | None:
        return self._room

    def _files(self) -> object:
        return self._room and self.confinement.in_room(self._room, list_changes)

    def prepare(self, box: Sandbox) -> None:
        self._earlier_success, self._service_output = None, ""
        folder = self._addresses.folder
        # No run sees the files of another. So a service that has written any must restart.
        has_written = any(folder.glob("*/*")) or self._files() != self._files_when_ready
        if has_written or not self._is_alive():
            self._stop()
            self._lease.close()
            self._room = self._lease.enter_context(self.confinement.room())
        for path in folder.iterdir():
            if path.is_file():
                path.unlink()
            elif any(path.iterdir()):
                shutil.rmtree(path)
        box.take_over(self._addresses)
        self._set_up(box)
        self._place(box)  # starts the proxy, and makes the files that the variables name
        if self._running is None:
            self._start(box)
            if not self._wait_until_ready(Life(box)):
                check_refusals(box)
                what = "was not ready in time" if self._is_alive() else "ended before it was ready"
                reason = f"the service {what}\n{indented(self._stop(), '  | ')}".rstrip()
                raise ExploreError(reason, "Make --service start, and answer at --ready.")
            self._files_when_ready = self._files()
        self._run_before_each(box)
        if self._running:
            self._running.take_output()  # discarded: it comes from before this run

    def run(self, life: Life) -> Ending:
        is_new = not self._is_alive()
        service = self._start(life.box) if is_new or not self._running else self._running
        ending = Ending(done=False, summary="could not start again")
        with life.watching(service.kill):
            if not is_new or self._wait_until_ready(life):
                ending = self._earlier_success or self._trigger(life)
                # Work that the trigger has handed over may be backing off in a queue.
                self._late_retries.wait_for_rest(
                    life, self._is_alive, self.options.settle, may_retry=ending.done, is_timed=False
                )
            stays_up = self._is_alive() and not life.stop_reason
            written = service.take_output() if stays_up else self._stop()
        self._late_retries.note_run(life.box)
        self._earlier_success = attrs.evolve(ending, output="") if ending.done else None
        self._service_output += written
        parts = {"trigger": ending.output, "service": written}
        return attrs.evolve(
            ending,
            service_output=self._service_output,
            done=ending.done and not life.stop_reason,
            summary="was stopped" if life.stop_reason else ending.summary,
            output="\n".join(f"[{who}]\n{text.rstrip()}" for who, text in parts.items() if text),
        )

    def _trigger(self, life: Life) -> Ending:
        """Run the trigger. After a crash, it gets time to notice that the service is gone."""
        with self._launch(life) as trigger:
            while trigger.status is None and not life.stop_reason:
                trigger.wait(_POLL_S)
            if trigger.status is None and life.stop_reason == "crash":
                trigger.wait(_TRIGGER_GRACE_S)
        status = trigger.status
        return Ending(
            done=status == 0,
            summary=f"exited with {status}",
            output=trigger.output,
            exit_code=status,
        )

    def _start(self, box: Sandbox) -> Processes:
        self._stop()
        if (ready := self.options.ready) and status_at(ready):
            raise ExploreError(
                f"something answers at {mask(ready)} already, and its calls would be real",
                "Stop it: opsim starts the service itself.",
            )
        self._running = Processes(["sh", "-c", str(self.options.service)], self._place(box)).start()
        return self._running

    def _stop(self) -> str:
        """Kill the service, and return the tail of its output."""
        if (service := self._running) is None:
            return ""
        self._running = None
        service.stop()
        return service.output

    def _is_alive(self) -> bool:
        if self._running:
            self._running.wait(0)
        return self._running is not None and not self._running.is_over

    def _wait_until_ready(self, life: Life) -> bool:
        """Without --ready, the service is ready once it has been quiet for --settle."""
        ready, deadline_s = self.options.ready, time.monotonic() + _READY_TIMEOUT_S

        def is_starting() -> bool:
            is_up = ready and 0 < self._status_at(ready) < 500
            return self._is_alive() and not is_up and time.monotonic() < deadline_s

        life.wait(is_starting, math.inf if ready else self.options.settle, is_timed=False)
        return self._is_alive() and not life.stop_reason and time.monotonic() < deadline_s

    def _status_at(self, url: str) -> int:
        probe = functools.partial(status_at, url)
        return int(self.confinement.in_room(self._room, probe) if self._room else probe())
