"""Parameters and form fields arrive as text. Their schemas say what values they stand for."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import jsonschema_rs as rs
import orjson

from opsim.documents import MAX_DEPTH
from opsim.standin.bodies import as_text, request_body
from opsim.standin.openapi.document import Node, items, members
from opsim.standin.openapi.schemas import Schemas, Use

Fields = dict[str, Any]
"""Each name's list of texts or, for `name[inner]=...`, its own Fields."""

_BRACKETS = re.compile(r"([^\[\]]+)((?:\[[^\[\]]*\])+)")
_NUMBER = re.compile(r"[-+]?(?P<whole>[0-9]{1,400})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_NO_PARTS = re.compile(rb"\s*--[^\r\n]+--\s*")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def delimiter_of(rules: Node, default_style: str) -> str | None:
    """The separator of a list's items within one value, or None if each is sent separately."""
    style = str(rules.get("style", default_style))
    if style != "simple" and rules.get("explode", style in ("form", "cookie", "deepObject")):
        return None
    return _DELIMITERS.get(style, ",")


class Reader:
    """Converts text to the types of a schema, or of any of several.

    What it cannot convert stays text, so that the validator refuses it and names the field.
    If a text has several readings, it takes the first that the schema allows.
    """

    def __init__(self, compiler: Schemas, schemas: Iterable[Any]) -> None:
        self._compiler = compiler
        self._union = {"anyOf": [schema for schema in schemas if schema is not None] or [True]}
        self._schemas = compiler.document.parts(self._union)
        self.declared = {name for schema in self._schemas for name in members(schema, "properties")}
        self.types: set[str] = {"object"} if self.declared else set()
        for schema in self._schemas:
            self.types.update(map(str, items(schema, "type") or [schema.get("type")]))
            if "type" not in schema:
                values = [*items(schema, "enum"), schema.get("const")]
                self.types.update(_TYPES.get(type(value), "") for value in values)
                self.types.update(["array"] if "items" in schema else [])
        self._members = functools.cache(self._make_member)

    def read(self, given: list[str] | Fields, delimiter: str | None = None) -> Any:
        if isinstance(given, dict):
            if "array" in self.types and all(map(str.isdecimal, given)):
                return [self.item.read(item) for item in given.values()]
            return self.read_fields(given, {})
        readings = list(self._readings(given[0], delimiter)) if len(given) == 1 else []
        if "array" in self.types:
            texts = [p for text in given for p in text.split(delimiter)] if delimiter else given
            is_blank = given == [""] and "string" in self.types
            readings.insert(len(readings) if is_blank else 0, self.read_words(texts))
        if len(readings) > 1:
            return next(filter(self.fits, readings), readings[0])
        return readings[0] if readings else given[0] if len(given) == 1 else given

    def read_words(self, words: list[str]) -> Any:
        """A list, or an object from `role,admin,name,Alex`; or else `words` itself."""
        if "array" in self.types:
            return [self.item.read([word]) for word in words]
        if "object" in self.types and len(words) % 2 == 0:
            return self.read_fields(group_fields(zip(words[::2], words[1::2], strict=True), ()), {})
        return words

    def fits(self, value: Any) -> bool:
        try:
            return self._validator.is_valid(value)
        except ValueError:  # nested too deeply, or not UTF-8
            return False

    @functools.cached_property
    def _validator(self) -> rs.Validator:
        return self._compiler.validator(self._union, Use.REQUEST)

    def read_fields(self, given: Fields, delimiters: dict[str, str | None]) -> dict[str, Any]:
        return {
            name: self._member(name).read(value, delimiters.get(name))
            for name, value in given.items()
        }

    def read_parts(
        self, parts: dict[str, Any], delimiters: dict[str, str | None]
    ) -> dict[str, Any]:
        """A multipart form's fields. A list comes as one part for each item, or as JSON."""
        pairs, empty = [], dict[str, Any]()
        for name, given in parts.items():
            types = self._member(name).types
            if isinstance(given, str) and given.startswith("[") and "array" in types:
                with contextlib.suppress(orjson.JSONDecodeError):
                    given = orjson.loads(given)
            if given == []:
                empty[name] = given
            is_several = isinstance(given, list) and ("array" in types or "string" not in types)
            pairs += [(name, _as_text(each)) for each in (given if is_several else [given])]
        return empty | self.read_fields(group_fields(pairs, self.declared), delimiters)

    def _readings(self, text: str, delimiter: str | None) -> Iterator[Any]:
        if "boolean" in self.types and text.lower() in ("true", "false"):
            yield text.lower() == "true"
        if not self.types.isdisjoint(("integer", "number")) and (number := _NUMBER.fullmatch(text)):
            yield int(text) if number.lastgroup == "whole" else float(text)
        if "string" in self.types:
            yield text
        if "boolean" in self.types and text in ("0", "1"):  # as PHP and Slack's SDK write them
            yield text == "1"
        if "object" in self.types:
            try:
                yield orjson.loads(text)
            except orjson.JSONDecodeError:
                words = text.replace("=", delimiter).split(delimiter) if delimiter else [text]
                if len(words) % 2 == 0:
                    yield self.read_words(words)
        if "null" in self.types and text in ("", "null"):
            yield None

    def _member(self, name: str) -> "Reader":
        """All the names that are not declared share one reader, so that they cannot pile up."""
        return self._members(name if name in self.declared else None)

    def _make_member(self, name: str | None) -> "Reader":
        if name is None:
            return Reader(self._compiler, [s.get("additionalProperties") for s in self._schemas])
        return Reader(self._compiler, [members(s, "properties").get(name) for s in self._schemas])

    @functools.cached_property
    def item(self) -> "Reader":
        return Reader(self._compiler, [schema.get("items") for schema in self._schemas])


def parts_of(body: bytes, content_type: str) -> dict[str, Any] | None:
    """None if it is no multipart form."""
    parts = request_body(body, content_type)
    if isinstance(parts, dict):
        return parts
    return {} if _NO_PARTS.fullmatch(body) else None


def _as_text(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        value = value[0]  # several files under a name that the document gives to one
    if isinstance(value, bytes):
        return value.decode("latin-1")  # a character for each byte, so that maxLength holds
    return as_text(value)


def group_fields(pairs: Iterable[tuple[str, str]], declared: Iterable[str]) -> Fields:
    """Group values by name, and nest `a[b][0]` unless that exact name is `declared`."""
    fields: Fields = {}
    for name, text in pairs:
        steps = [name]
        if name.endswith("]") and name not in declared and (parts := _BRACKETS.fullmatch(name)):
            steps = [parts[1], *parts[2].removesuffix("[]")[1:-1].split("][", MAX_DEPTH)]
            steps = [step or "0" for step in steps[:-1]] + [*filter(None, steps[-1:])]
        place: Any = fields
        for step in steps[:-1]:
            place = place.setdefault(step, {}) if isinstance(place, dict) else None
        texts = place.setdefault(steps[-1], []) if isinstance(place, dict) else None
        if isinstance(texts, list):
            texts.append(text)
    return fields
