"""Translates OpenAPI's schemas to JSON Schema 2020-12, each bundled with all that it refers to."""

import contextlib
import functools
from collections.abc import Callable
from enum import Enum, auto
from typing import Any
from urllib.parse import quote as percent_encode

import jsonschema_rs as rs

from opsim.data import SchemaDataGenerator, compile_schema, explain, matcher, pointer, respelled
from opsim.json_text import dump_json
from opsim.standin.bodies import is_json
from opsim.standin.openapi.discriminators import Discriminators, discriminator_property, union_of
from opsim.standin.openapi.document import (
    Document,
    Node,
    UnusableError,
    items,
    members,
    properties_of,
)

_COPIED_KEYWORDS = frozenset(
    {"type", "enum", "const", "format", "multipleOf", "uniqueItems", "dependentRequired"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"minLength", "maxLength", "minItems", "maxItems"}
    | {"minContains", "maxContains", "minProperties", "maxProperties"}
)
_SCHEMA_KEYWORDS = frozenset(
    {"not", "if", "then", "else", "items", "contains", "propertyNames"}
    | {"additionalProperties", "unevaluatedItems", "unevaluatedProperties"}
)
_LIST_KEYWORDS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_MAPPING_KEYWORDS = frozenset({"properties", "patternProperties", "dependentSchemas"})
# Keywords that can refuse a null although `type` allows it.
_MAY_REFUSE_NULL = frozenset({"$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"})
_LITERAL_TRIES = 20

DIALECT = "https://json-schema.org/draft/2020-12/schema"
_META = compile_schema({"$ref": DIALECT})


class Use(Enum):
    """What a schema is translated for. In doubt, requests are read leniently, replies strictly."""

    REQUEST = auto()
    EXAMPLE = auto()
    GENERATION = auto()
    LITERAL = auto()
    """For a validator that ignores discriminators, so that only one branch of a oneOf may fit."""


class Schemas:
    """One document's validators and generators. Operations that name one schema share them."""

    def __init__(self, document: Document) -> None:
        self.document, discriminators = document, Discriminators(document)
        self._translators = {use: _Translator(document, discriminators, use) for use in Use}
        self._validators: dict[tuple[Use, str], rs.Validator] = {}
        self._generators: dict[str, Callable[[str], Any]] = {}

    def validator(self, schema: Any, use: Use) -> rs.Validator:
        if (key := (use, repr(schema))) not in self._validators:
            self._validators[key] = self._compile(schema, use)
        return self._validators[key]

    def _compile(self, schema: Any, use: Use) -> rs.Validator:
        try:
            # Masked, since a message goes into the journal and the value may be a password.
            return compile_schema(self._translators[use].bundle(schema), mask="the value")
        except rs.ValidationError as error:
            raise UnusableError(f"at #{pointer(*error.instance_path)}: {explain(error)}") from None

    def error_in(self, schema: Any, use: Use) -> str | None:
        """Why `validator` would fail, if it would. Each definition is checked only once."""
        return self._translators[use].error_in(schema)

    def generator(self, schema: Any) -> Callable[[str], Any]:
        """A function from a seed to a value."""
        if (key := repr(schema)) not in self._generators:
            bundle = self._translators[Use.GENERATION].bundle(schema)
            source, literal = SchemaDataGenerator(bundle), None
            # A second validator is slow to compile, and in 3.0 it differs only for a oneOf.
            if not self.document.is_3_0 or "'oneOf'" in repr(bundle):
                literal = self.validator(schema, Use.LITERAL)
            self._generators[key] = functools.partial(_generate, source, literal)
        return self._generators[key]


def _generate(source: SchemaDataGenerator, literal: rs.Validator | None, seed: str) -> Any:
    """Prefer a value that any validator accepts. If a oneOf's branches overlap, none may exist."""
    value = source.generate(seed=seed)
    if literal is None or literal.is_valid(value):
        return value
    others = (source.generate(seed=f"{seed}/{n}") for n in range(_LITERAL_TRIES))
    return next(filter(literal.is_valid, others), value)


class _Translator:
    def __init__(self, document: Document, discriminators: Discriminators, use: Use) -> None:
        self._document, self._discriminators, self._use = document, discriminators, use
        self._hiding_flag = "readOnly" if use is Use.REQUEST else "writeOnly"
        self._definition = functools.cache(self._translate_definition)
        self._references: list[str] = []
        self._inlining: list[Any] = []
        self._checked: set[str] = set()
        self._own_error = functools.cache(lambda ref: syntax_error_in(self._definition(ref)[0]))

    def bundle(self, schema: Any) -> Node:
        root, wanted = self._translate(schema)
        definitions = {}
        for reference in wanted:
            if _name(reference) not in definitions:
                definitions[_name(reference)], more = self._definition(reference)
                wanted += more
        return {"$schema": DIALECT, "allOf": [root], "$defs": definitions}

    def error_in(self, schema: Any) -> str | None:
        try:
            root, wanted = self._translate(schema)
            if problem := syntax_error_in(root):
                return problem
            seen = set()
            for reference in wanted:
                if reference not in seen and reference not in self._checked:
                    seen.add(reference)
                    if problem := self._own_error(reference):
                        return f"in {reference}, {problem}"
                    wanted += self._definition(reference)[1]
        except UnusableError as error:
            return str(error)
        self._checked |= seen
        return None

    def _translate(self, schema: Any) -> tuple[Any, list[str]]:
        """The schema in its new form, and the references in it."""
        self._references = []
        return self._schema(schema), self._references

    def _translate_definition(self, reference: str) -> tuple[Any, list[str]]:
        self._references = []
        schema = self._document.at(reference)
        if discriminator_property(schema) and not union_of(schema):
            return self._subtype_union(schema, reference), self._references
        return self._schema(schema), self._references

    def _subtype_union(self, parent: Node, reference: str) -> Any:
        """A schema with a discriminator and subtypes becomes a union of those subtypes."""
        variants = self._discriminators.variants(parent)
        if not variants:
            return self._schema(parent)
        own = [each for each in variants if self._discriminators.identity(each) == id(parent)]
        reference = own[0] if own else reference
        if not own and self._use is not Use.GENERATION:
            variants.append(reference)
        branches = [
            {
                "allOf": [
                    self._schema(parent) if variant == reference else self._reference(variant),
                    self._discriminators.tag(parent, variant),
                ]
            }
            for variant in variants
        ]
        return self._nullable(parent, {"anyOf": branches})

    def _schema(self, schema: Any, whole: Any = None) -> Any:
        """`whole` is the schema that this one is a part of, through allOf."""
        if not isinstance(schema, dict):
            return schema  # a boolean, or a mistake that the validator will report
        whole = schema if whole is None else whole
        hidden = self._hidden(whole) if schema.keys() & {"required", "properties"} else set()
        result: Node = {}
        if "$ref" not in schema or not self._document.is_3_0:
            result = self._keywords(schema, whole, hidden)
        if "$ref" in schema:
            target = self._reference_or_copy(schema["$ref"], whole)
            result = result | {"allOf": [target, *result.get("allOf", ())]} if result else target
        return self._nullable(schema, result)

    def _keywords(self, schema: Node, whole: Any, hidden: set[str]) -> Node:
        result: Node = {}
        for keyword, value in modernized(schema).items():
            if keyword in _COPIED_KEYWORDS and (value is not None or keyword == "const"):
                result[keyword] = value
            elif keyword in _SCHEMA_KEYWORDS:
                result[keyword] = self._schema(value)
            elif keyword in _LIST_KEYWORDS and isinstance(value, list):
                around = whole if keyword == "allOf" else None
                result[keyword] = [self._schema(item, around) for item in value]
            elif keyword in _MAPPING_KEYWORDS and isinstance(value, dict):
                result[keyword] = {name: self._schema(item) for name, item in value.items()}
        if self._use is Use.GENERATION and "contentSchema" in schema:
            result |= self._embedded(schema)
        if "pattern" in schema:
            result["pattern"] = compilable_pattern(str(schema["pattern"]))
        if required := [str(name) for name in items(schema, "required") if name not in hidden]:
            result["required"] = list(dict.fromkeys(required))
        if self._use is not Use.REQUEST:  # a client may send back the read-only fields it was given
            for name in hidden & members(result, "properties").keys():
                result["properties"][name] = False
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(result.get(flag), bool) and result.pop(flag) and bound in result:
                result[flag] = result.pop(bound)
        if (
            self._use is not Use.LITERAL
            and discriminator_property(schema)
            and (union := union_of(schema))
        ):
            keyword = "oneOf" if items(schema, "oneOf") else "anyOf"
            result[keyword] = [
                {"allOf": [branch, self._discriminators.tag(schema, item["$ref"])]}
                if isinstance(item, dict) and "$ref" in item
                else branch
                for item, branch in zip(union, result[keyword], strict=True)
            ]
        return result

    def _embedded(self, schema: Node) -> Node:
        """A string that holds JSON, as the data of a server-sent event often does."""
        if is_json(str(schema.get("contentMediaType"))) and "contentEncoding" not in schema:
            with contextlib.suppress(ValueError):
                plain = _Translator(self._document, self._discriminators, Use.EXAMPLE)
                value = SchemaDataGenerator(plain.bundle(schema["contentSchema"])).generate()
                return {"const": dump_json(value).decode()}
        return {}

    def _reference_or_copy(self, reference: Any, whole: Any) -> Any:
        """A $ref, or an inlined copy of its target where the enclosing allOf changes its meaning.

        It does if it is a variant of the target, or hides a property that the target requires.
        """
        target = self._document.at(reference)
        if "allOf" not in whole or reference in self._inlining:
            return self._reference(reference)
        parts = list(self._document.in_place(target, "allOf"))
        required = {str(name) for part in parts for name in items(part, "required")}
        inherits = any(self._discriminators.find_variant(whole, part) for part in parts)
        if not inherits and not (required & self._hidden(whole)) - self._hidden(target):
            return self._reference(reference)
        tags = []
        if variant := self._discriminators.find_variant(whole, target):
            if self._use is Use.GENERATION:
                tags = [self._discriminators.tag(target, variant)]
            # Drop the parent's union: it lists this variant, which would make a cycle.
            target = {keyword: v for keyword, v in target.items() if v is not union_of(target)}
        self._inlining.append(reference)
        try:
            return {"allOf": [self._schema(target, whole), *tags]}
        finally:
            self._inlining.pop()

    def _reference(self, reference: str) -> Node:
        self._references.append(reference)
        return {"$ref": "#" + percent_encode(pointer("$defs", _name(reference)), "/$~")}

    def _hidden(self, schema: Any) -> set[str]:
        """The properties that are `readOnly` in a request, or `writeOnly` in a reply."""
        in_place = self._document.in_place
        return {
            name
            for name, rule in properties_of(in_place(schema, "allOf"))
            if any(each.get(self._hiding_flag) is True for each in in_place(rule, "allOf"))
        }

    def _nullable(self, schema: Node, result: Node) -> Node:
        nullable = schema.get("nullable", self._document.is_swagger and schema.get("x-nullable"))
        if nullable is not True:
            return result
        # 3.1 has dropped the keyword, though many of its documents have not.
        if self._use in (Use.EXAMPLE, Use.LITERAL) and not self._document.is_3_0:
            return result
        is_kept = self._document.is_3_0 or self._use is Use.REQUEST
        if is_kept and isinstance(result.get("type"), str) and _MAY_REFUSE_NULL.isdisjoint(result):
            return result | {"type": list(dict.fromkeys([result["type"], "null"]))}
        # By the standard, an enum that allows null lists it.
        if self._use is Use.EXAMPLE and None not in (items(result, "enum") or [None]):
            return result
        if self._use is not Use.GENERATION:
            return {"if": {"type": "null"}, "else": result}
        # By the standard a null may be wrong here, so it only ever serves to end a recursion.
        return {"anyOf": [result, {"type": "null"}]} if self._requires_itself(schema) else result

    def _requires_itself(self, schema: Node) -> bool:
        """Whether its required properties, or theirs, lead back to the schema itself."""
        needed: list[Any] = [schema]
        seen = set()
        for each in needed:
            parts = self._document.parts(each)
            names = [str(name) for part in parts for name in items(part, "required")]
            for rule in (members(part, "properties").get(n) for part in parts for n in names):
                if id(rule) not in seen:
                    seen.add(id(rule))
                    needed.append(rule)
        return any(part is schema for each in needed[1:] for part in self._document.in_place(each))


def _name(reference: str) -> str:
    return reference.removeprefix("#/components/schemas/")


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
