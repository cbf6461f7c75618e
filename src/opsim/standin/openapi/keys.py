"""The idempotency keys that an operation declares."""

import re
from collections.abc import Iterator
from typing import Any

from opsim.journal.keys import is_key_name, may_be_key_name
from opsim.standin.openapi.document import Document, Node, members

_PLACES = {"header": "headers", "query": "query"}
_DESCRIBES_A_KEY = re.compile(r"idempoten|duplicate", re.IGNORECASE)
_BODY_DEPTH = 2


def declared_keys(document: Document, operation: Node) -> Iterator[str]:
    """Each key's field, such as `headers.idempotency-key`."""
    for parameter in operation["parameters"]:
        name, place = str(parameter.get("name")), _PLACES.get(str(parameter.get("in")).lower())
        if parameter.get("in") == "querystring":
            yield from _in_content(document, parameter, "query", 1)
        elif place and _is_key(name, parameter):
            yield f"{place}.{name.lower() if place == 'headers' else name}"
    body = document.mapping(operation.get("requestBody"), "requestBody")
    yield from _in_content(document, body, "body", _BODY_DEPTH)


def _in_content(document: Document, holder: Node, path: str, depth: int) -> Iterator[str]:
    for kind, media in members(holder, "content").items():
        yield from _in_schema(document, document.mapping(media, kind).get("schema"), path, depth)


def _in_schema(document: Document, schema: Any, path: str, depth: int) -> Iterator[str]:
    for part in document.in_place(schema, "allOf", "anyOf", "oneOf"):
        for name, rules in members(part, "properties").items():
            if _is_key(name, _described(document, name, rules)):
                yield f"{path}.{name}"
            elif depth > 1:
                yield from _in_schema(document, rules, f"{path}.{name}", depth - 1)


def _described(document: Document, name: str, schema: Any) -> Node:
    """A split document often keeps a field's description behind a $ref."""
    parts = document.in_place(schema, "allOf") if is_key_name(name) or may_be_key_name(name) else ()
    return {key: value for part in reversed(list(parts)) for key, value in part.items()}


def _is_key(name: str, rules: Node) -> bool:
    if rules.get("readOnly") is True:
        return False
    return is_key_name(name) or (
        may_be_key_name(name) and bool(_DESCRIBES_A_KEY.search(str(rules.get("description"))))
    )
