"""reused-key and refused-write: what the doubles would not accept."""

import shlex
from collections.abc import Hashable, Iterator
from urllib.parse import urlsplit

from opsim.explore.baseline import Baseline, Write
from opsim.explore.checks.results import Doubt, Violation, described
from opsim.explore.comparison import compare
from opsim.explore.history import History
from opsim.journal import Entry, Kind
from opsim.journal.timeline import line

_CURE = "Give each request a key of its own, and change nothing between its attempts."


def reused_key(history: History, baseline: Baseline) -> Iterator[Violation]:
    for entry in history.entries:
        if entry.key_reused:
            yield Violation(
                entry.operation,
                f"{described(entry)} was refused: its idempotency key is another request's.",
                _CURE,
                cited=frozenset([entry.seq]),
            )
    # A real server may instead repeat its first reply, and silently ignore the second request.
    comparison, firsts = compare(history, baseline), dict[Hashable, Write]()
    for write in comparison.writes:
        evidence = write.effect.evidence
        if evidence and evidence.key and evidence.reply.result_ids:
            first = firsts.setdefault((write.operation, evidence.key, write.effect.resource), write)
            if (
                first is not write
                and write.identity in comparison.clean_groups
                and first.identity != write.identity
            ):
                detail = f"{described(write.entry)} got the reply of {described(first.entry)}."
                cited = frozenset([first.entry.seq, write.entry.seq])
                yield Violation(
                    write.entry.operation, f"{detail} They share a key.", _CURE, cited=cited
                )


def refused_write(history: History, baseline: Baseline) -> Iterator[Doubt]:
    """A write that is always refused cannot be duplicated or lost, so it has not been tested."""
    if history is not baseline.clean:
        return
    writes = [e for run in baseline.runs for e in run.entries if e.kind is not Kind.READ]
    paths = {entry.input["path"] for entry in writes}
    accepted = {e.operation for e in writes if not is_refused(e) or _redirect_path(e) in paths}
    for entry in writes:
        if entry.operation not in accepted:
            allow = shlex.quote(f"refused-write:{entry.operation}")
            yield Doubt(
                entry.operation,
                f"It is refused in every clean run, so no fault can test it: {line(entry)}",
                f"Make it succeed, or --allow {allow} if the client expects the refusal",
            )


def _redirect_path(entry: Entry) -> str | None:
    """The path that the reply redirects to, unless that is the same path."""
    location = entry.output and entry.output["headers"].get("location")
    path = urlsplit(location).path if isinstance(location, str) else None
    return None if path == entry.input["path"] else path


def is_refused(entry: Entry) -> bool:
    if entry.effect is not None or entry.output is None or entry.declared is None:
        return False
    # In a dialect with soft errors, a write that got a 200 but had no effect was refused.
    is_soft_error = entry.declared.has_soft_errors and entry.kind is not Kind.READ
    is_replay = "idempotent-replayed" in entry.output["headers"]
    return entry.output["status"] >= (400 if entry.kind is Kind.READ else 300) or (
        is_soft_error and not is_replay
    )
