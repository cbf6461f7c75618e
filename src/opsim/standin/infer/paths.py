"""Splits path templates into segments, so that an item's path can be matched to its collection."""

import re
from collections.abc import Mapping, Sequence
from typing import Self

import attrs

from opsim.standin.infer.names import singular
from opsim.standin.routes import parameter_names

ANY = "{}"
Pattern = tuple[str, ...]
"""A template's segments, with ANY for each parameter: `("orders", ANY, "lines")`."""

_FORMAT_SUFFIX = re.compile(
    r"\.(json|\{[^{}]*\})$|(?<=[^/]{2})\{(format|ext\w*|mediaTypeExtension)\}$"
)
_ODATA_KEY = re.compile(r"\('?(\{[^{}]*\})'?\)")
_PARAMETER = re.compile(r"\{[^{}]*\}")


@attrs.frozen
class Template:
    segments: tuple[str, ...]
    pattern: Pattern

    @classmethod
    def parse(cls, text: str) -> Self:
        """`/pets/{id}.json`, `/pets/{id}/` and `/pets({id})` are all `/pets/{id}`."""
        text = _ODATA_KEY.sub(r"/\1", _FORMAT_SUFFIX.sub("", text.rstrip("/")))
        segments = tuple(filter(None, text.replace("}:", "}/").split("/")))
        return cls(segments, tuple(_PARAMETER.sub(ANY, each) for each in segments))

    def parameter_at(self, position: int) -> str:
        return parameter_names(self.segments[position])[0]

    def fill(self, values: Mapping[str, str]) -> list[str]:
        """The segments, with each parameter replaced by its value."""
        return [
            _PARAMETER.sub(lambda found: values.get(found[0][1:-1], ""), segment)
            for segment in self.segments
        ]


def noun_of(pattern: Pattern) -> str:
    """The last fixed segment in the singular: `line` for `/orders/{id}/lines/{line}`."""
    return next((singular(each) for each in reversed(pattern) if ANY not in each), "")


def matches_pattern(segments: Sequence[str], pattern: Pattern) -> bool:
    return len(segments) == len(pattern) and all(
        ANY in wanted or wanted == given for given, wanted in zip(segments, pattern, strict=True)
    )
