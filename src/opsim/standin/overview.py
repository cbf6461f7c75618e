"""The console's view of stored resources: the collections, and one's newest records, masked."""

import hashlib
from collections.abc import Mapping
from itertools import islice
from typing import Any

import attrs
from aiohttp import web

from opsim.json_text import dump_json
from opsim.masking import Masking
from opsim.replies import json_reply
from opsim.server.inputs import read_query
from opsim.standin.service import Service
from opsim.standin.state.memory import Resource
from opsim.standin.state.records import without_aside
from opsim_contracts import wire
from opsim_contracts.constraints import between

_MAX_COLLECTIONS = 200
_MAX_RECORD_BYTES = 16_000


@attrs.frozen(kw_only=True)
class OverviewQuery:
    collection: str | None = None
    last: int = attrs.field(default=50, validator=between(1, 500))


async def read_overview(services: Mapping[str, Service], request: web.Request) -> web.Response:
    query = wire.STRICT.read(read_query(request, ("last",)), OverviewQuery)
    collections, more = list[dict[str, Any]](), 0
    shown, resources = None, list[dict[str, Any]]()
    for api, service in services.items():
        if not (memory := service.memory):
            continue
        places, mask = iter(memory), service.masking.mask
        for place in islice(places, _MAX_COLLECTIONS):
            # A hash, since the path can hold a secret.
            collection_id = hashlib.sha256(repr((api, place)).encode()).hexdigest()[:16]
            stored = memory.at(place)
            if shown is None and query.collection in (None, collection_id):
                newest = islice(reversed(stored.items()), query.last)
                shown, resources = (
                    collection_id,
                    [_masked(*pair, service.masking) for pair in newest],
                )
            where = {"api": api, "tenant": mask(place.tenant) or None, "path": mask(place.path)}
            collections.append({"id": collection_id, **where, "count": len(stored)})
        more += sum(1 for _ in places)
    listed = {"apis": list(services), "collections": collections, "moreCollections": more}
    return json_reply(dump_json(listed | {"collection": shown, "resources": resources}))


def _masked(key: str, resource: Resource, masking: Masking) -> dict[str, Any]:
    record = "(too large to show)"
    if len(resource.json) <= _MAX_RECORD_BYTES:
        # Mask the record first: that teaches the masker its secrets, and the id may be one.
        record = masking.mask(without_aside(resource.record), "body")
    return {"id": masking.mask(key), "status": resource.status.name.lower(), "record": record}
