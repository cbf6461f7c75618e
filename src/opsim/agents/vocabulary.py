"""The operations and fields that a scenario can name, and those fields' values in a real call."""

import functools
import re
from typing import Any
from urllib.parse import unquote

import attrs

from opsim.agents.requests import as_arguments
from opsim.agents.tools import Tool, operations_api, problem_with, tools_of
from opsim.model import Call, Fields, Kind, Operations, flatten, matches
from opsim.standin import Config, parameter_names, request_body
from opsim.standin.openapi import Node, items, members
from opsim.values import leaves
from opsim.world import RAIL_OPERATIONS
from opsim_contracts import SubmitCommand, wire
from opsim_contracts.constraints import quote

__all__ = ["Vocabulary"]

_RAIL_FIELDS: Node = {wire.camel_case(field.name): {} for field in attrs.fields(SubmitCommand)}
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?")
_STEP = re.compile(r"\[\d+\]|[^.\[]+")


class Vocabulary:
    def __init__(self, config: Config, *, ops: bool) -> None:
        self._standins = [*([operations_api()] if ops else []), *config.standins]
        self._declarations, self._operations = config.declarations, Operations()
        self._operations.declare(RAIL_OPERATIONS)
        for standin in self._standins:
            standin.declare_operations(self._operations)

    @functools.cached_property
    def _tools(self) -> dict[str, Tool]:
        return {
            tool.operation: tool
            for each in self._standins
            for tool in tools_of(each, self._declarations)
        }

    def check(self, pattern: str) -> None:
        """Raises ValueError unless it can name an operation."""
        self._operations.check(pattern, before_calls=True)

    def only_reads(self, pattern: str) -> bool:
        tools = self._documented_tools(pattern)
        return bool(tools) and all(tool.kind is Kind.READ for tool in tools or ())

    def parse_where(self, pattern: str, where: dict[str, Any]) -> dict[str, Any]:
        """`where` as flat fields, spelt as the API spells them. Raises ValueError."""
        fields = dict(leaves(where)) if where else {}
        if empty := fields.keys() - flatten(where).keys():
            raise ValueError(f"where.{min(empty)} has no value")
        known = self._where_schema(pattern)
        return dict(_checked_field(path, value, known) for path, value in fields.items())

    def fields_of(self, entry: Call) -> Fields:
        """What a call asked, by the names of its tool's arguments."""
        request = entry.input
        body = request["body"]
        if isinstance(body, bytes | str):
            content = body.encode() if isinstance(body, str) else body
            body = request_body(content, str(request["headers"].get("content-type", "")))
        named = request["query"] | (body if isinstance(body, dict) else {})
        if (tool := self._tools.get(entry.operation)) and not problem_with(tool):
            in_path = _path_parameters(tool.documented.template, request["path"])
            named = as_arguments(tool, named) | in_path
        return _dotted(flatten({"body": body}) | flatten(named))

    def _documented_tools(self, pattern: str) -> list[Tool] | None:
        """None if the pattern may also name an operation that no document describes."""
        tools = [self._tools.get(name) for name in self._operations if matches(pattern, name)]
        usable = [tool for tool in tools if tool and not problem_with(tool)]
        return usable if tools and len(usable) == len(tools) else None

    def _where_schema(self, pattern: str) -> Node:
        """A schema of the fields that `where` can name for these operations. Empty allows any."""
        if pattern in RAIL_OPERATIONS:
            return {"properties": _RAIL_FIELDS}
        tools = self._documented_tools(pattern)
        if tools is None or any(tool.accepts_extra_arguments for tool in tools):
            return {}
        properties: Node = {}
        for tool in tools:
            for argument in tool.arguments.values():
                if argument.place in ("path", "query", "body") and len(argument.field) < 2:
                    name = argument.field[0] if argument.field else "body"
                    agrees = properties.get(name, argument.schema) == argument.schema
                    properties[name] = argument.schema if agrees else {}
        return {"properties": properties}


def _checked_field(path: str, value: Any, schema: Node) -> tuple[str, Any]:
    """One field of `where`, checked against the schema and in its spelling. Raises ValueError."""
    checked, steps = "", _STEP.findall(path) or [path]
    while steps:
        schema = _branch(schema, "array" if steps[0].startswith("[") else "object")
        if steps[0].startswith("["):
            if "array" not in schema.get("type", "array"):
                raise ValueError(f"where.{checked} takes one value; write a line for each")
            checked, schema = checked + steps.pop(0), members(schema, "items")
            continue
        names = members(schema, "properties")
        name, length = _first_field(steps, names)
        if name not in names and not _allows_other_fields(schema):
            raise ValueError(f"where has no field {quote(path)}; {wire.suggestion(name, names)}")
        checked, schema = f"{checked}.{name}".removeprefix("."), members(names, name)
        del steps[:length]
    if (kind := schema.get("type")) in ("array", "object"):
        example = f"[{value}]" if kind == "array" else f"{{FIELD: {value}}}"
        raise ValueError(f"where.{checked} is an {kind}; write it as {example}")
    if kind in ("integer", "number") and not _NUMBER.fullmatch(str(value)):
        raise ValueError(f"where.{checked} must be a number, not {quote(value)}")
    allowed = schema.get("enum", ())
    if value not in allowed and (choices := [each for each in allowed if isinstance(each, str)]):
        same_ignoring_case = [choice for choice in choices if choice.lower() == str(value).lower()]
        if len(same_ignoring_case) != 1:
            hint = wire.suggestion(str(value), choices)
            raise ValueError(f"where.{checked} cannot be {quote(value)}; {hint}")
        value = same_ignoring_case[0]
    return checked, value


def _branch(schema: Node, kind: str) -> Node:
    """Of an `anyOf`, such as an object or an empty string, the one branch of the type `kind`."""
    fitting = [each for each in items(schema, "anyOf") if kind in each.get("type", kind)]
    return _branch(fitting[0], kind) if len(fitting) == 1 and "properties" not in schema else schema


def _first_field(steps: list[str], names: Node) -> tuple[str, int]:
    """Its name and its number of steps, which is over one for a name such as `Config.AppId`."""
    folded = {wire.fold(name): name for name in names}
    for length in range(len(steps), 0, -1):
        written = ".".join(steps[:length])
        if name := written if written in names else folded.get(wire.fold(written)):
            return name, length
    return steps[0], 1


def _dotted(fields: Fields) -> Fields:
    """A form's `metadata[order]` as `metadata.order`."""
    return {re.sub(r"\[([^\]\d][^\]]*)\]", r".\1", path): value for path, value in fields.items()}


def _path_parameters(template: str, path: str) -> Fields:
    literals = list(map(re.escape, re.split(r"\{[^{}]+\}", unquote(template).rstrip("/"))))
    # Matched at the end, since the path may start with a server's base path. The journal's path is
    # decoded, so a value that was sent with `%2F` spans several segments.
    patterns = (value.join(literals) + r"/?\Z" for value in ("([^/]+)", "(.+?)"))
    found = next(filter(None, (re.search(pattern, path) for pattern in patterns)), None)
    return dict(zip(parameter_names(template), found.groups(), strict=True)) if found else {}


def _allows_other_fields(schema: Node) -> bool:
    if "properties" in schema:
        return schema.get("additionalProperties", False) is not False
    return "object" in schema.get("type", "object")
