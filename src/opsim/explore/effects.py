"""A run's effects, in a form that can be compared with another run's."""

import re
from collections.abc import Iterator
from typing import Any

from opsim.explore.varying import without_now
from opsim.journal import Entry
from opsim.journal.sameness import INTENT, Fields, identifiers, reply_fields, request_fields

_OUR_OPERATIONS = ("rail.submit", "incidents.create", "incidents.add_note", "incidents.set_status")


def is_ours(entry: Entry) -> bool:
    """Whether the rail or the operations API made this effect, and not some other double."""
    return entry.operation in _OUR_OPERATIONS and (entry.effect or {}).get("action") in INTENT


def effect_fields(entries: list[Entry]) -> Iterator[tuple[Entry, Fields]]:
    created: dict[str, str] = {}
    for entry in entries:
        if entry.effect is None:
            continue
        if not is_ours(entry):
            yield entry, request_fields(entry.input, entry.tenant)
            continue
        effect = entry.effect
        fields = {name: str(effect[name]) for name in INTENT[effect["action"]]}
        if effect["action"] == "created":
            created[effect["incidentId"]] = f"{effect['serviceId']}: {effect['title']}"
        # An incident's id follows from its key, which may differ under faults. Its title does not.
        fields = {name: created.get(value, value) for name, value in fields.items()}
        yield entry, fields | ({} if effect["action"] == "paid" else {"tenant": str(entry.tenant)})


def acted_twice(first_reply: Any, second_reply: Any) -> bool:
    """Whether a real upstream's replies to one idempotency key tell of two separate actions."""
    first, second = reply_fields(first_reply), reply_fields(second_reply)
    shared = first.keys() & second.keys()
    if names := shared & identifiers(first).keys():
        return any(first[name] != second[name] for name in names)
    # With no id to go by, a number that moved (a count, a balance) is the evidence. A word that
    # changed is not: a replay may well say "duplicate".
    return any(_numbers(first[name]) != _numbers(second[name]) for name in shared)


def _numbers(text: str) -> list[str]:
    return re.findall(r"\d+", without_now(text))
