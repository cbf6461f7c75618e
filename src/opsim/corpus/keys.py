"""What part of an input identifies a call."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from opsim.values import freeze

ABSENT: Any = object()

KeyPart = str | Callable[[Any], Any]


def at_path(value: Any, path: str) -> Any:
    """Follow a dotted path through mappings, lists and attributes, or return ABSENT."""
    if type(value) is dict and path in value:
        return value[path]
    step, _, rest = path.partition(".")
    if value is None:
        return None
    if isinstance(value, Mapping):
        value = value.get(step, ABSENT)
    elif isinstance(value, list | tuple) and step.isdecimal():
        value = value[int(step)] if int(step) < len(value) else ABSENT
    elif type(value) in (str, bytes, list, tuple, int, float, bool) or step.startswith("_"):
        return ABSENT
    else:
        value = getattr(value, step, ABSENT)
    return at_path(value, rest) if rest and value is not ABSENT else value


def _frozen(value: Any) -> Hashable:
    return value if type(value) is str or value is ABSENT else freeze(value)


class Key(NamedTuple):
    """Some fields of the input, a function of it or, with neither, all of it."""

    fields: tuple[str, ...] = ()
    function: Callable[[Any], Any] | None = None

    @classmethod
    def of(cls, *parts: KeyPart) -> "Key":
        if len(parts) == 1 and callable(parts[0]):
            return cls(function=parts[0])
        if not all(isinstance(part, str) and part for part in parts):
            raise TypeError(f"a key is some field names or one function, not {parts!r}")
        return cls(tuple(map(str, parts)))

    def __bool__(self) -> bool:
        return bool(self.fields or self.function)

    def __call__(self, input: Any) -> Any:
        if self.function:
            return self.function(input)
        if not self.fields:
            return input
        return {f: value for f in self.fields if (value := at_path(input, f)) is not ABSENT}

    def frozen(self, input: Any) -> Hashable:
        """The input's key in hashable form. Every call passes here, so it builds no dict."""
        if not self.fields:
            return freeze(self(input) if self.function else input)  # type: ignore[no-any-return]
        if len(self.fields) == 1:
            return _frozen(at_path(input, self.fields[0]))
        return tuple([_frozen(at_path(input, field)) for field in self.fields])

    def frozen_value(self, key: Any) -> Hashable:
        """Like `frozen`, for a key that has already been taken from its input."""
        if self.fields and isinstance(key, Mapping) and key.keys() <= set(self.fields):
            values = tuple(_frozen(key.get(field, ABSENT)) for field in self.fields)
            return values if len(values) > 1 else values[0]
        return freeze(key)  # type: ignore[no-any-return]

    def explicit(self, key: Any) -> Any:
        """Expand an entry's explicit key, in which `gold` is short for `{plan: gold}`."""
        if not self.fields or (isinstance(key, Mapping) and key.keys() <= set(self.fields)):
            return key
        values = [key] if len(self.fields) == 1 else key
        if isinstance(values, list | tuple) and len(values) == len(self.fields):
            return dict(zip(self.fields, values, strict=True))
        return key
