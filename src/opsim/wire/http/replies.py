"""JSON replies, and the one shape that every error has."""

import http
from collections.abc import Mapping

from aiohttp import web

from opsim_contracts import ApiError, CorrelationId, wire

CORRELATION_ID = web.RequestKey("correlation_id", str)


class RefusalError(Exception):
    """Raised anywhere under a route to answer with an ApiError."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers

    @classmethod
    def of_status(
        cls, status: int, message: str = "", headers: Mapping[str, str] | None = None
    ) -> "RefusalError":
        phrase = _PHRASES.get(status, "Error")
        return cls(status, phrase.lower().replace(" ", "_"), message or phrase, headers)

    def body(self, request: web.BaseRequest) -> ApiError:
        return ApiError(
            code=self.code,
            message=str(self).encode(errors="backslashreplace").decode(),
            correlation_id=CorrelationId(request.get(CORRELATION_ID, "none")),
        )

    def reply(self, request: web.BaseRequest) -> web.Response:
        return json_reply(self.body(request), self.status, self.headers)


class KeyReusedError(RefusalError):
    def __init__(self, key: str = "Idempotency-Key") -> None:
        message = f"this {key} was used for a different request; use a new key for a new one"
        super().__init__(409, "idempotency_conflict", message)


# Python 3.13 renamed some phrases, and a reply must not depend on the interpreter.
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus} | {
    413: "Content Too Large",
    414: "URI Too Long",
    416: "Range Not Satisfiable",
    422: "Unprocessable Content",
}


def json_reply(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    """Answer with a contract, with plain JSON values, or with bytes that are JSON already."""
    body = value if isinstance(value, bytes) else wire.dumps(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def body_sent(request: web.BaseRequest, reply: web.StreamResponse) -> bytes:
    """What follows the reply's headers, if that is known before it is sent."""
    body = getattr(reply, "body", None)
    return body if isinstance(body, bytes) and request.method != "HEAD" else b""
