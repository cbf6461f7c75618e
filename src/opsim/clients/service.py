"""A client that is a service, which stays up between runs, and a command that triggers it."""

import contextlib
import http.client
import shutil
import ssl
import time
import urllib.request

import attrs

from opsim.clients.client import Ending, check_refusals
from opsim.clients.commands import Command
from opsim.clients.processes import Processes
from opsim.clients.watchdog import Watchdog
from opsim.errors import ExploreError
from opsim.faults.transport import caller_has_left
from opsim.masking import mask
from opsim.testing import Sandbox
from opsim.testing.addresses import Addresses
from opsim.views.report_text import indented

_POLL_S = 0.02
_READY_TIMEOUT_S = 120
_PROBE_TIMEOUT_S = 5
_TRIGGER_GRACE_S = 5


@attrs.define(kw_only=True)
class Service(Command):
    """`argv` is the trigger, whose exit status is the claim of success."""

    service: str
    ready: str | None = None
    _addresses: Addresses = attrs.field(factory=Addresses, init=False)
    _running: Processes | None = attrs.field(default=None, init=False)
    _earlier_success: Ending | None = attrs.field(default=None, init=False)
    """Set once the trigger has succeeded: after a later crash, nobody would trigger it again."""
    _service_output: str = attrs.field(default="", init=False)

    @property
    def must_run_alone(self) -> bool:
        return True

    def close(self) -> None:
        if self._running:
            self._running.abort()
        self._addresses.close()

    def prepare(self, box: Sandbox) -> None:
        self._earlier_success, self._service_output = None, ""
        folder = self._addresses.folder
        # Each run gets an empty OPSIM_STATE_DIR. A service that had files there must restart.
        if any(folder.glob("*/*")) or not self._is_alive():
            self._stop()
        for path in folder.iterdir():
            if path.is_file():
                path.unlink()
            elif any(path.iterdir()):
                shutil.rmtree(path)
        box.take_over(self._addresses)
        self._set_up(box)
        self._env(box)  # starts the proxy, and makes the files that the variables name
        if self._running is None:
            self._start(box)
            if not self._wait_until_ready(box):
                check_refusals(box)
                what = "was not ready in time" if self._is_alive() else "ended before it was ready"
                reason = f"the service {what}\n{indented(self._stop(), '  | ')}".rstrip()
                raise ExploreError(reason, "Make --service start, and answer at --ready.")
        self._run_before_each(box)
        if self._running:
            self._running.take_output()  # discarded: it comes from before this run

    def run(self, box: Sandbox, watchdog: Watchdog, worker: int) -> Ending:
        is_new = not self._is_alive()
        service = self._start(box) if is_new or not self._running else self._running
        ending = Ending(done=False, summary="could not start again")
        with watchdog.watching(service.kill):
            if not is_new or self._wait_until_ready(box, watchdog):
                ending = self._earlier_success or self._trigger(box, watchdog)
                self._wait_for_background_work(box, watchdog, ending)
        self._late_retries.note_run(box)
        self._earlier_success = attrs.evolve(ending, output="") if ending.done else None
        stays_up = self._is_alive() and not watchdog.is_stopped
        written = service.take_output() if stays_up else self._stop()
        self._service_output += written
        parts = {"trigger": ending.output, "service": written}
        return attrs.evolve(
            ending,
            service_output=self._service_output,
            done=ending.done and not watchdog.is_stopped,
            summary="was stopped" if watchdog.is_stopped else ending.summary,
            output="\n".join(f"[{who}]\n{text.rstrip()}" for who, text in parts.items() if text),
        )

    def _wait_for_background_work(self, box: Sandbox, watchdog: Watchdog, ending: Ending) -> None:
        """Work that the trigger has handed over may be backing off in a queue."""
        self._wait_until_quiet(box, watchdog)
        while ending.done and self._late_retries.wait(
            box, watchdog, self._is_alive, waited_s=self.settle_s, is_timed=False
        ):
            self._wait_until_quiet(box, watchdog)

    def _trigger(self, box: Sandbox, watchdog: Watchdog) -> Ending:
        """Run the trigger. After a crash, it gets time to notice that the service is gone."""
        with self._launch(self._env(box)) as trigger:
            while trigger.status is None and not watchdog.stop_reason:
                trigger.wait(_POLL_S)
            if trigger.status is None and watchdog.stop_reason == "crash":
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
        if self.ready and _status_at(self.ready):
            raise ExploreError(
                f"something answers at {mask(self.ready)} already, and its calls would be real",
                "Stop it: opsim starts the service itself.",
            )
        self._running = Processes(["sh", "-c", self.service], self._env(box)).start()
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

    def _wait_until_ready(self, box: Sandbox, watchdog: Watchdog | None = None) -> bool:
        """Without `ready`, the service is ready once it has been quiet for `settle_s`."""
        deadline_s, quiet = time.monotonic() + _READY_TIMEOUT_S, _QuietTimer(box)
        while self._is_alive() and time.monotonic() < deadline_s:
            if watchdog:
                if watchdog.is_stopped:
                    break
                watchdog.reset_timers()  # starting up does not count against the run
            if self.ready and 0 < _status_at(self.ready) < 500:
                return True
            if not self.ready and quiet.poll() > self.settle_s:
                return True
            time.sleep(_POLL_S)
        return False

    def _wait_until_quiet(self, box: Sandbox, watchdog: Watchdog) -> None:
        quiet = _QuietTimer(box)
        while self._is_alive() and not watchdog.is_stopped:
            time.sleep(_POLL_S)
            if quiet_s := quiet.poll():
                watchdog.reset_silence()  # an idle service has not hung
                if quiet_s >= self.settle_s:
                    return


class _QuietTimer:
    def __init__(self, box: Sandbox) -> None:
        self._box = box
        self._since_s, self._last_seq = time.monotonic(), box.journal.last_seq

    def poll(self) -> float:
        """The seconds for which no call has been made, or has been waiting for its reply."""
        if _has_waiting_call(self._box) or self._box.journal.last_seq != self._last_seq:
            self._since_s, self._last_seq = time.monotonic(), self._box.journal.last_seq
            return 0
        return time.monotonic() - self._since_s


def _has_waiting_call(box: Sandbox) -> bool:
    """Whether a caller awaits a reply. A `late` call stays in flight after its caller has left."""
    abandoned = sum(caller_has_left(call.request) for call in list(box.faults.backlog.held))
    return len(box.rig.traffic.in_flight) > abandoned


def _status_at(url: str) -> int:
    """The HTTP status that a GET returns, or 0 if there is no reply."""
    # This only asks whether it is up, and a service under test seldom has a trusted certificate.
    any_certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    any_certificate.check_hostname, any_certificate.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.OpenerDirector()  # with no proxy, and no redirects
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=any_certificate))
    with (
        contextlib.suppress(OSError, http.client.HTTPException),
        opener.open(url, timeout=_PROBE_TIMEOUT_S) as reply,
    ):
        return int(reply.status)
    return 0
