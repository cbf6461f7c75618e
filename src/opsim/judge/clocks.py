"""What a clock that opsim does not move leaves open."""

import math
from collections.abc import Iterator

from opsim.judge.baseline import Baseline
from opsim.judge.results import Doubt, Proposal, Violation
from opsim.model import History

_NEGLIGIBLE_S = 0.1
_OF_WHAT_IS_MISSING = "lost-effect", "wrong-state", "check"
_OF_WHAT_WAS_SENT = "duplicate-effect", "reused-key"


def late_retry(history: History, baseline: Baseline) -> Iterator[Doubt]:
    for operation in history.ending.awaited:
        yield Doubt(operation, _may_yet_come(history), _wait_longer())


def with_clocks_in_mind(check: str, found: Violation, history: History) -> Violation | Doubt:
    if check in _OF_WHAT_IS_MISSING and history.ending.awaited:
        return Doubt(found.operation, f"{found.detail} {_may_yet_come(history)}", _wait_longer())
    if not _may_be_skew(check, found, history):
        return found
    reason = (
        f"{found.detail} But opsim had moved the client's clock by {history.skew_s:.0f} s, "
        f"and not that of {', '.join(history.real_time)}."
    )
    wait_s = str(math.ceil(history.skew_s + 1))
    return Doubt(found.operation, reason, Proposal("settle", (wait_s,), "you can wait that long"))


def _may_be_skew(check: str, found: Violation, history: History) -> bool:
    """A slow clock keeps locks and marks for longer. That makes no caller repeat its own write."""
    callers = {call.caller for call in history.calls if call.seq in found.cited}
    return history.skew_s > _NEGLIGIBLE_S and not (check in _OF_WHAT_WAS_SENT and len(callers) == 1)


def _may_yet_come(history: History) -> str:
    return (
        f"A call had failed, and {', '.join(history.real_time) or 'a process'} went on in real "
        "time, so opsim could not see whether a retry was still to come."
    )


def _wait_longer() -> Proposal:
    return Proposal("settle", ("5",), "no retry takes more seconds than that")
