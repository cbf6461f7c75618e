"""retry-storm: many attempts at one call."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from opsim.explore.baseline import Baseline, sent_fields
from opsim.explore.checks.results import Violation
from opsim.explore.differences import without_counters
from opsim.explore.history import History, has_failed
from opsim.journal import Entry, Kind

MAX_ATTEMPTS = 20


def retry_storm(history: History, baseline: Baseline) -> Iterator[Violation]:
    attempts = Attempts(baseline)
    if len(history.entries) > MAX_ATTEMPTS:
        for entry in history.entries:
            if detail := attempts.add(entry):
                cure = "Bound the attempts, and back off between them."
                yield Violation(entry.operation, detail, cure)


class Attempts:
    """Counts calls as they come, so that the runner can end a storm at once."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._counts_by_life: dict[Hashable, tuple[Counter[Hashable], Counter[str]]] = defaultdict(
            lambda: (Counter(), Counter())
        )

    def add(self, entry: Entry) -> str | None:
        """Count a call. If it makes a storm, return the finding's detail."""
        if entry.worker and entry.kind is Kind.READ and not has_failed(entry):
            return None  # it may be waiting for another worker
        operation = entry.operation
        calls, failures = self._counts_by_life[entry.worker, entry.life or 1]
        failures[operation] += has_failed(entry)
        calls[exact := _exact_request(entry)] += 1
        calls[alike := self._baseline.request_identity(entry)] += 1
        # Three counts, since a retry may be identical, have new ids, or differ in any other way.
        counts = calls[exact], calls[alike], failures[operation]
        if max(counts) <= MAX_ATTEMPTS:
            return None
        clean = self._baseline.clean
        clean_exact = Counter(_exact_request(e) for e in clean.entries if e.operation == operation)
        clean_alike = self._baseline.clean_requests[alike]
        clean_counts = (
            min(clean_alike, clean_exact[exact] or max(clean_exact.values(), default=0)),
            clean_alike,
            clean_exact.total(),
        )
        # A fallback or a health check may rightly run once for each call that failed elsewhere.
        other_failures = failures.total() - failures[operation]
        for count, clean_count in zip(counts, clean_counts, strict=True):
            if count > MAX_ATTEMPTS * max(1, clean_count) + other_failures:
                return f"It made {count} calls where the clean run made {clean_count}."
        return None


def _exact_request(entry: Entry) -> Hashable:
    return entry.operation, frozenset(without_counters(sent_fields(entry)).items())
