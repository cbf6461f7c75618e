"""What stand-ins add to the admin API: their state, and the console's masked view of it."""

import hashlib
from collections.abc import Mapping
from itertools import islice
from typing import Any

import attrs
from aiohttp import web

from opsim.json_text import dump_json
from opsim.masking import Masking
from opsim.standin.infer import without_aside
from opsim.standin.service import Service
from opsim.standin.store import Resource
from opsim.wire.http import RefusalError, json_reply, read_admin_body, read_query
from opsim_contracts import wire
from opsim_contracts.constraints import between, quote

_MAX_COLLECTIONS = 200
_MAX_RECORD_BYTES = 16_000


@attrs.frozen(kw_only=True)
class OverviewQuery:
    collection: str | None = None
    last: int = attrs.field(default=50, validator=between(1, 500))


def _masked(key: str, resource: Resource, masking: Masking) -> dict[str, Any]:
    record = "(too large to show)"
    if len(resource.json) <= _MAX_RECORD_BYTES:
        # Mask the record first: that teaches the masker its secrets, and the id may be one.
        record = masking.mask(without_aside(resource.record), "body")
    return {"id": masking.mask(key), "status": resource.status.name.lower(), "record": record}


@attrs.frozen
class StateRoutes:
    _services: Mapping[str, Service]

    def table(self) -> list[web.RouteDef]:
        paths = "/state", "/state/{api}"
        return [
            *(route for p in paths for route in (web.get(p, self._read), web.put(p, self._load))),
            web.get("/resources", self._overview),
        ]

    async def _read(self, request: web.Request) -> web.Response:
        return json_reply(dump_json(self._service(request).read_state()))

    async def _load(self, request: web.Request) -> web.Response:
        service, state = self._service(request), await read_admin_body(request)
        try:
            service.load_state(state)
        except ValueError as error:
            raise RefusalError(400, "invalid_input", str(error)) from None
        return await self._read(request)

    async def _overview(self, request: web.Request) -> web.Response:
        query = wire.STRICT.read(read_query(request, ("last",)), OverviewQuery)
        collections, more = list[dict[str, Any]](), 0
        shown, resources = None, list[dict[str, Any]]()
        for api, service in self._services.items():
            if not (memory := service.memory):
                continue
            places, mask = iter(memory), service.masking.mask
            for place in islice(places, _MAX_COLLECTIONS):
                # A hash, since the path can hold a secret.
                collection_id = hashlib.sha256(repr((api, place)).encode()).hexdigest()[:16]
                stored = memory.at(place)
                if shown is None and query.collection in (None, collection_id):
                    newest = islice(reversed(stored.items()), query.last)
                    shown = collection_id
                    resources = [_masked(*pair, service.masking) for pair in newest]
                where = {"api": api, "tenant": mask(place.tenant) or None, "path": mask(place.path)}
                collections.append({"id": collection_id, **where, "count": len(stored)})
            more += sum(1 for _ in places)
        listed = {"apis": list(self._services), "collections": collections, "moreCollections": more}
        return json_reply(dump_json(listed | {"collection": shown, "resources": resources}))

    def _service(self, request: web.Request) -> Service:
        only = next(iter(self._services)) if len(self._services) == 1 else ""
        if (name := request.match_info.get("api", only)) not in self._services:
            hint = wire.suggestion(name, self._services)
            raise RefusalError.of_status(
                404, f"/state/NAME names an API, not {quote(name)}; {hint}"
            )
        return self._services[name]
