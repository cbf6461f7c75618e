"""A document's schemas as a model reads them: whole, with their descriptions, and no $ref."""

from typing import Any

from opsim.standin.openapi import Document, Node, items, members
from opsim.standin.openapi.keywords import modernized

_KEPT = frozenset(
    {"type", "title", "description", "default", "enum", "const", "format", "pattern", "required"}
    | {"minimum", "maximum", "multipleOf", "minLength", "maxLength"}
    | {"minItems", "maxItems", "uniqueItems"}
)
_ONE = ("items", "additionalProperties", "not")
_MANY = ("allOf", "anyOf", "oneOf", "prefixItems")
# Documents refer to their own schemas so richly that a full expansion may never fit a prompt.
_MAX_REFERENCES = 5


def expanded(document: Document, schema: Any, within: tuple[str, ...] = ()) -> Node:
    """Where a schema recurs or lies too deep, any value will do: the API still checks it."""
    if not isinstance(schema, dict):
        return {}
    schema = modernized(schema)
    result = {keyword: value for keyword, value in schema.items() if keyword in _KEPT}
    for keyword in _ONE:
        if isinstance(part := schema.get(keyword), bool):
            result[keyword] = part
        elif part is not None:
            result[keyword] = expanded(document, part, within)
    for keyword in _MANY:
        if parts := items(schema, keyword):
            result[keyword] = [expanded(document, part, within) for part in parts]
    if "properties" in schema:
        result["properties"] = {
            name: expanded(document, part, within)
            for name, part in members(schema, "properties").items()
            if not any(each.get("readOnly") is True for each in document.in_place(part, "allOf"))
        }
    if "required" in result:
        hidden = members(schema, "properties").keys() - members(result, "properties").keys()
        result["required"] = [name for name in items(schema, "required") if name not in hidden]
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        result["type"] = [schema["type"], "null"]
    if "oneOf" in result and "anyOf" not in result:  # cut short, several branches could fit
        result["anyOf"] = result.pop("oneOf")
    parts = result.pop("allOf", [])
    if (reference := schema.get("$ref")) and reference not in within:
        is_near = len(within) < _MAX_REFERENCES
        parts += [expanded(document, document.at(reference), (*within, reference))] * is_near
    for part in parts:
        result = _merged(part, result)
    return result


def _merged(base: Node, own: Node) -> Node:
    merged = base | own
    if "properties" in merged:
        merged["properties"] = members(base, "properties") | members(own, "properties")
    if "required" in merged:
        merged["required"] = [*dict.fromkeys(items(base, "required") + items(own, "required"))]
    return merged
