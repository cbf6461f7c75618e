"""Writes resources into the replies that the document describes."""

import base64
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import orjson
from multidict import CIMultiDict

from opsim.config import Does
from opsim.json_text import dump_json
from opsim.standin import bodies
from opsim.standin.infer import ASIDE, RAW_BODY, Record, View, get_in, overridden
from opsim.standin.messages import Reply
from opsim.standin.openapi import members
from opsim.standin.store.calls import Call
from opsim.standin.store.links import write_with_local_links

Overrides = Mapping[str, Any]
"""The fields that the user's `reply:` sets for an operation."""


class Item(NamedTuple):
    key: str
    record: Record
    is_stored: bool = True


def item_reply(call: Call, view: View, items: list[Item], overrides: Overrides) -> Reply:
    """The reply to anything but a list. Only a create of a batch has several items."""
    verb, collection, response = call.role.does, call.role.collection, view.response
    raw_body = items[0].record.get(ASIDE, {}).get(RAW_BODY)
    if verb is Does.GET and raw_body is not None and not view.shape.fields:
        return Reply(response.status, response.headers, base64.b64decode(raw_body))
    if response.is_json and _shows_resource(call, view, items[0]):
        for_resource, for_envelope = split_overrides(view, overrides)
        shown = [
            collection.render(view, item.key, item.record, with_extras=verb is not Does.GET)
            for item in items
        ]
        shown = [
            overridden(each, for_resource) if isinstance(each, dict) else each for each in shown
        ]
        value = view.wrap(shown[0])
        if view.path[-1:] == (0,):
            get_in(value, view.path[:-1]).extend(shown[1:])
        value = overridden(value, for_envelope) if for_envelope else value
        reply = write_with_local_links(call, value)
    else:
        reply = with_overrides(call.match.answer(call.request, call.body), overrides)
    if verb is Does.CREATE and collection.parameter and response.status < 300:
        documents_location = "location" in map(str.lower, members(response.node, "headers"))
        if documents_location or not response.media_type:
            location = f"{call.url.origin()}{call.item_path(items[0].key)}"
            return with_header(reply, "Location", location)
    return reply


def _shows_resource(call: Call, view: View, item: Item) -> bool:
    """Whether the reply is the resource, and not a receipt or a list such as `/pets/{kind}`."""
    verb, collection, shape = call.role.does, call.role.collection, view.shape
    if verb is Does.CREATE:
        return "array" not in shape.types
    has_state = item.is_stored or collection.has_create
    if shape.fields:
        is_in_array = 0 in view.path
        return shape.count_shared(collection.shape) > 0 and (has_state or not is_in_array)
    # A reply without fields is a receipt if it answers a delete, or an update of a described item.
    is_receipt = verb is Does.DELETE or (verb is Does.UPDATE and bool(collection.shape.fields))
    return has_state and shape.types <= {"object"} and not is_receipt


def split_overrides(view: View, overrides: Overrides) -> tuple[Overrides, Overrides]:
    """Those for the resource, and those for its envelope. The user may leave the envelope out."""
    if not view.path or not overrides:
        return overrides, {}
    envelope_only = view.body.fields.keys() - view.shape.fields.keys()
    for_envelope = {name: value for name, value in overrides.items() if name in envelope_only}
    for_resource = {name: value for name, value in overrides.items() if name not in envelope_only}
    wrapped = get_in(dict(overrides), view.path)
    return for_resource | (wrapped if isinstance(wrapped, dict) else {}), for_envelope


def with_overrides(reply: Reply, overrides: Overrides | None) -> Reply:
    if overrides and reply.status < 300 and bodies.is_json(reply.headers.get("Content-Type", "")):
        value = orjson.loads(reply.body)
        if isinstance(value, dict):
            return attrs.evolve(reply, body=dump_json(overridden(value, overrides)))
    return reply


def with_header(reply: Reply, name: str, value: str | None) -> Reply:
    """None removes the header."""
    headers = CIMultiDict(reply.headers)
    headers.popall(name, None)
    if value:
        headers[name] = value
    return attrs.evolve(reply, headers=headers)
