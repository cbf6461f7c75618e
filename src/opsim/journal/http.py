"""How an HTTP request and its reply look in an entry. They are kept as bytes until read."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

import orjson

from opsim.documents import too_deep
from opsim.json_text import read_number

# A number whose digits a float may change. A body without one can be left to orjson.
_EXACT_NUMBER = re.compile(rb"[:,\[]\s*-?\d++(?:\.\d|[eE]|(?<=\d{19}))|^\s*-?\d")


class HttpInput(dict[str, Any]):
    """`method`, `path`, `query`, `headers` and `body`."""

    target = ""
    """The path and the query as they were sent, with their escapes."""


def pack_headers(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\n".join(map(b":".join, headers))


def pack_reply_headers(headers: Mapping[str, str]) -> str:
    return "\n".join(map(":".join, headers.items()))


def request_view(method: str, target: str, headers: bytes, body: bytes = b"") -> HttpInput:
    path, _, query = target.partition("?")
    view = HttpInput(
        method=method,
        path=unquote(path),
        query=grouped(parse_qsl(query, keep_blank_values=True)),
        **_message(headers.decode(errors="replace"), body),
    )
    view.target = target
    return view


def reply_view(status: int, headers: str, body: bytes) -> dict[str, Any]:
    return {"status": status, **_message(headers, body)}


def _message(header_lines: str, body: bytes) -> dict[str, Any]:
    pairs = (line.partition(":") for line in header_lines.split("\n") if line)
    headers = grouped((name.lower(), value) for name, _, value in pairs)
    return {"headers": headers, "body": body_view(body, str(headers.get("content-type")))}


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, str | list[str]]:
    """Each name's value or, where the name is repeated, the list of its values."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def body_view(body: bytes, content_type: str) -> Any:
    """JSON as its value, a form as its fields, other text as a string, and the rest as bytes."""
    if not body:
        return None
    # Whatever the declared type: `curl -d` labels JSON as a form.
    try:
        value = orjson.loads(body)
        if not too_deep(value):
            return (
                json.loads(body, parse_float=read_number) if _EXACT_NUMBER.search(body) else value
            )
    except orjson.JSONDecodeError:
        pass
    # A multipart body stays bytes, which never print: its fields could hold credentials.
    if content_type.lower().startswith("multipart/"):
        return body
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return body
    if content_type.lower().startswith("application/x-www-form-urlencoded") and text[0] not in "{[":
        return grouped(parse_qsl(text, keep_blank_values=True))
    return text
