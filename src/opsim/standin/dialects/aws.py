"""AWS's JSON and query protocols: an operation is named by X-Amz-Target, or by Action."""

import re
from typing import Any
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from aiohttp import web

from opsim.model import Basis, Kind
from opsim.standin.dialects.dialect import Dialect, Reading
from opsim.standin.messages import Reply
from opsim.wire.http import RefusalError

_TARGET = "X-Amz-Target"
_NAME = re.compile(r"[A-Za-z]\w{0,199}")
_READS = re.compile(
    r"(Batch|Admin|Transact)?(Get|List|Describe|Query|Scan|Select|Receive|Head|Search|Lookup)(?![a-z])"
)
"""How AWS names the operations that only read. Others who use its protocols promise nothing."""
_CODES = {429: "ThrottlingException", 500: "InternalFailure", 403: "AccessDenied"}
_ELEMENT = re.compile(r"<(\w+)>([^<]+)</\1>")


class Aws(Dialect):
    def read(self, request: web.Request, body: bytes) -> Reading | None:
        is_signed = request.headers.get("Authorization", "").startswith("AWS4-")
        if target := request.headers.get(_TARGET):
            name = target.rpartition(".")[2]
        elif b"Action=" in body or "Action=" in request.rel_url.raw_query_string:
            fields = dict(parse_qsl(body.decode(errors="replace"))) | dict(request.query)
            # Other APIs have a field called Action too.
            name = fields.get("Action", "") if is_signed or "Version" in fields else ""
        else:
            return None
        if not _NAME.fullmatch(name):
            return None
        kind, basis = Kind.ACTION, Basis.DOCUMENTED
        if _READS.match(name):
            kind, basis = Kind.READ, Basis.DOCUMENTED if is_signed else Basis.GUESSED
        selectors = frozenset([("Action", name), *([(_TARGET, target)] if target else [])])
        return Reading(self, name, kind, basis, (target,) if target else (), selectors)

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
