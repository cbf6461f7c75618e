"""The idempotency keys that an operation declares, and calls that by name or description."""

import re
from collections.abc import Iterator
from typing import Any

from opsim.standin.openapi.document import Document, Node, members, properties_of
from opsim.wire.http import STANDARD_KEY_HEADERS, sounds_like_key

_PLACES = {"header": "headers", "query": "query"}
_NAMES_A_KEY = re.compile(r"idempoten(cy|ce|t)[\W_]?(key|token|id|guid)?$", re.IGNORECASE)
_OPENS_AS_A_KEY = re.compile(r"\W*(\w+\W+){0,3}idempoten\w+ (key|token)", re.IGNORECASE)
_DESCRIBES_A_KEY = re.compile(r"idempoten|duplicate|de-?dup", re.IGNORECASE)
_DENIES_IT = re.compile(r"(\bnot?|n't|never)\W+(\w+\W+){0,3}(idempoten|de-?dup)", re.IGNORECASE)
_BODY_DEPTH = 2


def declared_keys(document: Document, parameters: list[Node], body: Node) -> Iterator[str]:
    """Each key's field, such as `headers.idempotency-key`."""
    for parameter in parameters:
        name, place = str(parameter.get("name")), _PLACES.get(str(parameter.get("in")).lower())
        if parameter.get("in") == "querystring":
            yield from _in_content(document, parameter, "query", 1)
        elif place and _is_key(name, parameter):
            yield f"{place}.{name.lower() if place == 'headers' else name}"
    yield from _in_content(document, body, "body", _BODY_DEPTH)


def _in_content(document: Document, holder: Node, path: str, depth: int) -> Iterator[str]:
    for kind, media in members(holder, "content").items():
        yield from _in_schema(document, document.mapping(media, kind).get("schema"), path, depth)


def _in_schema(document: Document, schema: Any, path: str, depth: int) -> Iterator[str]:
    for name, rules in properties_of(document.parts(schema)):
        if _is_key(name, _described(document, name, rules)):
            yield f"{path}.{name}"
        elif depth > 1:
            yield from _in_schema(document, rules, f"{path}.{name}", depth - 1)


def _described(document: Document, name: str, schema: Any) -> Node:
    """A split document often keeps a field's description behind a $ref."""
    if not sounds_like_key(name):
        return schema if isinstance(schema, dict) else {}
    parts = reversed(list(document.in_place(schema, "allOf")))
    return {key: value for part in parts for key, value in part.items()}


def _is_key(name: str, rules: Node) -> bool:
    """A name such as `ClientToken` or `requestId` is not enough."""
    description = str(rules.get("description", ""))
    if rules.get("readOnly") is True or rules.get("type") in ("boolean", "object"):
        return False
    if _DENIES_IT.search(description):
        return False
    return bool(
        _NAMES_A_KEY.search(name)
        or name.lower() in STANDARD_KEY_HEADERS
        or _OPENS_AS_A_KEY.match(description)
        or (sounds_like_key(name) and _DESCRIBES_A_KEY.search(description))
    )
