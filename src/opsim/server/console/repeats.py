"""Which effects do again what an earlier one did."""

import attrs
import orjson

from opsim.journal import Call
from opsim.journal.http import HttpInput

# By action, the fields that make two effects the same thing. A status can only be reached again by
# way of another, so a move is never a repeat.
_SAME_THING = {
    "paid": ("clientRef",),
    "created": ("serviceId", "title"),
    "noted": ("incidentId", "author", "body"),
}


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
    target = [asked[part] for part in ("method", "path", "query", "body")]
    thing = hash((*scope, orjson.dumps(target, default=repr, option=orjson.OPT_SORT_KEYS)))
    if not (key := asked["headers"].get("idempotency-key")):
        return Deed(thing, call.seq)
    reply = effect.get("reply")
    return Deed(thing, hash((thing, str(key), isinstance(reply, dict) and str(reply.get("id")))))
