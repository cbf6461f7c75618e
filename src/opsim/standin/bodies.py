"""Bodies, between their bytes and their values."""

import codecs
import contextlib
import email.message
import email.parser
import email.policy
import gzip
import io
import json
import re
import zlib
from typing import Any
from urllib.parse import urlencode

from opsim.documents import MAX_BYTES, parse_json
from opsim.journal.http import body_view, grouped

FORM = "application/x-www-form-urlencoded"
CODINGS = ("gzip", "x-gzip", "deflate")
_LONG_NUMBER = re.compile(rb"[0-9]{19}")
# Not orjson, which refuses an integer beyond 64 bits.
_JSON = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)


def bare_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_json(content_type: str) -> bool:
    return bare_type(content_type).endswith(("/json", "+json"))


def encode(value: Any, content_type: str) -> bytes:
    """Text and bytes go as they are. Anything else is JSON, unless it is labelled a form."""
    if value is None or isinstance(value, bytes):
        return value or b""
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, dict) and bare_type(content_type) == FORM:
        return urlencode(value, doseq=True).encode()
    return to_json(value)


def to_json(value: Any) -> bytes:
    return _JSON.encode(value).encode()


def charset_of(content_type: str) -> str:
    message = email.message.Message()
    message["Content-Type"] = content_type
    try:
        charset = message.get_content_charset("utf-8")
        "a".encode(charset)  # some codecs are not for text
    except (LookupError, ValueError):
        return "utf-8"
    return codecs.lookup(charset).name


def value_of(body: bytes, content_type: str) -> Any:
    """As the journal shows it, but in its declared charset, and with a long integer's digits."""
    if "charset" in content_type.lower() and not bare_type(content_type).startswith("multipart/"):
        with contextlib.suppress(ValueError):
            body = body.decode(charset_of(content_type)).encode()
    value = body_view(body, content_type)
    if not isinstance(value, bytes | str) and _LONG_NUMBER.search(body):
        with contextlib.suppress(ValueError):
            return parse_json(body.decode())
    return value


def request_body(body: bytes, content_type: str) -> Any:
    """Its value, where a multipart form is its fields too.

    As bytes it would hide its credentials from masking, and its random boundary would never match.
    """
    if bare_type(content_type) != "multipart/form-data":
        return value_of(body, content_type)
    head = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    message = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + body)
    fields: list[Any] = [
        (
            str(part.get_param("name", "", "Content-Disposition")),
            _part(part.get_payload(decode=True), part.get_content_type()),
        )
        for part in message.iter_parts()
    ]
    return grouped(fields) or body


def _part(content: Any, content_type: str) -> Any:
    try:
        return body_view(content, content_type) if is_json(content_type) else content.decode()
    except (UnicodeDecodeError, AttributeError):
        return content


def compress(body: bytes, coding: str) -> bytes:
    if coding not in CODINGS:
        return body
    return zlib.compress(body) if coding == "deflate" else gzip.compress(body, 6, mtime=0)


def decompress(body: bytes, coding: str) -> bytes:
    """Raises ValueError for a body that is not what its coding says, or that is too large."""
    if coding not in CODINGS or not body:
        return body
    try:
        if coding == "deflate":
            # Servers send it with zlib's header, as the standard asks, and without.
            window = zlib.MAX_WBITS if body[0] & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS
            plain = zlib.decompressobj(window).decompress(body, MAX_BYTES + 1)
        else:
            plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise ValueError(f"its body is not valid {coding}") from None
    if len(plain) > MAX_BYTES:
        raise ValueError(f"its body is larger than {MAX_BYTES // 2**20} MiB once decompressed")
    return plain
