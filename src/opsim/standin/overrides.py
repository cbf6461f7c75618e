"""The user's settings for an API's operations, each under a glob of operation names."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from opsim.journal import DeclaredKeys, Kind
from opsim.journal.operations import matches
from opsim_contracts import wire
from opsim_contracts.constraints import quote

_PARTS = ("body", "query", "headers", "path")


def as_texts(value: Any, name: str) -> tuple[str, ...]:
    """One text, or a list of them. Raises ValueError."""
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    if value is not None and not all(isinstance(item, str) for item in items):
        raise ValueError(f"{name} must be a text or a list of texts, not {quote(value)}")
    return () if value is None else tuple(items)


@attrs.frozen(kw_only=True)
class _OperationSettings:
    kind: Kind | None = None
    key: Any = None
    same: Any = None
    reply: Any = None
    soft_error: Any = None


@attrs.define
class Overrides:
    keys: DeclaredKeys = attrs.field(factory=DeclaredKeys)
    _settings: list[tuple[str, str, Any]] = attrs.field(factory=list)
    """Tuples of a glob, a setting's name and its value."""

    @property
    def globs(self) -> list[str]:
        return [*self.keys.globs, *(glob for glob, _, _ in self._settings)]

    @property
    def reads(self) -> list[str]:
        """The globs of the operations that the user has declared to be reads."""
        return [glob for glob, _, value in self._settings if value is Kind.READ]

    @property
    def same(self) -> list[tuple[str, str]]:
        """Each field named in a `same` setting, with that setting's glob."""
        given = [(glob, value) for glob, name, value in self._settings if name == "same"]
        return [(field, glob) for glob, fields in given for field in fields or ()]

    def add(
        self,
        *,
        read: Iterable[str] = (),
        key: Iterable[str] = (),
        operations: Mapping[str, Any] = {},
    ) -> None:
        """Add settings as they are written in opsim.yaml. Raises ValueError."""
        self.keys |= DeclaredKeys.parse(key)
        self._settings += [(glob, "kind", Kind.READ) for glob in as_texts(read, "read")]
        for glob, value in operations.items():
            place = f"operations.{glob}"
            written = wire.BY_HAND.read(value or {}, _OperationSettings, name=place)
            fields = as_texts(written.key, f"{place}.key")
            self.keys |= DeclaredKeys.parse([f"{glob}={field}" for field in fields])
            if not isinstance(written.reply, dict | None):
                raise ValueError(f"{place}.reply must be a mapping, not {quote(written.reply)}")
            same = tuple(
                _parse_same_field(text, place) for text in as_texts(written.same, f"{place}.same")
            )
            settings = attrs.asdict(written, recurse=False) | {"same": same or None}
            self._settings += [(glob, name, value) for name, value in settings.items()]

    def get(self, setting: str, names: Iterable[str]) -> Any:
        """A setting's value for the operation with these names, or None.

        The glob with the most literal characters wins, and among equals the one added last.
        """
        candidates = [
            (len(glob.replace("*", "")), "*" not in glob, place, value)
            for place, (glob, name, value) in enumerate(self._settings)
            if name == setting and value is not None and any(matches(glob, n) for n in names)
        ]
        return max(candidates)[-1] if candidates else None


def _parse_same_field(text: str, place: str) -> str:
    part, dot, name = text.partition(".")
    if part not in _PARTS:
        hint = wire.suggestion(part, _PARTS)
        raise ValueError(f"{place}.same: {quote(text)} starts with no part of a request; {hint}")
    if part == "path" and dot:
        raise ValueError(f"{place}.same: a path counts as a whole; write path, not {quote(text)}")
    return f"{part}{dot}{name.lower() if part == 'headers' else name}"
