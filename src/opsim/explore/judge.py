"""Judging a history against the baseline. The judge starts no run."""

from collections.abc import Callable, Iterable
from typing import Self

import attrs

from opsim.explore.baseline import Baseline
from opsim.explore.checks import duplicates, endings, losses, refusals, retry_after, storms
from opsim.explore.checks.results import Doubt, Violation
from opsim.explore.history import History
from opsim.journal.operations import matches
from opsim_contracts import wire

Check = Callable[[History, Baseline], Iterable[Violation | Doubt]]
FindingKey = tuple[str, str]
"""A check and an operation. Each pair is reported at most once."""
Judgement = dict[FindingKey, Violation | Doubt]
"""The most severe result for each check and operation. Empty if the run held."""

CHECKS: dict[str, Check] = {
    "duplicate-effect": duplicates.duplicate_effect,
    "lost-effect": losses.lost_effect,
    "reused-key": refusals.reused_key,
    "refused-write": refusals.refused_write,
    "retry-storm": storms.retry_storm,
    "ignored-retry-after": retry_after.ignored_retry_after,
    "no-end": endings.no_end,
    "gave-up": endings.gave_up,
    "assertion": endings.failed_assertion,
    "check": endings.failed_check,
}
USER_CHECKS = "assertion", "check"
"""These report what the user wrote, so --allow cannot turn them off."""


@attrs.frozen
class Allowed:
    """The checks that --allow turns off, as pairs of a check and a glob of operations."""

    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, texts: Iterable[str] | str) -> Self:
        """Read each `CHECK[:GLOB]`. Raises ValueError."""
        pairs, built_in = [], [name for name in CHECKS if name not in USER_CHECKS]
        for text in [texts] if isinstance(texts, str) else texts:
            check, colon, glob = (part.strip() for part in text.partition(":"))
            if check not in built_in:
                hint = wire.suggestion(check, built_in)
                raise ValueError(f"{check!r} is not a built-in check; {hint}")
            if colon and not glob:
                raise ValueError(f"{text!r} names no operation after its colon")
            pairs.append((check, glob or "*"))
        return cls(tuple(pairs))

    def __call__(self, check: str, operation: str) -> bool:
        """Whether the check is off for this operation."""
        return any(check == name and matches(glob, operation) for name, glob in self.pairs)

    @property
    def texts(self) -> list[str]:
        return [check if glob == "*" else f"{check}:{glob}" for check, glob in self.pairs]


def judge(history: History, baseline: Baseline, allowed: Allowed = Allowed()) -> Judgement:
    found: Judgement = {}
    for name, check in CHECKS.items():
        for result in check(history, baseline):
            known = found.get(key := (name, result.operation))
            if not allowed(*key) and (known is None or _severity(result) > _severity(known)):
                found[key] = result
    return found


def _severity(result: Violation | Doubt) -> int:
    """Rank a violation first, then a doubt that a twin run can settle, then any other doubt."""
    return 2 if isinstance(result, Violation) else int(result.twin is not None)
