"""An OpenAPI document's operations as tools: their names, descriptions and arguments."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import attrs

from opsim.agents.schemas import expanded
from opsim.backend import OPENAPI_DOCUMENT
from opsim.model import Declarations, Kind
from opsim.standin import FORM, Standin, bare_type, is_json, parameter_names
from opsim.standin.openapi import Node, Operation, UnusableError, items, members

__all__ = ["operations_api", "problem_with", "tools_of"]

KEY = "idempotencyKey"
TENANT_HEADER = "X-Tenant-Id"

_MAX_NAME = 64
_KEY_DESCRIPTION = (
    "A text of your own that names this one change. "
    "The API makes the change at most once for each key."
)
# The agent may not choose who calls, or how the request is framed.
_HIDDEN_HEADERS = (
    *(TENANT_HEADER.lower(), "authorization", "host", "accept"),
    *("content-type", "content-length", "transfer-encoding"),
)


@attrs.frozen
class Argument:
    place: str
    """`path`, `query`, `header`, `cookie` or `body`."""
    field: tuple[str, ...]
    """Its path in that place, such as `("order", "key")`. Empty for a whole body."""
    schema: Node
    is_required: bool
    encoding: Node = attrs.field(factory=dict)
    """The document's Parameter or Encoding object, which gives its `style` and `explode`."""


@attrs.frozen(kw_only=True, slots=False)
class Tool:
    name: str
    operation: str
    """Its name in the journal."""
    kind: Kind
    documented: Operation
    _key_field: str | None

    @property
    def description(self) -> str:
        node, documented = self.documented.node, self.documented
        parts = dict.fromkeys(
            str(node[n]).strip() for n in ("summary", "description") if node.get(n)
        )
        return "\n\n".join(parts) or f"{documented.method} {documented.template}"

    @property
    def input_schema(self) -> Node:
        arguments = self.arguments
        return {
            "type": "object",
            "properties": {name: argument.schema for name, argument in arguments.items()},
            "required": [name for name, argument in arguments.items() if argument.is_required],
            "additionalProperties": self.accepts_extra_arguments,
        }

    @property
    def accepts_extra_arguments(self) -> bool:
        """Whether its body's schema allows fields besides those that it names."""
        return self.is_flat and self._body.get("additionalProperties", False) is not False

    @functools.cached_property
    def is_flat(self) -> bool:
        """Whether the fields of its body are arguments. If not, `body` is one argument."""
        fields = members(self._body, "properties").keys()
        clashes = fields & {parameter.field[0] for parameter in self._parameters()}
        return bool(fields) and not clashes and "anyOf" not in self._body

    @functools.cached_property
    def content_type(self) -> str | None:
        kinds = list(members(self.documented.body, "content"))
        preferred = [*filter(is_json, kinds), *(kind for kind in kinds if bare_type(kind) == FORM)]
        chosen = next(iter(preferred + kinds), None)
        return "application/json" if chosen and "*" in chosen else chosen

    @functools.cached_property
    def arguments(self) -> dict[str, Argument]:
        """Raises UnusableError."""
        found: dict[str, Argument] = {}
        key = self._key
        for argument in [*self._parameters(), *self._body_arguments()]:
            if key and _location(argument) == _location(key):
                schema = argument.schema | {"description": _KEY_DESCRIPTION}
                key = attrs.evolve(argument, schema=schema)
                continue
            name = argument.field[0] if argument.field else "body"
            is_taken = name in found or (key and name == KEY)
            found[f"{argument.place}_{name}" if is_taken else name] = argument
        return found | ({KEY: key} if key else {})

    @property
    def _key(self) -> Argument | None:
        if self._key_field is None or self.kind is Kind.READ:
            return None
        place, _, name = self._key_field.partition(".")
        return Argument(
            place=place.removesuffix("s"),
            field=tuple(name.split(".")) if place == "body" else (name,),
            schema={"type": "string", "description": _KEY_DESCRIPTION},
            is_required=False,
        )

    def _parameters(self) -> Iterator[Argument]:
        in_path = parameter_names(self.documented.template)
        listed = self.documented.parameters
        declared = {each.get("name") for each in listed if str(each.get("in")).lower() == "path"}
        implied = [{"in": "path", "name": name} for name in in_path if name not in declared]
        for parameter in [*listed, *implied]:
            place, name = str(parameter.get("in")).lower(), str(parameter.get("name"))
            if (
                place not in ("path", "query", "header", "cookie")
                or (place == "path" and name not in in_path)
                or (place == "header" and name.lower() in _HIDDEN_HEADERS)
                or (place, name.lower()) in self.documented.document.credentials
            ):
                continue
            holder = next(iter(members(parameter, "content").values()), parameter)
            schema = expanded(
                self.documented.document, members(holder, "schema") or {"type": "string"}
            )
            if parameter.get("description"):
                schema["description"] = str(parameter["description"])
            is_required = place == "path" or parameter.get("required") is True
            yield Argument(place, (name,), schema, is_required=is_required, encoding=parameter)

    @functools.cached_property
    def _body(self) -> Node:
        return expanded(self.documented.document, self.documented.body_schema)

    def _body_arguments(self) -> Iterator[Argument]:
        body, is_required = self._body, self.documented.body.get("required") is True
        is_empty = body.get("properties") == {} and body.get("additionalProperties") is False
        if self.is_flat:
            content = members(members(self.documented.body, "content"), self.content_type or "")
            for name, schema in body["properties"].items():
                is_required = name in items(body, "required")
                encoding = members(members(content, "encoding"), name)
                yield Argument("body", (name,), schema, is_required=is_required, encoding=encoding)
        elif self.content_type and (is_required or not is_empty):
            yield Argument("body", (), body, is_required=is_required)


def _location(argument: Argument) -> tuple[str, ...]:
    is_header = argument.place == "header"
    return argument.place, *(name.lower() if is_header else name for name in argument.field)


@functools.cache
def operations_api() -> Standin:
    """The operations API's document, read as a stand-in's is. It is never served."""
    return Standin(openapi=OPENAPI_DOCUMENT, state=False)


def tools_of(standin: Standin, shared: Declarations) -> list[Tool]:
    """A tool for each operation of its document."""
    tools: dict[str, Tool] = {}
    router = standin.router(shared)
    for plan in standin.sources.documented():
        if plan.documented is None:
            continue
        operation, name = router.route(plan).operation, _unique_name(plan.name, tools)
        tools[name] = Tool(
            name=name,
            operation=operation.name,
            kind=operation.kind,
            documented=plan.documented.operation,
            key_field=next(iter(operation.key.fields), None),
        )
    return list(tools.values())


def problem_with(tool: Tool) -> str | None:
    """Why its part of the document cannot be used, or None if it can."""
    try:
        _ = tool.arguments
    except (UnusableError, RecursionError) as error:
        return str(error)
    return None


def _unique_name(operation: str, taken: dict[str, Any]) -> str:
    """A name whose characters and length the model providers accept."""
    name = stem = re.sub(r"[^A-Za-z0-9_-]+", "_", operation).strip("_")[:_MAX_NAME] or "call"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem[: _MAX_NAME - len(str(number)) - 1]}_{number}"
    return name
