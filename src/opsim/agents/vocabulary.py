"""The operations and fields that a scenario can name, and those fields' values in a real call."""

import functools
import re
from typing import Any
from urllib.parse import unquote

import attrs

from opsim.agents.requests import as_arguments
from opsim.agents.tools import Tool, operations_api, problem_with, tools_of
from opsim.journal import Entry, Kind
from opsim.journal.fields import Fields, flatten
from opsim.journal.operations import Operations, matches
from opsim.standin import Config
from opsim.standin.bodies import request_body
from opsim.standin.openapi import Node, items, members
from opsim.standin.routes import parameter_names
from opsim.testing import rail
from opsim.values import leaves
from opsim_contracts import SubmitCommand, wire
from opsim_contracts.constraints import quote

_RAIL_FIELDS: Node = {wire.camel_case(field.name): {} for field in attrs.fields(SubmitCommand)}
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?")
_STEP = re.compile(r"\[\d+\]|[^.\[]+")


class Vocabulary:
    def __init__(self, config: Config, *, ops: bool) -> None:
        self._standins = [*([operations_api()] if ops else []), *config.standins]
        self._operations = Operations()
        self._operations.declare(rail.OPERATIONS)
        for standin in self._standins:
            standin.declare_operations(self._operations)

    @functools.cached_property
    def _tools(self) -> dict[str, Tool]:
        return {tool.operation: tool for each in self._standins for tool in tools_of(each)}

    def check(self, pattern: str) -> None:
        """Raises ValueError unless it can name an operation."""
        self._operations.check(pattern, before_calls=True)

    def only_reads(self, pattern: str) -> bool:
        tools = self._documented(pattern)
        return bool(tools) and all(tool.kind is Kind.READ for tool in tools or ())

    def wanted(self, pattern: str, where: dict[str, Any]) -> dict[str, Any]:
        """`where` as flat fields, spelt as the API spells them. Raises ValueError."""
        fields = dict(leaves(where)) if where else {}
        if empty := fields.keys() - flatten(where).keys():
            raise ValueError(f"where.{min(empty)} has no value")
        known = self._fields(pattern)
        return dict(_spelt(path, value, known) for path, value in fields.items())

    def fields_of(self, entry: Entry) -> Fields:
        """What a call asked, by the names of its tool's arguments."""
        request = entry.input
        body = request["body"]
        if isinstance(body, bytes | str):
            content = body.encode() if isinstance(body, str) else body
            body = request_body(content, str(request["headers"].get("content-type", "")))
        named = request["query"] | (body if isinstance(body, dict) else {})
        if (tool := self._tools.get(entry.operation)) and not problem_with(tool):
            named = as_arguments(tool, named) | _in_path(tool.documented.template, request["path"])
        return _dotted(flatten({"body": body}) | flatten(named))

    def _documented(self, pattern: str) -> list[Tool] | None:
        """None if the pattern may also name an operation that no document describes."""
        tools = [self._tools.get(name) for name in self._operations if matches(pattern, name)]
        usable = [tool for tool in tools if tool and not problem_with(tool)]
        return usable if tools and len(usable) == len(tools) else None

    def _fields(self, pattern: str) -> Node:
        """The schema of all that can be said of these operations."""
        if pattern in rail.OPERATIONS:
            return {"properties": _RAIL_FIELDS}
        tools = self._documented(pattern)
        if tools is None or any(tool.takes_more for tool in tools):
            return {}
        properties: Node = {}
        for tool in tools:
            for argument in tool.arguments.values():
                if argument.place in ("path", "query", "body") and len(argument.field) < 2:
                    name = argument.field[0] if argument.field else "body"
                    agrees = properties.get(name, argument.schema) == argument.schema
                    properties[name] = argument.schema if agrees else {}
        return {"properties": properties}


def _spelt(path: str, value: Any, schema: Node) -> tuple[str, Any]:
    spelt, steps = "", _STEP.findall(path) or [path]
    while steps:
        schema = _branch(schema, "array" if steps[0].startswith("[") else "object")
        if steps[0].startswith("["):
            if "array" not in schema.get("type", "array"):
                raise ValueError(f"where.{spelt} takes one value; write a line for each")
            spelt, schema = spelt + steps.pop(0), members(schema, "items")
            continue
        names = members(schema, "properties")
        name, length = _first_field(steps, names)
        if name not in names and not _is_open(schema):
            raise ValueError(f"where has no field {quote(path)}; {wire.suggestion(name, names)}")
        spelt, schema = f"{spelt}.{name}".removeprefix("."), members(names, name)
        del steps[:length]
    if (kind := schema.get("type")) in ("array", "object"):
        example = f"[{value}]" if kind == "array" else f"{{FIELD: {value}}}"
        raise ValueError(f"where.{spelt} is an {kind}; write it as {example}")
    if kind in ("integer", "number") and not _NUMBER.fullmatch(str(value)):
        raise ValueError(f"where.{spelt} must be a number, not {quote(value)}")
    allowed = schema.get("enum", ())
    if value not in allowed and (choices := [each for each in allowed if isinstance(each, str)]):
        alike = [choice for choice in choices if choice.lower() == str(value).lower()]
        if len(alike) != 1:
            hint = wire.suggestion(str(value), choices)
            raise ValueError(f"where.{spelt} cannot be {quote(value)}; {hint}")
        value = alike[0]
    return spelt, value


def _branch(schema: Node, kind: str) -> Node:
    """Of a choice such as "an address, or the empty text", the one branch that can be a `kind`."""
    fitting = [each for each in items(schema, "anyOf") if kind in each.get("type", kind)]
    return _branch(fitting[0], kind) if len(fitting) == 1 and "properties" not in schema else schema


def _first_field(steps: list[str], names: Node) -> tuple[str, int]:
    """Its name, and how many steps that takes: a name may have dots, as `Config.AppId` has."""
    folded = {wire.fold(name): name for name in names}
    for length in range(len(steps), 0, -1):
        written = ".".join(steps[:length])
        if name := written if written in names else folded.get(wire.fold(written)):
            return name, length
    return steps[0], 1


def _dotted(fields: Fields) -> Fields:
    """A form's `metadata[order]` as `metadata.order`."""
    return {re.sub(r"\[([^\]\d][^\]]*)\]", r".\1", path): value for path, value in fields.items()}


def _in_path(template: str, path: str) -> Fields:
    # From the end, since the path may start with a server's base path.
    pattern = "([^/]+)".join(map(re.escape, re.split(r"\{[^{}]+\}", unquote(template).rstrip("/"))))
    found = re.search(rf"{pattern}/?\Z", path)
    return dict(zip(parameter_names(template), found.groups(), strict=True)) if found else {}


def _is_open(schema: Node) -> bool:
    """Whether it may have fields that it does not name."""
    if "properties" in schema:
        return schema.get("additionalProperties", False) is not False
    return "object" in schema.get("type", "object")
