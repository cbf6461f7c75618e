"""ignored-retry-after: the client was told to wait, and did not."""

from collections.abc import Iterator

from opsim.explore.baseline import Baseline
from opsim.explore.checks.results import Violation
from opsim.explore.history import History

_CLOCK_SLACK_S = 0.05


def ignored_retry_after(history: History, baseline: Baseline) -> Iterator[Violation]:
    for throttled in history.entries:
        header = (
            throttled.fault
            and throttled.declared
            and throttled.output
            and throttled.output["headers"].get("retry-after")
        )
        if not (isinstance(header, str) and header.isdecimal()) or throttled.delivered:
            continue
        wait_s, request = int(header), baseline.request_identity(throttled)
        since_s = {
            seq: at - history.arrivals_s[throttled.seq] for seq, at in history.arrivals_s.items()
        }
        early = [
            entry
            for entry in history.entries
            if since_s[entry.seq] < wait_s - _CLOCK_SLACK_S
            and (entry.worker, entry.life) == (throttled.worker, throttled.life)
            and (entry.seq > throttled.seq or not entry.fault)
            and baseline.request_identity(entry) == request
        ]
        # A client may make the same request several times anyway. Only a surplus is a retry.
        if (
            early
            and early[-1].seq > throttled.seq
            and len(early) >= baseline.clean_requests[request]
        ):
            waited_s = since_s[early[-1].seq]
            yield Violation(
                throttled.operation,
                f"It was told to wait {wait_s} s, and tried again after {waited_s:.2f} s.",
                "Wait for as long as Retry-After says before trying again.",
            )
