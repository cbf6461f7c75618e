"""Waiting for a background process or a service to retry a failed call after a long back-off."""

from collections import Counter
from collections.abc import Callable

import attrs

from opsim.journal import Record
from opsim.run.life import Life
from opsim.world import Sandbox

# The longest first back-off in common use.
_MAX_BACK_OFF_S = 60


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
            self._usual_replies = _count_replies(box.journal.records())

    def awaited(self, box: Sandbox) -> dict[int, Failure]:
        """The failures that a retry may still follow, each by the `seq` of its last call."""
        calls = box.journal.records()
        # In a loop, the call after a failed one may be for the next item, and so no retry.
        short_of_replies = (self._usual_replies or Counter()) - _count_replies(calls)
        latest = {call.operation: call for call in calls}
        failures = {}
        for operation in {call.operation for call in calls if not call.delivered}:
            if latest[operation].delivered and operation not in short_of_replies:
                continue
            failed = [call for call in calls if call.operation == operation and not call.delivered]
            last = failed[-1]
            took_effect = None if last is calls[-1] else last.effects is not None
            failures[last.seq] = Failure(operation, tuple(c.fault for c in failed), took_effect)
        return failures

    def wait_for_rest(
        self,
        life: Life,
        is_running: Callable[[], object],
        settle_s: float,
        *,
        may_retry: bool,
        is_timed: bool,
    ) -> None:
        """Wait until what still runs has been quiet for `settle_s`, and owes no retry."""
        while life.wait(is_running, settle_s) and may_retry:
            limit_s = min(_MAX_BACK_OFF_S, life.timeout_s) - settle_s
            if not self._wait_for_retry(life, is_running, limit_s, is_timed):
                return

    def _wait_for_retry(
        self, life: Life, is_running: Callable[[], object], limit_s: float, is_timed: bool
    ) -> bool:
        """Whether any call has come. Others, such as polls, neither end the wait nor extend it."""
        box = life.box
        failures, first_seq = self.awaited(box), box.journal.last_seq
        if self._never_retried.issuperset(failures.values()):
            return False

        def is_awaited() -> object:
            is_unchanged = (
                box.journal.last_seq == first_seq or self.awaited(box).keys() == failures.keys()
            )
            return is_unchanged and is_running()

        if life.wait(is_awaited, limit_s, until_quiet=False, is_timed=is_timed):
            self._never_retried.update(self.awaited(box).values())
        return box.journal.last_seq != first_seq


def _count_replies(calls: list[Record]) -> Counter[str]:
    return Counter(call.operation for call in calls if call.delivered)
