"""Builds an error reply in the shape that an operation documents."""

import copy
import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import attrs
from multidict import CIMultiDict

from opsim.standin.messages import Reply
from opsim.standin.openapi.document import Document, items, members
from opsim.standin.openapi.responses import Response
from opsim.wire.http import RefusalError

_TRIES = 12
_DEPTH = 3
_STATUS_FIELD = re.compile(r"(http|response|error)?_?(status_?code|status|code)", re.IGNORECASE)
_MESSAGE_FIELD = re.compile(
    r"(error_?)?(message|msg|detail|title|description|summary)", re.IGNORECASE
)
_SUCCESS_FIELD = re.compile(r"ok|(is_?)?success(ful)?|succeeded", re.IGNORECASE)
_ERROR_FIELD = re.compile(r"errors?|fault", re.IGNORECASE)
_ENUM_WORDS = {
    401: "auth",
    403: "forbid|denied|permission",
    404: "not.?found",
    409: "conflict",
    429: "rate.?limit|throttl|too.?many.?req|exhausted",
    503: "unavailable",
    4: "invalid.?req|bad.?req",
    5: "internal|server|api.?error",
}
"""Words that mark an enum's value as meant for a status, or for a class of them (4 and 5)."""


@functools.lru_cache(maxsize=256)
def error_reply(document: Document, response: Response) -> Reply | None:
    """None if the response has neither an example nor a schema with any fields."""
    status = response.status
    if response.examples:
        value = copy.deepcopy(response.examples[0])
        corrections = list(_corrections(value, status, is_generated=False))
    elif _has_shape(document, response.schema):
        value = max((response.generate(f"error/{n}") for n in range(_TRIES)), key=_error_score)
        if isinstance(value, str) and response.fits(phrase := _reason_phrase(status)):
            value = phrase
        _remove_unrelated(response, value)
        corrections = list(_corrections(value, status, is_generated=True))
        corrections += _enum_corrections(document, response, value)
    else:
        return None
    for holder, name, wanted in corrections:
        given, holder[name] = holder[name], wanted
        if not response.fits(value):
            holder[name] = given
    reply = response.write(value)
    headers = CIMultiDict(reply.headers)
    headers.popall("Retry-After", None)  # whether to wait is for the fault to say
    return attrs.evolve(reply, headers=headers)


def reword(error: Any, code: str, message: str) -> None:
    """Replace, in place, each message in an error's body with ours."""
    for holder, name in _fields(error):
        given = holder[name]
        if isinstance(given, str) and _holds_message(name):
            is_code = _ERROR_FIELD.fullmatch(name) and " " not in given
            holder[name] = code if is_code else message
        elif (
            _holds_message(name) and isinstance(given, list) and given and isinstance(given[0], str)
        ):
            holder[name] = [message]


def _reason_phrase(status: int) -> str:
    return str(RefusalError.of_status(status))


def _parts(document: Document, schema: Any) -> list[dict[str, Any]]:
    return list(document.in_place(schema, "allOf", "anyOf", "oneOf"))


def _has_shape(document: Document, schema: Any) -> bool:
    """Whether it says enough to generate from. A bare `object` would not look like an error."""
    return any(
        part.keys() & {"items", "enum", "const"}
        or members(part, "properties")
        or part.get("type") == "string"
        for part in _parts(document, schema)
    )


def _enum_corrections(
    document: Document, response: Response, value: Any
) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Corrections that give each enum field a value that suits the status, the best last."""
    allowed: dict[str, list[Any]] = {}
    present = {name for _, name in _fields(value)}
    level = [response.schema]
    for _ in range(2 * _DEPTH):
        parts = [part for schema in level for part in _parts(document, schema)]
        fields = [f for p in parts for f in members(p, "properties").items() if f[0] in present]
        for name, rules in fields:
            values = (each for part in _parts(document, rules) for each in items(part, "enum"))
            allowed.setdefault(name, []).extend(values)
        inner = [*(rules for _, rules in fields), *(part.get("items") for part in parts)]
        level = list({id(each): each for each in inner}.values())
    status = response.status
    for words in filter(
        None, ["^(error|fail)", _ENUM_WORDS.get(status // 100), _ENUM_WORDS.get(status)]
    ):
        for holder, name in _fields(value):
            suited = (v for v in allowed.get(name, ()) if re.search(words, str(v), re.IGNORECASE))
            yield from ((holder, name, each) for each in itertools.islice(suited, 1))


def _fields(value: Any, depth: int = _DEPTH) -> Iterator[tuple[dict[str, Any], str]]:
    """Each field near the top with the object that holds it, outermost first."""
    for holder in value if isinstance(value, list) else [value]:
        if isinstance(holder, dict) and depth:
            for name in list(holder):
                yield holder, name
                yield from _fields(holder.get(name), depth - 1)


def _describes_error(name: str) -> bool:
    patterns = (_ERROR_FIELD, _MESSAGE_FIELD, _STATUS_FIELD, _SUCCESS_FIELD)
    return any(pattern.fullmatch(name) for pattern in patterns)


def _error_score(value: Any) -> tuple[int, int]:
    """How clearly it is an error. Some SDKs take a reply with no `error` for a success."""
    names = [name for holder, name in _fields(value, 2) if holder[name] not in (None, [], {})]
    return sum(bool(_ERROR_FIELD.fullmatch(n)) for n in names), sum(map(_describes_error, names))


def _remove_unrelated(response: Response, value: Any) -> None:
    """Remove the optional objects, such as the payment that Stripe's error may be about."""
    for holder, name in _fields(value):
        is_unrelated = isinstance(holder[name], dict | list) and not _describes_error(name)
        if is_unrelated and any(map(_describes_error, holder)):
            removed = holder.pop(name)
            if not response.fits(value):
                holder[name] = removed


def _corrections(
    value: Any, status: int, *, is_generated: bool
) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Each field that should agree with the status, as its object, its name and its new value."""
    for holder, name in _fields(value):
        given = holder[name]
        if _STATUS_FIELD.fullmatch(name) and type(given) in (int, float, str):
            # Keep an example's own error code, and a generated `code` that is a string.
            is_status = bool(re.fullmatch(r"[1-5][0-9][0-9]", str(given)))
            is_code = "code" in name.lower() and "status" not in name.lower()
            if is_status or (is_generated and not (is_code and isinstance(given, str))):
                yield holder, name, str(status) if isinstance(given, str) else status
        elif _SUCCESS_FIELD.fullmatch(name) and given is True:
            yield holder, name, False
        elif is_generated and _ERROR_FIELD.fullmatch(name) and given is False:
            yield holder, name, True
        elif is_generated and isinstance(given, str) and _holds_message(name):
            yield holder, name, _reason_phrase(status)


def _holds_message(name: str) -> bool:
    return bool(_MESSAGE_FIELD.fullmatch(name) or _ERROR_FIELD.fullmatch(name))
