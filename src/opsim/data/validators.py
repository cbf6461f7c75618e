"""attrs validators and `Annotated` metadata as JSON Schema keywords."""

import enum
import re
from collections.abc import Mapping
from typing import Any

from opsim.data.schemas.patterns import respelled

Schema = dict[str, Any]

_OPERATORS = {"<": "exclusiveMaximum", "<=": "maximum", ">": "exclusiveMinimum", ">=": "minimum"}
_ATTRIBUTES = {
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "multiple_of": "multipleOf",
}
_COUNTED = {"string": "Length", "array": "Items", "object": "Properties"}


def anchored(pattern: re.Pattern[str], how: str = "fullmatch") -> Schema:
    """A Python pattern, as used with `how`, in JSON Schema's syntax."""
    if pattern.flags & re.VERBOSE:
        return {}
    text = respelled(pattern.pattern)
    return {"pattern": {"fullmatch": f"^(?:{text})$", "match": f"^(?:{text})"}.get(how, text)}


def narrowed(schema: Schema, more: Schema) -> Schema:
    if any(key in schema and schema[key] != value for key, value in more.items()):
        return schema | {"allOf": [*schema.get("allOf", ()), more]}
    return schema | more


def constrained(schema: Schema, rule: Any) -> Schema:
    """The schema with what the rule asks. A rule that is only code asks nothing."""
    # attrs keeps its validators' classes private, so they are known by name.
    kind = type(rule).__name__ if type(rule).__module__.startswith("attr.") else ""
    if kind == "_AndValidator" or type(rule).__name__ == "FieldInfo":
        for each in rule._validators if kind else rule.metadata:
            schema = constrained(schema, each)
        return schema
    if rule is None:
        return schema
    if "anyOf" in schema:
        null = {"type": "null"}
        # These fail on None, so beside them a field that is typed as optional cannot be None.
        strict = kind in ("_NumberValidator", "_MaxLengthValidator", "_MinLengthValidator")
        strict |= kind == "_MatchesReValidator" or (kind == "_InValidator" and not _has_none(rule))
        options = [option for option in schema["anyOf"] if not (strict and option == null)]
        return schema | {"anyOf": [o if o == null else constrained(o, rule) for o in options]}
    if isinstance(getattr(rule, "json_schema", None), Mapping):
        return narrowed(schema, dict(rule.json_schema))
    match kind:
        case "_OptionalValidator":
            return constrained(schema, rule.validator)
        case "_OrValidator":
            return {"anyOf": [constrained(schema, each) for each in rule.validators]}
        case "_NotValidator":
            refused = constrained({}, rule.validator)
            return narrowed(schema, {"not": refused}) if refused else schema
        case "_InValidator":
            return narrowed(schema, _among(rule.options))
        case "_NumberValidator":
            return narrowed(schema, _bounds({_OPERATORS[rule.compare_op]: rule.bound}))
        case "_MatchesReValidator":
            return narrowed(schema, anchored(rule.pattern, rule.match_func.__name__))
        case "_DeepIterable":
            items = constrained(schema.get("items") or {}, rule.member_validator)
            return constrained(schema | {"items": items}, rule.iterable_validator)
        case "_DeepMapping":
            rules = {
                "propertyNames": rule.key_validator,
                "additionalProperties": rule.value_validator,
            }
            inner = {key: constrained(schema.get(key) or {}, each) for key, each in rules.items()}
            return constrained(schema | inner, rule.mapping_validator)
    # attrs' length validators, annotated-types and pydantic's metadata share these names.
    found = {keyword: getattr(rule, name, None) for name, keyword in _ATTRIBUTES.items()}
    for json_type, counted in _COUNTED.items():
        if schema.get("type", json_type) == json_type:
            found[f"min{counted}"] = getattr(rule, "min_length", None)
            found[f"max{counted}"] = getattr(rule, "max_length", None)
    if isinstance(pattern := getattr(rule, "pattern", None), str):
        schema = narrowed(schema, anchored(re.compile(pattern), "search"))
    return narrowed(schema, _bounds(found))


def _has_none(rule: Any) -> bool:
    return None in _among(rule.options).get("enum", ())


def _bounds(found: Schema) -> Schema:
    return {keyword: value for keyword, value in found.items() if isinstance(value, int | float)}


def _among(options: Any) -> Schema:
    if isinstance(options, range) and options.step == 1:
        return {"minimum": options.start, "maximum": options.stop - 1}
    if not hasattr(options, "__iter__"):
        return {}
    values = [option.value if isinstance(option, enum.Enum) else option for option in options]
    if not all(isinstance(value, str | int | float | None) for value in values):
        return {}
    # Sorted, because the order of a set of strings changes with PYTHONHASHSEED.
    return {"enum": sorted(values, key=repr)}
