"""A JSON Schema for a Python type, with what its validators and `Annotated` metadata ask."""

import enum
import functools
import ipaddress
import re
import types
import typing
from collections import abc
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin
from uuid import UUID

import attrs
from attrs import validators

from opsim.data.schemas import respelled
from opsim.simulation import is_record, record_fields
from opsim.values import TYPE_TAG
from opsim_contracts.ids import Identifier

Schema = dict[str, Any]


# A subclass comes before its base: bool before int, datetime before date.
_SCALARS: dict[type, Schema] = {
    type(None): {"type": "null"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    bytes: {"type": "string", "contentEncoding": "base64"},
    bytearray: {"type": "string", "contentEncoding": "base64"},
    memoryview: {"type": "string", "contentEncoding": "base64"},
    datetime: {"type": "string", "format": "date-time"},
    date: {"type": "string", "format": "date"},
    time: {"type": "string", "format": "time"},
    timedelta: {"type": "number", "minimum": 0},
    UUID: {"type": "string", "format": "uuid"},
    Decimal: {"type": "string", "format": "decimal", "pattern": r"^-?[0-9]+(\.[0-9]+)?$"},
    PurePath: {"type": "string", "format": "path"},
    ipaddress.IPv4Address: {"type": "string", "format": "ipv4"},
    ipaddress.IPv6Address: {"type": "string", "format": "ipv6"},
}
_WRAPPERS = ("Required", "NotRequired", "ReadOnly", "Final")

# attrs does not export its validators' classes, so each is known by an example.
_ANYTHING = validators.instance_of(object)
_VALIDATOR_KINDS = {
    type(_ANYTHING): "instance_of",
    type(validators.and_(_ANYTHING, _ANYTHING)): "and",
    type(validators.or_(_ANYTHING, _ANYTHING)): "or",
    type(validators.not_(_ANYTHING)): "not",
    type(validators.optional(_ANYTHING)): "optional",
    type(validators.in_(())): "in",
    type(validators.lt(0)): "bound",
    type(validators.min_len(0)): "length",
    type(validators.max_len(0)): "length",
    type(validators.matches_re("")): "pattern",
    type(validators.deep_iterable(_ANYTHING)): "deep_iterable",
    type(validators.deep_mapping(_ANYTHING, _ANYTHING)): "deep_mapping",
}
_OPERATORS = {"<": "exclusiveMaximum", "<=": "maximum", ">": "exclusiveMinimum", ">=": "minimum"}
_ATTRIBUTES = {
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "multiple_of": "multipleOf",
}
_COUNTED = {"string": "Length", "array": "Items", "object": "Properties"}


def schema_for(annotation: Any) -> Schema:
    """The draft 2020-12 schema of a type's JSON form. TypeError names a part that has none."""
    deriver = Deriver()
    return deriver.finish(deriver.schema(annotation, getattr(annotation, "__name__", "the type")))


class Deriver:
    """Derives schemas from annotations. Classes are inlined; only recursive ones go to `$defs`."""

    def __init__(self, *, tag_unions: bool = False) -> None:
        self._tag_unions = tag_unions
        self._definitions: dict[str, Schema] = {}
        self._names: dict[Any, str] = {}
        self._in_progress: list[Any] = []
        self._variables: dict[Any, Any] = {}

    def finish(self, schema: Schema) -> Schema:
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def schema(self, annotation: Any, where: str) -> Schema:
        origin, arguments = get_origin(annotation), get_args(annotation)
        cls = origin or (type(None) if annotation is None else annotation)
        if annotation is Any or annotation is object:
            return {}
        if isinstance(annotation, TypeVar):
            bound = self._variables.get(annotation)
            return self.schema(annotation.__bound__ or Any, where) if bound is None else bound
        if origin is Annotated:
            return functools.reduce(constrained, arguments[1:], self.schema(arguments[0], where))
        if origin is Literal:
            return {"enum": [a.value if isinstance(a, enum.Enum) else a for a in arguments]}
        if origin in (typing.Union, types.UnionType):
            return {"anyOf": self._tagged([self.schema(each, where) for each in arguments])}
        if not isinstance(origin, type) and getattr(origin, "__name__", None) in _WRAPPERS:
            return self.schema(arguments[0], where)
        if isinstance(annotation, typing.NewType):
            return self.schema(annotation.__supertype__, where)
        if type(cls).__name__ == "TypeAliasType" or is_record(cls):
            return self._class_or_alias(annotation, where)
        if isinstance(cls, type) and (schema := self._builtin(cls, arguments, where)):
            return schema
        raise TypeError(
            f"{where} is {annotation!r}, which has no JSON form; use an attrs class, a dataclass, "
            "a TypedDict, an enum, a pydantic model or a built-in type"
        )

    def _tagged(self, options: list[Schema]) -> list[Schema]:
        """A corpus needs to be told which class of a union is meant, where their fields agree."""
        records = [o for o in options if o.get("additionalProperties") is False and "title" in o]
        if not self._tag_unions or len(records) < 2:
            return options
        return [
            object_schema(
                {TYPE_TAG: {"const": option["title"]}} | option["properties"],
                [TYPE_TAG, *option.get("required", ())],
            )
            if option in records
            else option
            for option in options
        ]

    def _builtin(self, cls: type, arguments: tuple[Any, ...], where: str) -> Schema:
        if issubclass(cls, enum.Enum):
            return {"enum": [member.value for member in cls]}
        for base, schema in _SCALARS.items():
            if issubclass(cls, base):
                return dict(schema)
        inner = [self.schema(argument, where) for argument in arguments if argument is not ...]
        if issubclass(cls, abc.Mapping):
            keys, values = (*inner, {}, {})[:2]
            return {"type": "object", "additionalProperties": values} | _key_rules(keys)
        if cls is tuple and arguments and ... not in arguments:
            return {"type": "array", "prefixItems": inner, "items": False, "minItems": len(inner)}
        if issubclass(cls, abc.Collection) or cls in (abc.Iterable, abc.Iterator):
            unique = {"uniqueItems": True} if issubclass(cls, abc.Set) else {}
            return {"type": "array", "items": inner[0] if inner else {}} | unique
        return {}

    def _class_or_alias(self, annotation: Any, where: str) -> Schema:
        cls = get_origin(annotation) or annotation
        if hasattr(cls, "model_json_schema"):
            prefix = f"{self._name(cls)}."
            schema: Schema = cls.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
            self._definitions |= {prefix + k: v for k, v in schema.pop("$defs", {}).items()}
            return schema
        if annotation in self._in_progress:
            return {"$ref": f"#/$defs/{self._name(annotation)}"}
        outer = self._variables
        self._variables = self._bind(annotation, where)
        self._in_progress.append(annotation)
        try:
            is_alias = not isinstance(cls, type)
            schema = self.schema(cls.__value__, where) if is_alias else self._record(cls)
        finally:
            self._in_progress.pop()
            self._variables = outer
        if annotation in self._names:
            self._definitions[self._names[annotation]] = schema
        return schema

    def _bind(self, annotation: Any, where: str) -> dict[Any, Schema]:
        """The schemas of the type variables of a class and of its generic bases."""
        cls = get_origin(annotation) or annotation
        given = zip(getattr(cls, "__parameters__", ()), get_args(annotation), strict=False)
        self._variables = {variable: self.schema(value, where) for variable, value in given}
        for base in getattr(cls, "__orig_bases__", ()):
            self._variables = self._variables | self._bind(base, where)
        return self._variables

    def _name(self, annotation: Any) -> str:
        name = "".join(c for c in annotation.__name__ if c.isalnum() or c == "_")
        taken = name in self._names.values()
        return self._names.setdefault(annotation, f"{name}{len(self._names)}" if taken else name)

    def _record(self, cls: Any) -> Schema:
        try:
            hints = typing.get_type_hints(cls, include_extras=True)
        except NameError:  # a class inside a function can still name itself
            try:
                hints = typing.get_type_hints(cls, None, {cls.__name__: cls}, include_extras=True)
            except NameError as error:
                raise TypeError(
                    f"the annotations of {cls.__name__} cannot be read: {error}"
                ) from None
        fields = {name: f for name, f in record_fields(cls, hints).items() if f.argument}
        required = [name for name, field in fields.items() if field.required]
        properties = {}
        for name, field in fields.items():
            hint = hints.get(name) or field.type or _validated_type(field.validator)
            schema = self.schema(hint, f"{cls.__name__}.{name}")
            properties[name] = constrained(schema, field.validator)
        if issubclass(cls, Identifier) and hasattr(cls, "pattern"):
            properties["value"] |= anchored(cls.pattern)
        return {"title": cls.__name__} | object_schema(properties, required)


def object_schema(properties: Schema, required: list[str]) -> Schema:
    listed = {"required": required} if required else {}
    return {"type": "object", "properties": properties, **listed, "additionalProperties": False}


def _validated_type(validator: Any) -> Any:
    """The type of a field that has no annotation, from its `instance_of`."""
    for each in _joined_by_and(validator):
        if _VALIDATOR_KINDS.get(type(each)) == "instance_of":
            return each.type[0] if isinstance(each.type, tuple) else each.type
    return Any


def _key_rules(schema: Schema) -> Schema:
    """JSON keys are strings, whatever the Python keys are."""
    if "enum" in schema:
        return {"propertyNames": {"enum": [str(value) for value in schema["enum"]]}}
    if schema.get("type") in ("integer", "number"):
        return {"propertyNames": {"pattern": "^(0|-?[1-9][0-9]*)$"}}
    return {"propertyNames": schema} if len(schema) > 1 else {}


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
    kind = _VALIDATOR_KINDS.get(type(rule))
    if kind == "and":
        return functools.reduce(constrained, _joined_by_and(rule), schema)
    if type(rule).__name__ == "FieldInfo":  # pydantic's
        return functools.reduce(constrained, rule.metadata, schema)
    if rule is None:
        return schema
    if "anyOf" in schema:
        null = {"type": "null"}
        # These fail on None, so beside them a field that is typed as optional cannot be None.
        strict = kind in ("bound", "length", "pattern") or (kind == "in" and not _has_none(rule))
        options = [option for option in schema["anyOf"] if not (strict and option == null)]
        return schema | {"anyOf": [o if o == null else constrained(o, rule) for o in options]}
    if isinstance(getattr(rule, "json_schema", None), abc.Mapping):
        return narrowed(schema, dict(rule.json_schema))
    match kind:
        case "optional":
            return constrained(schema, rule.validator)
        case "or":
            return {"anyOf": [constrained(schema, each) for each in rule.validators]}
        case "not":
            refused = constrained({}, rule.validator)
            return narrowed(schema, {"not": refused}) if refused else schema
        case "in":
            return narrowed(schema, _among(rule.options))
        case "bound":
            return narrowed(schema, _bounds({_OPERATORS[rule.compare_op]: rule.bound}))
        case "pattern":
            return narrowed(schema, anchored(rule.pattern, rule.match_func.__name__))
        case "deep_iterable":
            items = constrained(schema.get("items") or {}, rule.member_validator)
            return constrained(schema | {"items": items}, rule.iterable_validator)
        case "deep_mapping":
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


def _joined_by_and(rule: Any) -> Any:
    """The validators in an `and_`, or else just this one."""
    is_and = _VALIDATOR_KINDS.get(type(rule)) == "and"
    return attrs.astuple(rule, recurse=False)[0] if is_and else [rule]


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
