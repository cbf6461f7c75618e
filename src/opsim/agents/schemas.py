"""A document's schemas for a language model: with their descriptions, and with $ref inlined."""

from typing import Any

from opsim.standin.openapi import Document, Node, items, members, modernized

_KEPT_KEYWORDS = frozenset(
    {"type", "title", "description", "default", "enum", "const", "format", "pattern", "required"}
    | {"minimum", "maximum", "multipleOf", "minLength", "maxLength"}
    | {"minItems", "maxItems", "uniqueItems"}
)
_SUBSCHEMA_KEYWORDS = ("items", "additionalProperties", "not")
_SUBSCHEMA_LIST_KEYWORDS = ("allOf", "anyOf", "oneOf", "prefixItems")
# In a large document, a schema with every reference inlined may not fit any prompt.
_MAX_REFERENCE_DEPTH = 5


def expanded(document: Document, schema: Any, within: tuple[str, ...] = ()) -> Node:
    """`within` holds the references that are being inlined around this schema.

    A reference that recurs or lies too deep allows any value. The API still validates it.
    """
    if not isinstance(schema, dict):
        return {}
    schema = modernized(schema)
    result = {keyword: value for keyword, value in schema.items() if keyword in _KEPT_KEYWORDS}
    for keyword in _SUBSCHEMA_KEYWORDS:
        if isinstance(part := schema.get(keyword), bool):
            result[keyword] = part
        elif part is not None:
            result[keyword] = expanded(document, part, within)
    for keyword in _SUBSCHEMA_LIST_KEYWORDS:
        if parts := items(schema, keyword):
            result[keyword] = [expanded(document, part, within) for part in parts]
    if "properties" in schema:
        result["properties"] = {
            name: expanded(document, part, within)
            for name, part in members(schema, "properties").items()
            if not any(each.get("readOnly") is True for each in document.in_place(part, "allOf"))
        }
    if "required" in result:
        read_only = members(schema, "properties").keys() - members(result, "properties").keys()
        result["required"] = [name for name in items(schema, "required") if name not in read_only]
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        result["type"] = [schema["type"], "null"]
    if "oneOf" in result and "anyOf" not in result:  # branches that were cut short may overlap
        result["anyOf"] = result.pop("oneOf")
    parts = result.pop("allOf", [])
    reference = schema.get("$ref")
    if reference and reference not in within and len(within) < _MAX_REFERENCE_DEPTH:
        parts.append(expanded(document, document.at(reference), (*within, reference)))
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
