"""Telling what a client means from what merely differs from run to run: ids and times."""

import itertools
import re
import time
from collections import defaultdict
from typing import Self

import attrs

from opsim.journal.sameness import Fields

Key = tuple[tuple[str, str], ...]

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_TIME = re.compile(
    r"(?:\d{4}-\d\d-\d\d[T ])?(\d\d):(\d\d)(?::\d\d(?:[.,]\d+)?)?|\d{8}[T_-]?(\d\d)(\d\d)\d\d"
)
_EPOCH = re.compile(r"(?<![\d.])(\d{10})(\d{3}){0,3}(\.\d+)?(?!\d)")
_WORDS = re.compile(r"[^\W_]+|.", re.DOTALL)
_SHORTEST_ID = 6
_DAY_S = 86_400
_MARGIN_S = 120
_SINCE_S = time.time() - _MARGIN_S


def without_now(text: str) -> str:
    """Blank readings of the real clock. Two clean runs can share a second, and so hide one.

    Other times stay: "the 09:00 payout" is not "the 17:00 payout".
    """
    span_s = time.time() + _MARGIN_S - _SINCE_S

    def blank_epoch(found: re.Match[str]) -> str:
        return "<now>" if 0 <= int(found[1]) - _SINCE_S <= span_s else found[0]

    def blank_time(found: re.Match[str]) -> str:
        hours, minutes = (int(part) for part in found.groups() if part)
        since_s = hours * 3600 + minutes * 60 - _SINCE_S
        offsets_s = 0, time.localtime().tm_gmtoff
        return "<now>" if any((since_s - o) % _DAY_S <= span_s for o in offsets_s) else found[0]

    return _TIME.sub(blank_time, _EPOCH.sub(blank_epoch, text))


@attrs.frozen(order=True)
class _Shape:
    """A value that varies in its middle. The rest tells "Outage 81f3" from "Could not pay"."""

    start: str
    end: str
    spaces: int
    """How many the middle has, or -1 for any number."""

    @classmethod
    def of(cls, one: str, other: str) -> Self:
        ours, theirs = _WORDS.findall(one), _WORDS.findall(other)
        start = _common(ours, theirs)
        end = _common(ours[len(start) :][::-1], theirs[len(start) :][::-1])[::-1]
        middles = ["".join(words[len(start) : len(words) - len(end)]) for words in (ours, theirs)]
        # If the wording itself varies, as a model's does, then what two samples share is chance,
        # and the whole value is ignored.
        if one.count(" ") != other.count(" ") or (" " in one and not _are_ids(*middles)):
            return cls("", "", -1)
        return cls("".join(start), "".join(end), middles[0].count(" "))

    def fits(self, value: str) -> bool:
        rest = value[len(self.start) :]
        if not (value.startswith(self.start) and rest.endswith(self.end)):
            return False
        return self.spaces in (-1, rest.removesuffix(self.end).count(" "))

    def narrowness(self) -> tuple[int, int, Self]:
        return len(self.start) + len(self.end), self.spaces, self


def _are_ids(one: str, other: str) -> bool:
    """Ids and times have digits or, if they are made of letters, one length."""
    if one.isalpha() or other.isalpha():
        return len(one) == len(other) >= _SHORTEST_ID
    return all(re.search(r"\d|<now>|<id>", text) for text in (one, other))


def _common(ours: list[str], theirs: list[str]) -> list[str]:
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))
    return [word for word, _ in pairs]


class Varying:
    """What the clean runs have shown to vary, for each field of each operation."""

    def __init__(self) -> None:
        self._steady_ids: set[str] | None = None
        self._steady: dict[tuple[str, str], set[str]] = {}
        self._shapes: dict[tuple[str, str], set[_Shape]] = defaultdict(set)

    def learn(self, one: list[tuple[str, Fields]], other: list[tuple[str, Fields]]) -> None:
        """Compare two clean runs, each given as pairs of an operation and its fields."""
        if self._steady_ids is None:
            self._steady_ids = _ids(one) & _ids(other)
        ours, theirs = self._values(one), self._values(other)
        for field, values in ours.items():
            self._steady[field] = self._steady.get(field, values) & theirs[field]
            for value in values - theirs[field]:
                shapes = [_Shape.of(value, new) for new in theirs[field] - values]
                self._shapes[field].update(sorted(shapes, key=_Shape.narrowness)[-1:])

    def key(self, operation: str, fields: Fields) -> Key:
        """Equal for two calls or effects that differ only in what varies."""
        return tuple(
            (name, self._reduced((operation, name), self._blanked(value)))
            for name, value in sorted(fields.items())
        )

    def _blanked(self, value: str) -> str:
        steady = self._steady_ids or ()
        return without_now(_UUID.sub(lambda id_: id_[0] if id_[0] in steady else "<id>", value))

    def _values(self, calls: list[tuple[str, Fields]]) -> defaultdict[tuple[str, str], set[str]]:
        values = defaultdict(set)
        for operation, fields in calls:
            for name, value in fields.items():
                values[operation, name].add(self._blanked(value))
        return values

    def _reduced(self, field: tuple[str, str], value: str) -> str:
        if value in self._steady.get(field, ()):
            return value
        # Two random values can share a part by chance, so a wider shape from a later run wins.
        fitting = [shape for shape in self._shapes.get(field, ()) if shape.fits(value)]
        widest = min(fitting, key=_Shape.narrowness, default=None)
        return f"{widest.start}*{widest.end}" if widest else value


def _ids(calls: list[tuple[str, Fields]]) -> set[str]:
    return {found[0] for found in _UUID.finditer(repr(calls))}
