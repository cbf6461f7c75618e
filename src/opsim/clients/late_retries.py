"""Waiting for a background process or a service to retry a failed call after a long back-off."""

import time
from collections import Counter
from collections.abc import Callable

import attrs

from opsim.clients.watchdog import Watchdog
from opsim.journal import Call
from opsim.testing import Sandbox

# The longest first back-off in common use.
_MAX_BACK_OFF_S = 60
_POLL_S = 0.02


@attrs.frozen
class Failure:
    """How the calls to one operation have failed in a run, as far as the client can tell."""

    operation: str
    faults: tuple[str | None, ...]
    took_effect: bool | None
    """None if the client has made no call since, and so cannot have found out."""


@attrs.define
class LateRetries:
    """One for each client. It remembers the failures that the client does not retry."""

    _usual_replies: Counter[str] | None = None
    _never_retried: set[Failure] = attrs.field(factory=set)

    def note_run(self, box: Sandbox) -> None:
        """Call this after each run. The first shows how many replies each operation needs."""
        if self._usual_replies is None:
            self._usual_replies = _count_replies(box.journal.calls())

    def awaited(self, box: Sandbox) -> dict[int, Failure]:
        """The failures that a retry may still follow, each by the `seq` of its last call."""
        calls = box.journal.calls()
        # In a loop, the call after a failed one may be for the next item, and so no retry.
        short_of_replies = (self._usual_replies or Counter()) - _count_replies(calls)
        latest = {call.operation: call for call in calls}
        failures = {}
        for operation in {call.operation for call in calls if not call.delivered}:
            if latest[operation].delivered and operation not in short_of_replies:
                continue
            failed = [call for call in calls if call.operation == operation and not call.delivered]
            last = failed[-1]
            took_effect = None if last is calls[-1] else last.effect is not None
            failures[last.seq] = Failure(operation, tuple(c.fault for c in failed), took_effect)
        return failures

    def wait(
        self,
        box: Sandbox,
        watchdog: Watchdog,
        is_running: Callable[[], bool],
        *,
        waited_s: float,
        is_timed: bool,
    ) -> bool:
        """Wait for a retry, and say whether the client has made any call meanwhile.

        The client has already been quiet for `waited_s`. Unless `is_timed`, the wait does not
        count against the run's time limits.
        """
        failures = self.awaited(box)
        if self._never_retried.issuperset(failures.values()):
            return False
        deadline_s = time.monotonic() + min(_MAX_BACK_OFF_S, watchdog.timeout_s) - waited_s
        first_seq = last_seq = box.journal.last_seq
        while time.monotonic() < deadline_s:
            if watchdog.is_stopped or not is_running():
                return False
            if not is_timed:
                watchdog.reset_timers()
            time.sleep(_POLL_S)
            # Other calls, such as polls, neither end the wait nor extend it.
            if box.journal.last_seq != last_seq:
                last_seq = box.journal.last_seq
                if self.awaited(box).keys() != failures.keys():
                    return True
        self._never_retried.update(self.awaited(box).values())
        return box.journal.last_seq != first_seq


def _count_replies(calls: list[Call]) -> Counter[str]:
    return Counter(call.operation for call in calls if call.delivered)
