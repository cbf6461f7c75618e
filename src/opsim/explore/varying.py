"""Telling what a client means from what merely differs from run to run: ids and times.

Only differences between the clean runs decide that. A value is never ignored for being close to
the current time, since "the 14:41 payout" may name a fixed slot.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import attrs

from opsim.explore.differences import contains_null, is_amount
from opsim.journal.fields import TIME, Fields

Samples = list[tuple[str, Fields]]
"""One clean run, as pairs of an operation and its fields."""

_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_WORDS = re.compile(r"[^\W_]+|.", re.DOTALL)
_SHORTEST_ID = 6


def ids_in(value: object) -> set[str]:
    return set(_UUID.findall(repr(value)))


def without_ids(text: str) -> str:
    return _UUID.sub("<id>", text)


@attrs.frozen(order=True)
class _Pattern:
    """A fixed start and end, with a part between them that varies.

    The fixed parts matter: "Outage 81f3" matches "Outage 27c0", but not "Could not pay".
    """

    start: str
    end: str
    spaces: int
    """How many spaces the middle has, or -1 for any number."""
    only_times_vary: bool = False
    """If so, `start` is the whole value, with `<time>` in place of each time."""

    @classmethod
    def of(cls, one: str, other: str) -> Self:
        one, other = TIME.sub("<time>", one), TIME.sub("<time>", other)
        if one == other:
            return cls(one, "", 0, only_times_vary=True)
        ours, theirs = _WORDS.findall(one), _WORDS.findall(other)
        start = _common_prefix(ours, theirs)
        end = _common_prefix(ours[len(start) :][::-1], theirs[len(start) :][::-1])[::-1]
        middles = ["".join(words[len(start) : len(words) - len(end)]) for words in (ours, theirs)]
        # If the wording itself varies, as an LLM's does, then two samples share words only by
        # chance, so the pattern matches any value.
        if one.count(" ") != other.count(" ") or (" " in one and not _are_ids(*middles)):
            return cls("", "", -1)
        return cls("".join(start), "".join(end), middles[0].count(" "))

    def fits(self, value: str) -> bool:
        value = TIME.sub("<time>", value)
        rest = value[len(self.start) :]
        if not (value.startswith(self.start) and rest.endswith(self.end)):
            return False
        middle = rest.removesuffix(self.end)
        return bool(middle or self.only_times_vary) and self.spaces in (-1, middle.count(" "))

    def specificity(self) -> tuple[int, int, Self]:
        return len(self.start) + len(self.end), self.spaces, self


def _are_ids(one: str, other: str) -> bool:
    """Whether both look like ids or times: they have digits, or are letters of equal length."""
    if one.isalpha() or other.isalpha():
        return len(one) == len(other) >= _SHORTEST_ID
    return all(re.search(r"\d|<time>|<id>", text) for text in (one, other))


def _common_prefix(ours: list[str], theirs: list[str]) -> list[str]:
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))
    return [word for word, _ in pairs]


class Varying:
    """What the clean runs have shown to vary, for each field of each operation."""

    def __init__(self, runs: Sequence[Samples]) -> None:
        # One run alone cannot show that an id is stable.
        self._stable_ids = set.intersection(*map(ids_in, runs)) if len(runs) > 1 else set()
        self._stable_values: dict[tuple[str, str], set[str]] = {}
        self._patterns: dict[tuple[str, str], set[_Pattern]] = defaultdict(set)
        self._seen = self._values([sample for run in runs for sample in run])
        # Compare each run with the first, and with the one before it, since the first may lack
        # an optional write.
        for before, other in itertools.pairwise(runs):
            self._learn(runs[0], other)
            self._learn(before, other)
        # Every run sends mostly the same values, and several checks ask about each.
        self._normalized = functools.lru_cache(maxsize=4096)(self._normalized_value)

    def _learn(self, one: Samples, other: Samples) -> None:
        ours, theirs = self._values(one), self._values(other)
        for field, values in ours.items():
            if field not in theirs:
                continue
            self._stable_values[field] = self._stable_values.get(field, values) & theirs[field]
            for value in values - theirs[field]:
                patterns = [_Pattern.of(value, new) for new in theirs[field] - values]
                self._patterns[field].update(sorted(patterns, key=_Pattern.specificity)[-1:])

    def normalize(self, operation: str, fields: Fields) -> Fields:
        """Replace what varies, so that calls or effects that differ only in that become equal."""
        return {name: self._normalized((operation, name), value) for name, value in fields.items()}

    def _without_random_ids(self, value: str) -> str:
        return _UUID.sub(lambda id_: id_[0] if id_[0] in self._stable_ids else "<id>", value)

    def _values(self, calls: Samples) -> defaultdict[tuple[str, str], set[str]]:
        values = defaultdict(set)
        for operation, fields in calls:
            for name, value in fields.items():
                values[operation, name].add(self._without_random_ids(value))
        return values

    def _normalized_value(self, field: tuple[str, str], value: str) -> str:
        value = self._without_random_ids(value)
        # A null or a zero amount is what a failed read leaves behind. No pattern may hide it.
        is_blank = contains_null(value) or (is_amount(field[1]) and not value.strip("0."))
        if value in self._stable_values.get(field, ()) or (
            is_blank and value not in self._seen[field]
        ):
            return value
        # Two random values can share a part by chance, so a wider pattern from a later run wins.
        fitting = [pattern for pattern in self._patterns.get(field, ()) if pattern.fits(value)]
        widest = min(fitting, key=_Pattern.specificity, default=None)
        return f"{widest.start}*{widest.end}" if widest else value
