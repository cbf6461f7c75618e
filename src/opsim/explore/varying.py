"""Telling what a client means from what merely differs from run to run: ids and times."""

import itertools
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Self

import attrs

Fields = dict[str, str]
Key = tuple[tuple[str, str], ...]

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d:?\d\d)?|\d{8}[T_-]?\d{6}Z?"
)
_EPOCH = re.compile(r"(?<![\d.])(\d{10})(\d{3}){0,3}(\.\d+)?(?!\d)")
_WORDS = re.compile(r"[^\W_]+|.", re.DOTALL)
_DAY_S = 86_400


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from leaves(item, f"{path}.{name}")
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    else:
        yield path.removeprefix("."), value if isinstance(value, str) else repr(value)


def without_times(text: str) -> str:
    """Two clean runs can fall within one second, so times are not left to be learnt."""

    def hide_if_recent(number: re.Match[str]) -> str:
        return "<time>" if abs(int(number[1]) - time.time()) < _DAY_S else number[0]

    return _TIME.sub("<time>", _EPOCH.sub(hide_if_recent, text))


@attrs.frozen(order=True)
class _Shape:
    """A value that varies in its middle. The rest tells "Outage 81f3" from "Could not pay"."""

    start: str
    end: str
    spaces: int
    """How many the middle has, or -1 if that varies too."""

    @classmethod
    def of(cls, one: str, other: str) -> Self:
        ours, theirs = (_WORDS.findall(_UUID.sub("<id>", text)) for text in (one, other))
        start = _common(ours, theirs)
        end = _common(ours[len(start) :][::-1], theirs[len(start) :][::-1])[::-1]
        spaces = ours.count(" ") - (start + end).count(" ")
        return cls(
            "".join(start), "".join(end), spaces if one.count(" ") == other.count(" ") else -1
        )

    def fits(self, value: str) -> bool:
        rest = value[len(self.start) :]
        if not (value.startswith(self.start) and rest.endswith(self.end)):
            return False
        return self.spaces in (-1, rest.removesuffix(self.end).count(" "))

    def narrowness(self) -> tuple[int, int, Self]:
        return len(self.start) + len(self.end), self.spaces, self


def _common(ours: list[str], theirs: list[str]) -> list[str]:
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))
    return [word for word, _ in pairs]


class Varying:
    """What the clean runs have shown to vary, for each field of each operation."""

    def __init__(self) -> None:
        self._steady: dict[tuple[str, str], set[str]] = {}
        self._shapes: dict[tuple[str, str], set[_Shape]] = defaultdict(set)

    def learn(self, one: Iterable[tuple[str, Fields]], other: Iterable[tuple[str, Fields]]) -> None:
        """Compare two clean runs, each given as pairs of an operation and its fields."""
        ours, theirs = _values(one), _values(other)
        for field, values in ours.items():
            self._steady[field] = self._steady.get(field, values) & theirs[field]
            if replacements := theirs[field] - values:
                for value in values - theirs[field]:
                    shapes = (_Shape.of(value, replacement) for replacement in replacements)
                    self._shapes[field].add(max(shapes, key=_Shape.narrowness))

    def key(self, operation: str, fields: Fields) -> Key:
        """Equal for two calls or effects that differ only in what varies."""
        return tuple(
            (name, self._reduced((operation, name), without_times(value)))
            for name, value in sorted(fields.items())
        )

    def _reduced(self, field: tuple[str, str], value: str) -> str:
        if value in self._steady.get(field, ()):
            return value
        value = _UUID.sub("<id>", value)
        # Two random values can share a part by chance, so a wider shape from a later run wins.
        fitting = [shape for shape in self._shapes.get(field, ()) if shape.fits(value)]
        widest = min(fitting, key=_Shape.narrowness, default=None)
        return f"{widest.start}*{widest.end}" if widest else value


def _values(calls: Iterable[tuple[str, Fields]]) -> defaultdict[tuple[str, str], set[str]]:
    values = defaultdict(set)
    for operation, fields in calls:
        for name, value in fields.items():
            values[operation, name].add(without_times(value))
    return values
