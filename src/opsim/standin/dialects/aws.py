"""AWS's JSON and query protocols: an operation is named by X-Amz-Target, or by Action."""

import re
from typing import Any
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from aiohttp import web

from opsim.journal import Kind
from opsim.replies import RefusalError
from opsim.standin.dialects.dialect import Dialect, Reading, kind_by_verb
from opsim.standin.messages import Reply

_TARGET = "X-Amz-Target"
_NAME = re.compile(r"[A-Za-z]\w{0,199}")
_READS = re.compile(r"(List|Select|Receive)(?![a-z])")
"""Elsewhere these may write, as `selectSeat` and `receivePayment` do."""
_CODES = {429: "ThrottlingException", 500: "InternalFailure", 403: "AccessDenied"}
_ELEMENT = re.compile(r"<(\w+)>([^<]+)</\1>")


class Aws(Dialect):
    def read(self, request: web.Request, body: bytes) -> Reading | None:
        if target := request.headers.get(_TARGET):
            name = target.rpartition(".")[2]
        elif b"Action=" in body or "Action=" in request.rel_url.raw_query_string:
            fields = dict(parse_qsl(body.decode(errors="replace"))) | dict(request.query)
            # Other APIs have a field called Action too.
            is_signed = request.headers.get("Authorization", "").startswith("AWS4-")
            name = fields.get("Action", "") if is_signed or "Version" in fields else ""
        else:
            return None
        if not _NAME.fullmatch(name):
            return None
        kind = Kind.READ if _READS.match(name) else kind_by_verb(name)
        selectors = frozenset([("Action", name), *([(_TARGET, target)] if target else [])])
        return Reading(self, name, kind, (target,) if target else (), selectors)

    def error(self, request: web.Request, body: bytes, refusal: RefusalError) -> Reply:
        status, message = refusal.status, str(refusal)
        code = _CODES.get(status) or refusal.code.title().replace("_", "")
        content: Any = {"__type": code, "message": message}
        headers = {"Content-Type": "application/x-amz-json-1.0", "x-amzn-ErrorType": code}
        if _TARGET not in request.headers:
            blamed = "Receiver" if status >= 500 else "Sender"
            content = (
                f"<ErrorResponse><Error><Type>{blamed}</Type><Code>{code}</Code>"
                f"<Message>{escape(message)}</Message></Error></ErrorResponse>"
            )
            headers = {"Content-Type": "text/xml"}
        return Reply.from_output({"status": status, "headers": headers, "body": content})

    def result(self, reply_body: Any) -> Any:
        """For XML, the text of the innermost elements, by name."""
        return dict(_ELEMENT.findall(reply_body)) if isinstance(reply_body, str) else reply_body
