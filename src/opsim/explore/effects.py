"""What makes two effects, or two requests, the same thing."""

import re
from collections.abc import Iterator
from typing import Any

from opsim.explore.varying import Fields, leaves, without_now
from opsim.journal import Entry

# The fields of each double's effect that carry the client's intent. Keys and references are left
# out on purpose: a fresh one must not hide a duplicate.
_INTENT = {
    "paid": ("amountMinor", "currency"),
    "created": ("serviceId", "title"),
    "noted": ("incidentId", "author", "body"),
    "moved": ("incidentId", "to"),
}
_OUR_OPERATIONS = ("rail.submit", "incidents.create", "incidents.add_note", "incidents.set_status")
_NAMES_A_THING = re.compile(r"(id|ref|reference|number|uri|url)$", re.IGNORECASE)
_NAMES_THE_CALL = re.compile(
    r"req|trace|span|correlation|time|duration|elapsed|took", re.IGNORECASE
)


def is_ours(entry: Entry) -> bool:
    """Whether the rail or the operations API made this effect, and not some other double."""
    return entry.operation in _OUR_OPERATIONS and (entry.effect or {}).get("action") in _INTENT


def request_fields(entry: Entry) -> Fields:
    """The target and the body. Headers say how a thing was asked, not what was."""
    asked = {part: entry.input[part] for part in ("method", "path", "query", "body")}
    if isinstance(asked["body"], bytes):
        boundary = re.search(
            r'boundary="?([^";]+)', str(entry.input["headers"].get("content-type"))
        )
        if boundary:  # multipart's separator is random
            asked["body"] = asked["body"].replace(boundary[1].encode(), b"")
    return dict(leaves(asked)) | {"tenant": str(entry.tenant)}


def effect_fields(entries: list[Entry]) -> Iterator[tuple[Entry, Fields]]:
    created: dict[str, str] = {}
    for entry in entries:
        if entry.effect is None:
            continue
        if not is_ours(entry):
            yield entry, request_fields(entry)
            continue
        effect = entry.effect
        fields = {name: str(effect[name]) for name in _INTENT[effect["action"]]}
        if effect["action"] == "created":
            created[effect["incidentId"]] = f"{effect['serviceId']}: {effect['title']}"
        # An incident's id follows from its key, which may differ under faults. Its title does not.
        fields = {name: created.get(value, value) for name, value in fields.items()}
        yield entry, fields | ({} if effect["action"] == "paid" else {"tenant": str(entry.tenant)})


def acted_twice(first_reply: Any, second_reply: Any) -> bool:
    """Whether a real upstream's replies to one idempotency key tell of two separate actions."""
    first, second = dict(leaves(first_reply)), dict(leaves(second_reply))
    shared = [name for name in first.keys() & second.keys() if not _NAMES_THE_CALL.search(name)]
    if identifiers := [name for name in shared if _NAMES_A_THING.search(name)]:
        return any(first[name] != second[name] for name in identifiers)
    # With no id to go by, a number that moved (a count, a balance) is the evidence. A word that
    # changed is not: a replay may well say "duplicate".
    return any(_numbers(first[name]) != _numbers(second[name]) for name in shared)


def _numbers(text: str) -> list[str]:
    return re.findall(r"\d+", without_now(text))
