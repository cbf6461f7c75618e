"""Converts older or non-standard keywords to JSON Schema 2020-12, and finds malformed schemas."""

from typing import Any

from opsim.data.schemas.patterns import respelled
from opsim.data.schemas.references import pointer
from opsim.data.schemas.validation import compile_schema, explain, matcher
from opsim.standin.openapi.document import Node

DIALECT = "https://json-schema.org/draft/2020-12/schema"
_META = compile_schema({"$ref": DIALECT})


def modernized(schema: Node) -> Node:
    """The schema with Swagger's type `file`, and a list under `items`, rewritten."""
    if schema.get("type") == "file":
        return schema | {"type": "string"}
    if not isinstance(listed := schema.get("items"), list):
        return schema
    rest = {keyword: value for keyword, value in schema.items() if keyword != "items"}
    if len(listed) < 2 and "type" in schema:
        return rest | {"items": listed[0]} if listed else rest
    if "type" in schema:
        return rest | {"prefixItems": listed, "items": schema.get("additionalItems", True)}
    return rest | {"anyOf": listed or [True]}  # Swagger has no unions, so Slack writes them thus


def syntax_error_in(schema: Any) -> str | None:
    """The first thing that the meta-schema refuses, if any."""
    if _META.is_valid(schema):
        return None
    error = next(_META.iter_errors(schema))
    return f"at #{pointer(*error.instance_path)}: {explain(error)}"


def compilable_pattern(pattern: str) -> str:
    """Respell only what does not compile. Strict ECMA-262 would lose a flag such as `(?i)`."""
    try:
        matcher(pattern)
    except ValueError:
        return respelled(pattern)
    return pattern
