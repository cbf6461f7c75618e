"""The effect of an HTTP request, where all that we know is what was asked and what was answered."""

import re
from collections.abc import Mapping
from typing import Any

from opsim.journal.effects import Effect, Kind, Operation
from opsim.journal.evidence import Evidence, ReplyFacts
from opsim.journal.fields import Fields, flatten
from opsim.journal.keys import is_key_name, may_be_key_name

Message = Mapping[str, Any]
"""A request or a reply, as an entry shows it."""


def is_accepted(method: str, status: int) -> bool:
    """After a POST, a 302 or 303 leads to the result. After a 307 the request is sent again."""
    return 200 <= status < 300 or status == 303 or (status == 302 and method == "POST")


def request_fields(request: Message) -> Fields:
    """The method, path, query, body and tenant. Other headers do not change what is asked."""
    body = request["body"]
    boundary = re.search(r'boundary="?([^";]+)', str(request["headers"].get("content-type")))
    if boundary and isinstance(body, bytes):  # multipart's separator is random
        body = body.replace(boundary[1].encode(), b"")
    asked = {part: request[part] for part in ("method", "path", "query")}
    return flatten({**asked, "body": body, "tenant": request["headers"].get("x-tenant-id")})


def split_request(operation: Operation, request: Message) -> tuple[Fields, Fields]:
    """Split its fields into what it asks for, and those that are or may be idempotency keys."""
    sent = request_fields(request)
    fields = request_fields(operation.unwrap(request)) if operation.unwrap else sent
    headers = flatten({"headers": request["headers"]})
    keys = {
        path: value
        for path, value in (headers | sent | fields).items()
        if path in operation.key.fields
        or is_key_name(name := path.rpartition(".")[2])
        or (path not in headers and may_be_key_name(name))
    }
    # Unwrapping can move a declared key, as from GraphQL's variables to the field's arguments.
    # There it is known only by its value.
    moved_keys = {
        keys[path]
        for path in operation.key.fields
        if path in keys and path in sent.keys() - fields.keys()
    }
    intent = {
        path: value
        for path, value in fields.items()
        if path not in keys and path not in operation.labels and value not in moved_keys
    }
    return intent, keys


def _only_fields(intent: Fields, same: tuple[str, ...], request: Message) -> Fields:
    """The fields in `same` and those nested in them, or the whole intent if it has none."""
    sent = flatten({"headers": request["headers"]}) | request_fields(request) | intent
    nested = tuple(f"{field}{mark}" for field in same for mark in ".[")
    chosen = {
        path: value for path, value in sent.items() if path in same or path.startswith(nested)
    }
    return chosen | {"tenant": sent.get("tenant", "")} if chosen else intent


def _set_target(method: str, intent: Fields) -> str:
    """What a `set` overwrites: the whole resource, or in a partial update the fields it sends."""
    address = {path: value for path, value in intent.items() if path.startswith(("path", "query"))}
    updated = [] if method in ("PUT", "DELETE") else sorted(intent.keys() - address.keys())
    return " ".join([*address.values(), *updated])


def inferred_effect(
    operation: Operation, request: Message, reply: Message, *, is_real: bool
) -> Effect:
    """The effect of an accepted write. Only a real server's reply is evidence of what it did."""
    intent, keys = split_request(operation, request)
    rule = operation.key
    honoured = next((field for field in rule.fields if field in keys), None)
    field = honoured or next(iter(keys), None)
    key = (field, keys[field]) if field else None
    facts = ReplyFacts.of(reply, request["path"], {*request_fields(request).values()})
    details = {"method": request["method"], "path": request["path"]}
    made = next(iter(facts.result_ids.values()), None)
    return Effect(
        action="accepted",
        intent=_only_fields(intent, operation.same, request) if operation.same else intent,
        resource=_set_target(request["method"], intent) if operation.kind is Kind.SET else made,
        details=details | ({"reply": reply["body"]} if is_real else {}),
        evidence=Evidence(
            key=key,
            key_honoured=None if rule.source is None else honoured is not None,
            reply=facts if is_real else ReplyFacts(),
        ),
    )
