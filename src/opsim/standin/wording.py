"""Errors in the API's own shape, so that its SDKs recognise them."""

import contextlib

import attrs
from aiohttp import web

from opsim.documents import parse_json
from opsim.json_text import dump_json
from opsim.standin.messages import Reply
from opsim.standin.openapi import reword
from opsim.standin.routing import BODY, ROUTE
from opsim.wire.http import RefusalError
from opsim_contracts import wire


class ApiWording:
    def error(self, request: web.Request, refusal: RefusalError) -> web.Response:
        """The document's response for the status, or else the dialect's or the vendor's."""
        return _response(request, refusal, _api_error(request, refusal))

    def soft_error(self, request: web.Request) -> web.Response | None:
        route = request[ROUTE]
        if route.soft_error is not None:
            reply = Reply.from_output({"body": route.soft_error})
            return route.dialect.addressed(reply, request[BODY]).response()
        if route.dialect.has_soft_errors:
            failure = route.dialect.error(request, request[BODY], RefusalError.of_status(503))
            return attrs.evolve(failure, status=200).response() if failure else None
        return None


def refusal_in_api_shape(request: web.Request, refusal: RefusalError) -> web.Response:
    """opsim's own refusal, merged into the API's error body so that an SDK shows our message."""
    if reply := _api_error(request, refusal):
        with contextlib.suppress(ValueError):
            if isinstance(theirs := parse_json(reply.body.decode()), dict):
                ours = refusal.body(request)
                reword(theirs, ours.code, ours.message)
                body = dump_json(theirs | wire.to_json(ours))
                return _response(request, refusal, attrs.evolve(reply, body=body))
    reply = request[ROUTE].dialect.error(request, request[BODY], refusal)  # XML, or a batch
    return _response(request, refusal, reply)


def _api_error(request: web.Request, refusal: RefusalError) -> Reply | None:
    route, body = request[ROUTE], request[BODY]
    documented, vendor = route.plan.documented, route.plan.vendor
    if reply := documented and documented.error(refusal.status):
        return route.dialect.addressed(reply, body)
    if dialect_error := route.dialect.error(request, body, refusal):
        return dialect_error
    if vendor and vendor.error is not None:
        return Reply.from_output({"status": refusal.status, "body": vendor.error})
    return None


def _response(request: web.Request, refusal: RefusalError, reply: Reply | None) -> web.Response:
    if reply is None:
        return refusal.reply(request)
    response = reply.response()
    response.headers.update(refusal.headers or {})
    return response
