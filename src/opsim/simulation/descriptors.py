"""Reusable recipes for one method's corpus."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import attrs

from opsim.corpus import ABSENT, Corpus, CorpusEntry, Key
from opsim.json_text import map_leaves
from opsim.masking import UUID
from opsim.values import leaves, plain

Input = TypeVar("Input", bound=Mapping[str, Any])
Output = TypeVar("Output")

_VARYING_PARTS = {
    "<uuid>": re.compile(rf"(?<![0-9a-f]){UUID}(?![0-9a-f])", re.I),
    "<timestamp>": re.compile(
        r"(?<!\d)\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d:?\d\d)?", re.ASCII
    ),
}


class _Describable(Protocol):
    def describe(self, descriptor: "Descriptor[Any, Any]") -> Corpus: ...


@attrs.frozen
class Descriptor(Generic[Input, Output]):
    """What identifies a call to `method`, and what a plausible answer to it is."""

    method: str
    key: str | Sequence[str] | Callable[[Input], object] = ()
    derive: Callable[[Input], Output] | None = None

    def apply_to(self, corpus: Corpus) -> None:
        parts = [self.key] if isinstance(self.key, str) or callable(self.key) else self.key
        key = Key.of(*parts)
        corpus.check_fields(key.fields)
        corpus.key, corpus.derive = key, self.derive
        corpus.index_by(key)

    def add(
        self, sim: _Describable, input: Input, output: Output = ABSENT, *, tenant: object = None
    ) -> CorpusEntry:
        """`Corpus.add`, with types that a checker can hold you to."""
        return sim.describe(self).add(input, output, tenant=tenant)


def llm_descriptor(
    method: str, *prompts: str, derive: Callable[[Mapping[str, Any]], Output] | None = None
) -> Descriptor[Mapping[str, Any], Output]:
    """Key on the prompts, with UUIDs and timestamps masked.

    Unless they are named, the prompts are the arguments that hold text, except `model`.
    """

    def key(input: Mapping[str, Any]) -> dict[str, Any]:
        if prompts:
            return {name: map_leaves(_without_varying, plain(input[name])) for name in prompts}
        return _texts(map_leaves(_without_varying, plain(input)))

    return Descriptor(method, key, derive)


def _texts(arguments: dict[str, Any]) -> dict[str, Any]:
    # `kwargs` may hold the prompts, and a temperature beside them.
    arguments = arguments | {"kwargs": None} | (arguments.get("kwargs") or {})
    return {name: v for name, v in arguments.items() if name != "model" and _has_text(v)}


def _has_text(value: Any) -> bool:
    return any(isinstance(leaf, str | bytes) for _, leaf in leaves(value))


def _without_varying(value: Any) -> Any:
    if isinstance(value, str):
        for placeholder, pattern in _VARYING_PARTS.items():
            value = pattern.sub(placeholder, value)
    return value
