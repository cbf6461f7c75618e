"""Rewrites anyOf, oneOf, if, not and their kin as choices between plain subschemas."""

from collections.abc import Iterator
from typing import Any

import attrs

from opsim.data.schemas.nodes import Node
from opsim.data.schemas.shapes import KINDS, UNLESS, kinds_of

_OPPOSITE_BOUNDS = {
    "minimum": "exclusiveMaximum",
    "maximum": "exclusiveMinimum",
    "exclusiveMinimum": "maximum",
    "exclusiveMaximum": "minimum",
}
_COUNTED = {"Length": "string", "Items": "array", "Properties": "object"}
_TESTED = {"pattern": "string", "format": "string", "multipleOf": "number"}


@attrs.frozen
class Choice:
    """At least one of the options must hold."""

    keyword: str
    place: str
    options: list[Node]


def choices_of(node: Node) -> list[Choice]:
    found: list[tuple[str, list[Any]]] = [
        (keyword, list(node.children(keyword)))
        for keyword in ("anyOf", "oneOf")
        if keyword in node.keywords
    ]
    if node.dynamic_targets:
        found.append(("$dynamicRef", node.dynamic_targets))
    if "if" in node.keywords:
        holds = {"allOf": [*node.children("if", "then")]}
        fails = ({"allOf": [way, *node.children("else")]} for way in _violations(node.child("if")))
        found.append(("if", [holds, *fails]))
    for keyword in ("dependentSchemas", "dependencies"):
        for name, dependency in node.keywords.get(keyword, {}).items():
            if not isinstance(dependency, list):
                absent = {"properties": {name: False}}
                found.append(("dependentSchemas", [node.child(keyword, name), absent]))
    if "not" in node.keywords:
        found.append(("not", list(_violations(node.child("not")))))
    return [
        Choice(
            keyword,
            node.place if node.derived else f"{node.place}/{keyword}",
            [option if isinstance(option, Node) else node.derive(option) for option in options],
        )
        for keyword, options in found
    ]


def _violations(node: Node) -> Iterator[dict[str, Any]]:
    """Schemas whose instances break one keyword of the node."""
    yield from ({"not": other} for other in node.conjuncts)
    for keyword, value in node.keywords.items():
        match keyword:
            case "type":
                yield {"type": [kind for kind in KINDS if kind not in kinds_of(value)]}
            case "enum" | "const":
                yield {UNLESS: {keyword: value}}
            case "pattern" | "format" | "multipleOf":
                yield {"type": _TESTED[keyword], UNLESS: {keyword: value}}
            case "not":
                yield {"allOf": [node.child("not")]}
            case "anyOf" | "oneOf":
                branches = list(node.children(keyword))
                yield {"allOf": [{"not": branch} for branch in branches]}
                if keyword == "oneOf" and len(branches) > 1:
                    yield {"allOf": branches[:2]}
            case "then" if "if" in node.keywords:
                yield {"allOf": [node.child("if")], "not": node.child("then")}
            case "else" if "if" in node.keywords:
                yield {"allOf": [{"not": node.child("if")}], "not": node.child("else")}
            case "required":
                yield from ({"type": "object", "properties": {name: False}} for name in value)
            case "properties":
                for name in value:
                    member = node.child(keyword, name)
                    # Spelled out for a discriminator, so that a clash shows while planning.
                    listed = member.keywords.keys() & {"const", "enum"}
                    flat = listed and member.keywords.keys() - listed <= {"type", "description"}
                    wrong = {name: {UNLESS: member.keywords} if flat else {"not": member}}
                    yield {"type": "object", "required": [name], "properties": wrong}
            case "additionalProperties" | "unevaluatedProperties" if value is not True:
                wrong = {"extra": {"not": node.child(keyword)}}
                yield {"type": "object", "required": ["extra"], "properties": wrong}
            case "items" if not isinstance(value, list):
                yield {"type": "array", "contains": {"not": node.child(keyword)}}
            case "items" | "prefixItems":
                for index, item in enumerate(node.children(keyword)):
                    prefix = [*[True] * index, {"not": item}]
                    yield {"type": "array", "minItems": index + 1, "prefixItems": prefix}
            case "contains":
                yield {"type": "array", "items": {"not": node.child(keyword)}}
            case "uniqueItems" if value:
                yield {"type": "array", "minItems": 2, "items": {"const": 1}}
            case "dependentRequired":
                for name, others in value.items():
                    yield {"type": "object", "required": [name], "not": {"required": others}}
            case "dependentSchemas":
                for name in value:
                    yield {"type": "object", "required": [name], "not": node.child(keyword, name)}
            case "patternProperties" | "propertyNames":
                yield {"type": "object"}
            case _ if keyword in _OPPOSITE_BOUNDS and not isinstance(value, bool):
                yield {"type": "number", _OPPOSITE_BOUNDS[keyword]: value}
            case _ if keyword[:3] == "max" and keyword[3:] in _COUNTED:
                yield {"type": _COUNTED[keyword[3:]], f"min{keyword[3:]}": value + 1}
            case _ if keyword[:3] == "min" and keyword[3:] in _COUNTED and value:
                yield {"type": _COUNTED[keyword[3:]], f"max{keyword[3:]}": value - 1}
