"""How a double describes its calls. The checks and the views read only these values."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

import attrs

from opsim.journal.evidence import Evidence
from opsim.journal.keys import KeyRule
from opsim.masking import mask


class Kind(StrEnum):
    READ = "read"
    SET = "set"
    """Puts a resource in a state, so a repeat is harmless."""
    ACTION = "action"
    """Acts each time that it is accepted."""

    @classmethod
    def of_method(cls, method: str) -> "Kind":
        if method in ("GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "REPORT", "SEARCH"):
            return cls.READ
        return cls.SET if method in ("PUT", "DELETE") else cls.ACTION


@attrs.frozen(kw_only=True)
class Operation:
    double: str
    name: str
    kind: Kind
    key: KeyRule = attrs.field(factory=KeyRule)
    aliases: tuple[str, ...] = ()
    """Other names that rules and checks can use, such as the `POST /graphql` that carries it."""
    same: tuple[str, ...] = ()
    """The request fields that are compared to tell whether a call is a repeat. Empty means all."""
    unwrap: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    """Strips a protocol's envelope, such as JSON-RPC's `id`, from a request."""
    has_soft_errors: bool = False
    """Whether it can report a failure inside a 200."""
    labels: tuple[str, ...] = ()
    """Request fields that only name the call, such as `body.clientRef`, and are not compared."""
    cure: str | None = None
    """Advice on avoiding a duplicate. It replaces the advice that is derived from `key`."""
    read_hint: str | None = None
    """Where `kind` is only a guess: tells the user how to declare the operation a read."""


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Effect(dict[str, Any]):
    """What a call really changed. As a dict it holds `action` and the details."""

    action: str
    """In a word: "paid", "created"."""
    intent: Mapping[str, Any]
    """What the caller meant. Never its key or reference: a fresh one must not hide a duplicate."""
    resource: str | None = None
    """What was made or changed, where that is known."""
    reference: str | None = None
    """The caller's own id for it. Two effects with one reference are always a duplicate."""
    details: Mapping[str, Any] = attrs.field(factory=dict)
    """Shown in the journal and in reports."""
    evidence: Evidence | None = None
    """What the effect was inferred from. None if the double itself recorded it."""

    def __attrs_post_init__(self) -> None:
        self.update({"action": self.action, **self.details})

    def __repr__(self) -> str:
        return f"Effect({mask(self)})"
