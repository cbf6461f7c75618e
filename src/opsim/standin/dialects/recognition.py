"""Which dialect a request is in."""

from aiohttp import web

from opsim.standin.dialects.aws import Aws
from opsim.standin.dialects.dialect import Dialect, Reading
from opsim.standin.dialects.graphql import GraphQl
from opsim.standin.dialects.jsonrpc import JsonRpc
from opsim.standin.dialects.oauth import OAuth
from opsim.standin.dialects.relative import Relative

DIALECTS: tuple[Dialect, ...] = (Aws(), JsonRpc(), GraphQl(), OAuth(), Relative())


def recognise(request: web.Request, body: bytes) -> Reading | None:
    """The reading of the first dialect that recognises the request."""
    for dialect in DIALECTS:
        if reading := dialect.read(request, body):
            return reading
    return None
