"""The simulator, assembled."""

import functools
from collections.abc import Sequence
from pathlib import Path

import orjson
from aiohttp import web

from opsim.backend.pool import Pool
from opsim.backend.reads import Reads
from opsim.backend.routes import STORES, Stores, routes
from opsim.backend.writes import Writes
from opsim.documents import read_document
from opsim.replies import json_reply
from opsim.server import Rig

OPERATIONS = tuple(route.kwargs["name"] for route in routes if isinstance(route, web.RouteDef))


def create_app(pool: Pool, rig: Rig, own_paths: Sequence[str] = ()) -> web.Application:
    """The operations API inside `rig`. `own_paths` are left for the caller to serve."""
    app = web.Application()
    app[STORES] = Stores(Reads(pool), Writes(pool), rig.clock)
    app.add_routes(routes)
    app.router.add_get("/openapi.json", _describe)
    return rig.wrap(
        app,
        faults_under="/sim/v1/",
        own_paths=(*own_paths, "/openapi.json"),
        transactional=True,
        echo_correlation=True,
    )


@functools.cache
def _openapi() -> bytes:
    return orjson.dumps(read_document(Path(__file__).with_name("openapi.yaml")))


async def _describe(_request: web.Request) -> web.Response:
    return json_reply(_openapi())
