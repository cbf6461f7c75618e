"""What makes two effects, or two requests, the same thing, to the explorer and the console."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Fields = dict[str, str]

INTENT = {
    "paid": ("amountMinor", "currency"),
    "created": ("serviceId", "title"),
    "noted": ("incidentId", "author", "body"),
    "moved": ("incidentId", "to"),
}
"""By action, the fields of an effect that say what the client meant.

Keys and references are left out on purpose: a fresh one must not hide a duplicate.
"""

_NAMES_A_THING = re.compile(r"(id|ref|reference|number|uri|url)$", re.IGNORECASE)
_NAMES_THE_CALL = re.compile(
    r"req|trace|span|correlation|time|duration|elapsed|took", re.IGNORECASE
)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from leaves(item, f"{path}.{name}")
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    else:
        yield path.removeprefix("."), value if isinstance(value, str) else repr(value)


def request_fields(request: Mapping[str, Any], tenant: str | None) -> Fields:
    """The target and the body. Headers say how a thing was asked, not what was."""
    asked = {part: request[part] for part in ("method", "path", "query", "body")}
    if isinstance(asked["body"], bytes):
        boundary = re.search(r'boundary="?([^";]+)', str(request["headers"].get("content-type")))
        if boundary:  # multipart's separator is random
            asked["body"] = asked["body"].replace(boundary[1].encode(), b"")
    return dict(leaves(asked)) | {"tenant": str(tenant)}


def reply_fields(reply: Any) -> Fields:
    """What an upstream's reply says of its action, and not of the call that carried it."""
    return {name: value for name, value in leaves(reply) if not _NAMES_THE_CALL.search(name)}


def identifiers(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if _NAMES_A_THING.search(name)}
