"""Finds what serves a path, among templates such as `/pets/{id}.json`."""

import re
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar
from urllib.parse import unquote

T = TypeVar("T")
_PARAMETER = re.compile(r"\{([^{}/]+)\}")


def parameter_names(template: str) -> list[str]:
    return _PARAMETER.findall(template)


class Routes(Generic[T]):
    """A tree of segments, so that a look-up costs the same among 5 operations or 5,000."""

    def __init__(self) -> None:
        self._literal: dict[str, Routes[T]] = {}
        self._templated: dict[tuple[str, ...], Routes[T]] = {}
        """Keyed by the literal texts around the segment's parameters, the longest first."""
        self._targets: dict[str, list[T]] = {}

    def add(self, method: str, template: str, target: T) -> None:
        node = self
        for segment in template.split("/"):
            literals = tuple(map(unquote, _PARAMETER.split(segment)[::2]))
            if len(literals) == 1:
                node = node._literal.setdefault(literals[0], Routes())
                continue
            if literals not in node._templated:
                branches = [*node._templated.items(), (literals, Routes[T]())]
                node._templated = dict(sorted(branches, key=lambda b: -len("".join(b[0]))))
            node = node._templated[literals]
        if target not in (targets := node._targets.setdefault(method, [])):
            targets.append(target)

    def find(self, method: str, raw_path: str) -> Iterator[tuple[T, tuple[str, ...]]]:
        """Each target with its parameters' values, still escaped. The most literal comes first."""
        return self._find(method, raw_path.split("/"), ())

    def _find(
        self, method: str, segments: Sequence[str], values: tuple[str, ...]
    ) -> Iterator[tuple[T, tuple[str, ...]]]:
        if not segments:
            yield from ((target, values) for target in self._targets.get(method, ()))
            return
        plain = unquote(segments[0])
        if node := self._literal.get(plain):
            yield from node._find(method, segments[1:], values)
        for literals, node in self._templated.items():
            # Some clients escape the template's own text too, such as the colon of `{id}:cancel`.
            found = _parameter_values(literals, segments[0]) or _parameter_values(
                literals, plain.replace("%", "%25")
            )
            if found:
                yield from node._find(method, segments[1:], (*values, *found))


def _parameter_values(literals: Sequence[str], segment: str) -> list[str] | None:
    """The non-empty texts between `literals`, or None if the segment does not match them."""
    first, *middle, last = literals
    if not (segment.startswith(first) and segment.endswith(last)):
        return None
    rest, values = segment[len(first) : len(segment) - len(last)], []
    for text in middle:
        if (end := rest.find(text, 1)) < 0:
            return None
        values.append(rest[:end])
        rest = rest[end + len(text) :]
    return [*values, rest] if rest else None
