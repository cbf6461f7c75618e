"""Reading the parts of a request, strictly."""

import re
from collections.abc import Collection
from typing import Any, TypeVar

from aiohttp import web

from opsim.documents import MAX_BYTES
from opsim.wire.http.replies import RefusalError
from opsim_contracts import InvalidInputError, wire
from opsim_contracts.constraints import quote

T = TypeVar("T")

ADMIN_PATH = "/sim/admin"
_INTEGER = re.compile(r"-?[0-9]{1,4000}")
_NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


async def read_body(request: web.Request, cls: type[T]) -> T:
    if request.content_type != "application/json":
        given = quote(request.headers.get("Content-Type", "missing"))
        raise RefusalError.of_status(415, f"Content-Type must be application/json, not {given}")
    return wire.STRICT.loads(await request.read(), cls)


def read_header(request: web.Request, name: str) -> str | None:
    values = request.headers.getall(name, [])
    if len(values) > 1:
        raise InvalidInputError([(name, "is given twice")])
    return values[0].strip(" \t") if values else None


def read_query(request: web.Request, numbers: Collection[str] = ()) -> dict[str, Any]:
    """The query's values: strings, but for those in `numbers` that are written as numbers."""
    values: dict[str, Any] = {}
    for name, value in request.query.items():
        if name in values:
            raise InvalidInputError([(quote(name), "is given twice")])
        values[name] = _number(value) if name in numbers else value
    return values


def _number(text: str) -> float | str:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else text


async def read_admin_body(request: web.Request) -> dict[str, Any]:
    """JSON whatever its label, so that `curl -d` needs no header. The guard keeps forms out."""
    body = await request.clone(client_max_size=MAX_BYTES).read()
    return wire.parse_object(body.removeprefix(b"\xef\xbb\xbf"))
