"""Turns a tool call's arguments into an HTTP request."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote as escape
from urllib.parse import urlencode

import attrs
from aiohttp import FormData

from opsim.agents.tools import Argument, Tool
from opsim.json_text import dump_json
from opsim.standin import FORM, MULTIPART, as_text, bare_type, is_json, with_in
from opsim.standin.openapi import delimiter_of
from opsim.wire.http import ADMIN_PATH
from opsim_contracts import wire
from opsim_contracts.constraints import quote


@attrs.frozen(kw_only=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes | None


async def request_for(tool: Tool, given: Mapping[str, Any]) -> Request:
    """Raises ValueError if no request can be built. Validating the values is left to the API."""
    values: dict[str, dict[str, Any]] = {"path": {}, "header": {}, "cookie": {}}
    query = sorted(tool.documented.selectors)
    body: Any = {} if tool.is_flat else None
    if unknown := [name for name in given if name not in tool.arguments]:
        if not tool.accepts_extra_arguments:
            hint = wire.suggestion(unknown[0], tool.arguments)
            raise ValueError(f"{tool.name} has no argument {quote(unknown[0])}; {hint}")
        body = {name: given[name] for name in unknown}
    for name, argument in tool.arguments.items():
        value = given.get(name)
        if argument.place == "body" and name in given:
            body = with_in(body, argument.field, value)
        elif argument.place == "query" and value is not None:
            query += _query_pairs(argument, value)
        elif argument.place == "path" and _joined(value) in ("", ".", ".."):
            raise ValueError(f"{name} is required, and must name something")
        elif value is not None:
            values[argument.place][argument.field[0]] = _joined(value)
    path = re.sub(
        r"\{([^{}]+)\}|[^{}]+",
        lambda part: escape(values["path"][part[1]], "") if part[1] else escape(part[0], "/%:@,="),
        tool.documented.template,
    )
    if f"{path}/".startswith(f"{ADMIN_PATH}/"):
        raise ValueError(f"{path} is no part of this API")
    headers, content = values["header"], None
    if cookies := values["cookie"].items():
        headers["Cookie"] = "; ".join(f"{name}={escape(value)}" for name, value in cookies)
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"{name} must be printable ASCII, not {quote(value)}")
    if body is not None:
        headers["Content-Type"], content = await _encode_body(body, tool)
    target = f"{path}?{urlencode(query)}" if query else path
    return Request(method=tool.documented.method, target=target, headers=headers, body=content)


def as_arguments(tool: Tool, sent: Mapping[str, Any]) -> dict[str, Any]:
    """A query's or a form's fields as the tool's arguments: `a,b` becomes a list again."""
    fields = dict(sent)
    for argument in tool.arguments.values():
        name = ".".join(argument.field)
        if argument.schema.get("type") == "array" and isinstance(text := sent.get(name), str):
            delimiter = delimiter_of(argument.encoding, "form")
            fields[name] = text.split(delimiter) if delimiter else [text]
    return fields


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # in JSON, 7.0 is an integer, and some clients write them all so
    return "" if value is None else as_text(value)


def _joined(value: Any, delimiter: str = ",") -> str:
    if isinstance(value, dict):
        value = [half for pair in value.items() for half in pair]
    return delimiter.join(map(_text, value)) if isinstance(value, list) else _text(value)


def _query_pairs(argument: Argument, value: Any) -> Iterator[tuple[str, str]]:
    name, encoding = argument.field[0], argument.encoding
    if "content" in encoding:
        yield name, dump_json(value).decode()
    elif encoding.get("style") == "deepObject":
        yield from _bracketed_pairs(name, value)
    elif delimiter := delimiter_of(encoding, "form"):
        yield name, _joined(value, delimiter)
    elif isinstance(value, dict):
        yield from ((key, _text(item)) for key, item in value.items())
    else:
        yield from ((name, _text(item)) for item in (value if isinstance(value, list) else [value]))


def _bracketed_pairs(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Nested values as forms write them: `items[0][sku]=a`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed_pairs(f"{name}[{key}]" if name else str(key), item)
    elif value is not None:
        yield name, _text(value)


def _form_pairs(body: Any, tool: Tool) -> Iterator[tuple[str, str]]:
    """A list of plain values repeats its name, unless the document gives it a style."""
    for name, value in body.items() if isinstance(body, dict) else [("", body)]:
        argument = tool.arguments.get(name)
        is_list = isinstance(value, list)
        if argument and is_list and not any(isinstance(item, dict | list) for item in value):
            yield from _query_pairs(argument, value)
        else:
            yield from _bracketed_pairs(name, value)


async def _encode_body(body: Any, tool: Tool) -> tuple[str, bytes]:
    content_type = tool.content_type
    if content_type is None or is_json(content_type):
        return content_type or "application/json", dump_json(body)
    if bare_type(content_type) == FORM:
        return content_type, urlencode(list(_form_pairs(body, tool))).encode()
    if bare_type(content_type) == MULTIPART:
        form = FormData(list(_form_pairs(body, tool)), default_to_multipart=True)()
        return form.content_type, await form.as_bytes()
    return content_type, _text(body).encode()
