"""What a double says of its calls. Everything above the doubles reads only these values."""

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
    """The request's fields that alone make two calls one thing. By default all do."""
    unwrap: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    """Gives a request without what only carries it, such as JSON-RPC's `id`."""
    has_soft_errors: bool = False
    """Whether it can report a failure inside a 200."""
    labels: tuple[str, ...] = ()
    """The request's fields, besides a key, that only name the call, such as `body.clientRef`."""
    cure: str | None = None
    """How a client avoids doing this twice, where the double knows better than its key rule."""
    read_hint: str | None = None
    """How the user can say that this changes nothing, where its kind is only a guess."""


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
    """The caller's own name for this one act. Two acts with one reference are never intended."""
    details: Mapping[str, Any] = attrs.field(factory=dict)
    """For people."""
    evidence: Evidence | None = None
    """None if the double itself saw the call act."""

    def __attrs_post_init__(self) -> None:
        self.update({"action": self.action, **self.details})

    def __repr__(self) -> str:
        return f"Effect({mask(self)})"
