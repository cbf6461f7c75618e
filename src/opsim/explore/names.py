"""Stable names for an upstream's operations, whose paths may hold a new id in each run."""

from collections.abc import Set

from opsim.journal.operations import ANY_SEGMENT, matches


class OperationNames:
    def __init__(self) -> None:
        self._patterns: list[str] = []

    def learn(self, one: Set[str], other: Set[str]) -> None:
        """Compare the names of two clean runs: `GET /jobs/7` and `GET /jobs/8` give a pattern."""
        for name in sorted(one - other):
            patterns = filter(None, (_pattern(name, new) for new in sorted(other - one)))
            if closest := min(patterns, key=lambda found: found.count(ANY_SEGMENT), default=None):
                self._patterns = [*self._patterns, closest]

    def normalize(self, operation: str) -> str:
        """The learnt pattern that matches this name, or else the name itself."""
        return next((found for found in self._patterns if matches(found, operation)), operation)


def _pattern(one: str, other: str) -> str | None:
    """The two names with a wildcard where they differ. None if they are different operations."""
    ours, theirs = one.split("/"), other.split("/")
    if len(ours) != len(theirs) or ours[0] != theirs[0]:
        return None
    pairs = list(zip(ours, theirs, strict=True))
    # Segments that are lower-case words, such as `ship` and `cancel`, are not ids.
    if any(a != b and (a + b).isalpha() and (a + b).islower() for a, b in pairs):
        return None
    return "/".join(a if a == b else ANY_SEGMENT for a, b in pairs)
