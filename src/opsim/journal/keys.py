"""Idempotency keys: where an operation honours one, and who says so."""

import functools
import re
from collections.abc import Iterable

import attrs

from opsim.journal.operations import matches
from opsim_contracts.constraints import quote

_FIELD = re.compile(r"(headers?|query|body)\.(\S.*)", re.IGNORECASE)
_NOT_A_LETTER = re.compile(r"[^a-z]")
_KEY_NAME = re.compile(
    r"(idempoten(cy|ce|t)(key|token|id|guid)?|dedup(e|lication)?(key|id|string|token)"
    r"|(paypal|repeatability)requestid|(client|unique)requesttoken)$"
    r"|^x?(clienttoken|callerreference)$"
)
_MAYBE_KEY_NAME = re.compile(r"^x?(client|unique)?request(id|key|token|uuid)$")


@attrs.frozen
class KeyRule:
    """Where an operation honours an idempotency key.

    With a `source` and no `fields` it honours none. Without a `source`, nobody knows.
    """

    fields: tuple[str, ...] = ()
    """Such as `headers.idempotency-key` or `body.dedup_key`."""
    source: str | None = None
    """Who says so, such as "declared" for the user."""
    across_operations: bool = False
    """A key that one operation has seen is used up for the others too."""
    merges: bool = False
    """A different request under a used key gets the first one's reply, and is not refused."""

    def __str__(self) -> str:
        if self.source is None:
            return "no key known"
        honoured = f"key in {' or '.join(self.fields)}" if self.fields else "honours no key"
        return f"{honoured} ({self.source})"


@functools.lru_cache(maxsize=1024)
def is_key_name(name: str) -> bool:
    """Whether a field with this name is meant as an idempotency key."""
    return bool(_KEY_NAME.search(_NOT_A_LETTER.sub("", name.lower())))


@functools.lru_cache(maxsize=1024)
def may_be_key_name(name: str) -> bool:
    """`request_id` is a key in some APIs, and only a label for tracing in others."""
    return bool(_MAYBE_KEY_NAME.search(_NOT_A_LETTER.sub("", name.lower())))


@attrs.frozen
class DeclaredKeys:
    """The keys that the user has declared, as with `--key`."""

    pairs: tuple[tuple[str, str], ...] = ()
    """Each is a glob of operations, and a field or `none`."""

    @classmethod
    def parse(
        cls, declarations: Iterable[str] | str = (), headers: Iterable[str] | str = ()
    ) -> "DeclaredKeys":
        """Read each `[GLOB=]FIELD`. `headers` are bare names. Raises ValueError."""
        texts = [*_as_list(declarations), *(f"headers.{name}" for name in _as_list(headers))]
        pairs = tuple(dict.fromkeys(map(_parse_declaration, texts)))
        for glob, field in pairs:
            if field != "none" and (glob, "none") in pairs:
                raise ValueError(
                    f"the key of {quote(glob)} is given both as none and as {field}; keep one"
                )
        return cls(pairs)

    def __or__(self, other: "DeclaredKeys") -> "DeclaredKeys":
        return DeclaredKeys(self.pairs + other.pairs)

    @property
    def globs(self) -> list[str]:
        return [glob for glob, _ in self.pairs]

    def rule_for(self, *names: str) -> KeyRule | None:
        """The rule of the narrowest glob that matches one of an operation's names."""
        fitting = [glob for glob in self.globs if any(matches(glob, name) for name in names)]
        if not fitting:
            return None
        narrowest = max(fitting, key=lambda glob: len(glob.replace("*", "")))
        fields = (field for glob, field in self.pairs if glob == narrowest and field != "none")
        return KeyRule(tuple(dict.fromkeys(fields)), "declared")


def _as_list(texts: Iterable[str] | str) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _parse_declaration(text: str) -> tuple[str, str]:
    glob, _, field = (part.strip() for part in text.rpartition("="))
    if field.lower() == "none":
        return glob or "*", "none"
    if not (parts := _FIELD.fullmatch(field)):
        raise ValueError(
            "a key is [GLOB=]FIELD, where FIELD is like headers.idempotency-key, body.dedup_key "
            f"or query.request_id, or is none; not {quote(text)}"
        )
    place, name = parts[1].lower(), parts[2]
    is_header = place.startswith("header")
    return glob or "*", f"headers.{name.lower()}" if is_header else f"{place}.{name}"
