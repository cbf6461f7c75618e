"""Whatever a route raises becomes an ApiError, and never a stack trace."""

import asyncio
import logging
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from opsim.model import UnknownOperationError
from opsim.wire.http.exchange import CURRENT, too_large
from opsim.wire.http.faults import RECORD
from opsim.wire.http.replies import CORRELATION_ID, KeyReusedError, RefusalError
from opsim_contracts import InvalidInputError
from opsim_contracts.constraints import quote

_REFUSALS = (RefusalError, InvalidInputError, UnknownOperationError, web.HTTPError)
_log = logging.getLogger("opsim")


def route_runner(on_crash: Callable[[Exception], None], *, transactional: bool) -> Middleware:
    """Goes inside the faults, so that a refusal is a reply which they can spoil like any other."""

    async def run_route(request: web.Request, handler: Handler) -> web.StreamResponse:
        exchange = CURRENT.get(None) if transactional else None
        if exchange:
            exchange.in_transaction = True
        try:
            return await handler(request)
        except _REFUSALS as error:
            if isinstance(error, KeyReusedError):
                request[RECORD].key_reused = True
            return _as_refusal(request, error).reply(request)
        except web.HTTPException as redirect:
            return web.Response(status=redirect.status, headers=redirect.headers)
        except Exception as error:
            on_crash(error)
            return _crash_reply(request, error)
        finally:
            if exchange:
                exchange.in_transaction = False
                if exchange.ended:
                    raise asyncio.CancelledError

    return run_route


def _crash_reply(request: web.Request, error: Exception) -> web.Response:
    if record := request.get(RECORD):
        record.error = f"{type(error).__name__}: {error}"
    _log.error("a double crashed on request %s", request[CORRELATION_ID], exc_info=error)
    return RefusalError.of_status(500, "the double crashed; see its log").reply(request)


def _as_refusal(request: web.Request, error: Exception) -> RefusalError:
    match error:
        case RefusalError():
            return error
        case web.HTTPMethodNotAllowed():
            allowed = ", ".join(sorted(error.allowed_methods))
            message = f"{quote(request.path)} takes {allowed}, not {request.method}"
            return RefusalError.of_status(405, message, {"Allow": allowed})
        case web.HTTPNotFound():
            return RefusalError.of_status(404, f"there is nothing at {quote(request.path)}")
        case web.HTTPRequestEntityTooLarge():
            return too_large(request)
        case web.HTTPError():
            return RefusalError.of_status(error.status, error.text or "")
    return RefusalError(400, "invalid_input", str(error))
