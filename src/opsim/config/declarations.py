"""Reads what the user says of operations, in flags or under `operations` in opsim.yaml."""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

import attrs

from opsim.documents import as_mapping
from opsim.model import Declarations, Kind
from opsim_contracts import wire
from opsim_contracts.constraints import quote

_PARTS = ("body", "query", "headers", "path")
_KEY_FIELD = re.compile(r"(headers?|query|body)\.(\S.*)", re.IGNORECASE)

Entry = tuple[str, str, Any]


class Does(StrEnum):
    """What an operation does to a collection of resources."""

    CREATE = "create"
    LIST = "list"
    GET = "get"
    UPDATE = "update"
    DELETE = "delete"
    ACT = "act"
    """Something is done to an item, such as `confirm`, and the reply is that item."""
    NOTHING = "nothing"


@attrs.frozen(kw_only=True)
class _OperationSettings:
    kind: Kind | None = None
    key: Any = None
    same: Any = None
    ignore: Any = None
    does: Does | None = None
    collection: str | None = None
    reply: Any = None
    soft_error: Any = None


def as_texts(value: Any, name: str) -> tuple[str, ...]:
    """One text, or a list of them. Raises ValueError."""
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    if value is not None and not all(isinstance(item, str) for item in items):
        raise ValueError(f"{name} must be a text or a list of texts, not {quote(value)}")
    return () if value is None else tuple(items)


def parse_declarations(
    *, read: Any = (), kind: Any = (), key: Any = (), ignore: Any = (), operations: Any = None
) -> Declarations:
    """The arguments are named as in opsim.yaml. Raises ValueError."""
    entries: list[Entry] = [(glob, "kind", Kind.READ) for glob in as_texts(read, "read")]
    entries += map(_kind, as_texts(kind, "kind"))
    entries += map(_key, as_texts(key, "key"))
    entries += map(_ignored, as_texts(ignore, "ignore"))
    for glob, settings in as_mapping(operations, "operations").items():
        entries += _settings(glob, settings)
    keys = [(glob, field) for glob, setting, field in entries if setting == "key"]
    for glob, field in keys:
        if field != "none" and (glob, "none") in keys:
            raise ValueError(
                f"the key of {quote(glob)} is given both as none and as {field}; keep one"
            )
    return Declarations(tuple(entries))


def _settings(glob: str, value: Any) -> Iterator[Entry]:
    place = f"operations.{glob}"
    given = attrs.asdict(
        wire.BY_HAND.read(value or {}, _OperationSettings, name=place), recurse=False
    )
    if not isinstance(given["reply"], dict | None):
        raise ValueError(f"{place}.reply must be a mapping, not {quote(given['reply'])}")
    if given["collection"] and not given["does"]:
        raise ValueError(f"{place}.collection needs does, to say what it does there")
    yield from (_key(f"{glob}={text}") for text in as_texts(given.pop("key"), f"{place}.key"))
    for text in as_texts(given.pop("ignore"), f"{place}.ignore"):
        yield _ignored(f"{glob}={text}")
    same = as_texts(given["same"], f"{place}.same")
    given["same"] = tuple(_same_field(text, place) for text in same) or None
    yield from ((glob, name, value) for name, value in given.items() if value is not None)


def _split(text: str) -> tuple[str, str]:
    glob, _, value = text.rpartition("=")
    return glob.strip() or "*", value.strip()


def _kind(text: str) -> Entry:
    glob, kind = _split(text)
    if "=" not in text or kind.lower() not in tuple(Kind):
        raise ValueError(f"a kind is GLOB=read, GLOB=set or GLOB=action, not {quote(text)}")
    return glob, "kind", Kind(kind.lower())


def _key(text: str) -> Entry:
    glob, field = _split(text)
    if field.lower() == "none":
        return glob, "key", "none"
    if not (parts := _KEY_FIELD.fullmatch(field)):
        raise ValueError(
            "a key is [GLOB=]FIELD, where FIELD is like headers.idempotency-key, body.dedup_key "
            f"or query.request_id, or is none; not {quote(text)}"
        )
    place, name = parts[1].lower(), parts[2]
    return (
        glob,
        "key",
        f"headers.{name.lower()}" if place.startswith("header") else f"{place}.{name}",
    )


def _ignored(text: str) -> Entry:
    glob, field = _split(text)
    if not field:
        raise ValueError(
            f"to ignore a field, write [GLOB=]FIELD, as in body.attempt; not {quote(text)}"
        )
    return glob, "ignore", field.lower() if field.lower().startswith("headers.") else field


def _same_field(text: str, place: str) -> str:
    part, dot, name = text.partition(".")
    if part not in _PARTS:
        hint = wire.suggestion(part, _PARTS)
        raise ValueError(f"{place}.same: {quote(text)} starts with no part of a request; {hint}")
    if part == "path" and dot:
        raise ValueError(f"{place}.same: a path counts as a whole; write path, not {quote(text)}")
    return f"{part}{dot}{name.lower() if part == 'headers' else name}"
