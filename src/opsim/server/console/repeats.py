"""Which effects do again what an earlier one did."""

import attrs

from opsim.journal import Call
from opsim.journal.http import HttpInput
from opsim.journal.sameness import INTENT, identifiers, reply_fields, request_fields

# With no clean run to compare, equal amounts may well be intended: only a reference tells. A status
# can only be reached again by way of another, so a move is never a repeat.
_SAME_THING = {**INTENT, "paid": ("clientRef",), "moved": ()}


@attrs.frozen
class Deed:
    """Hashes only, so that remembering a call does not keep its body alive."""

    thing: int
    attempt: int
    """Effects that share this are one effect, replayed."""


def deed_of(call: Call) -> Deed:
    effect, scope = call.effect or {}, (call.operation, call.tenant)
    if fields := _SAME_THING.get(str(effect.get("action"))):
        return Deed(hash((*scope, *map(str, map(effect.get, fields)))), call.seq)
    asked = call.input() if effect.get("action") == "accepted" else None
    if not isinstance(asked, HttpInput):
        return Deed(call.seq, call.seq)
    # A stand-in keeps no keys, so it accepts every attempt. The real API would replay its reply,
    # unless an upstream's new id shows that it did not.
    thing = hash((call.operation, frozenset(request_fields(asked, call.tenant).items())))
    if not (key := asked["headers"].get("idempotency-key")):
        return Deed(thing, call.seq)
    made = identifiers(reply_fields(effect.get("reply")))
    return Deed(thing, hash((thing, str(key), frozenset(made.items()))))
