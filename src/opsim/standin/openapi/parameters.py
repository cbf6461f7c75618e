"""Reads one parameter from a request, according to its location and its style."""

import contextlib
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, unquote_plus

import orjson

from opsim.standin.bodies import is_json
from opsim.standin.openapi.document import Document, Node, UnusableError, members
from opsim.standin.openapi.forms import Fields, Reader, delimiter_of, group_fields
from opsim.standin.openapi.problems import problems_of
from opsim.standin.openapi.schemas import Schemas, Use

ABSENT: Any = object()
DEFAULT_STYLES = dict.fromkeys(("query", "querystring", "cookie"), "form") | {
    "path": "simple",
    "header": "simple",
}


class Parameter:
    def __init__(self, document: Document, schemas: Schemas, rules: Node) -> None:
        self.name, self.place = str(rules.get("name")), str(rules.get("in")).lower()
        kind, media = next(iter(members(rules, "content").items()), ("", rules))
        schema = document.mapping(media, f"the parameter {self.name}").get("schema", True)
        self._style = str(rules.get("style", DEFAULT_STYLES[self.place]))
        if self._style in ("label", "matrix") and self.place != "path":
            problem = f"the {self.place} parameter {self.name} has a style that only paths have"
            raise UnusableError(problem)
        self._required, self._is_json = rules.get("required") is True, is_json(kind)
        self._explodes = rules.get("explode") is True
        self._delimiter = delimiter_of(rules, self._style)
        self._reader = Reader(document, [schema], schemas)
        if rules.get("allowEmptyValue") is True:
            schema = {"anyOf": [schema, {"const": ""}]}
        self._validator = schemas.validator(schema, Use.REQUEST)

    def problems(self, value: Any) -> list[str]:
        label = "query" if self.place == "querystring" else f"{self.place}.{self.name}"
        if value is not ABSENT:
            return problems_of(self._validator, value, label)
        # A free-form object's properties could be any of the query's names, so it is never missing.
        is_free_form = "object" in self._reader.types and not self._reader.declared
        if is_free_form and (self.place, self._style) == ("query", "form"):
            return []
        return [f"{label} is required"] if self._required else []

    def in_header(self, lines: list[str]) -> Any:
        if lines and "array" in self._reader.types and not self._is_json:
            lines = [",".join(lines).replace(", ", ",")]
        return self._read(lines)

    def in_fields(self, given: Fields, raw_query: str = "") -> Any:
        """Its value in a query, or among cookies."""
        found = given.get(self.name)
        if found is None and self._style in ("form", "cookie"):
            # An exploded object: each of its properties is a parameter of its own.
            found = {name: given[name] for name in sorted(self._reader.declared & given.keys())}
        value = self._read(found)
        # Most clients escape the commas between items too, so that reading comes first.
        is_list = isinstance(value, list) and self._delimiter == ","
        if is_list and "%" in raw_query and not self._fits(value):
            pairs = (pair.partition("=") for pair in raw_query.split("&"))
            texts = [text for name, _, text in pairs if unquote_plus(name) == self.name]
            strict = self._reader.read([*map(unquote_plus, ",".join(texts).split(","))])
            return strict if texts and self._fits(strict) else value
        return value

    def in_whole_query(self, pairs: list[tuple[str, str]], raw_query: str) -> Any:
        """For OpenAPI 3.2's `in: querystring`."""
        if "object" in self._reader.types and not self._is_json:
            return self._reader.read_fields(group_fields(pairs, self._reader.declared), {})
        return self._read([unquote(raw_query)] if raw_query else [])

    def in_path(self, raw: str) -> Any:
        """An escaped delimiter is part of an item, unless the schema allows no such item."""
        value = self._in_path(raw, unquote)
        if "%" in raw and not self._fits(value):
            other = self._in_path(unquote(raw), str)
            items_fit = isinstance(value, list) and all(map(self._reader.item.fits, value))
            return other if self._fits(other) and not items_fit else value
        return value

    def _in_path(self, text: str, decode: Callable[[str], str]) -> Any:
        types, delimiter = self._reader.types, self._delimiter or ","
        if self._style == "label":
            text, delimiter = text.removeprefix("."), "." if self._explodes else ","
        elif self._style == "matrix" and self._explodes and "object" in types:
            text, delimiter = text.removeprefix(";"), ";"
        elif self._style == "matrix":
            mark = f";{self.name}="
            text, delimiter = text.removeprefix(mark), mark if self._explodes else ","
        words = text.split(delimiter)
        if "object" in types and self._explodes and all("=" in word for word in words):
            words = [half for word in words for half in word.split("=", 1)]
        words = list(map(decode, words))
        if len(words) > 1 and not self._is_json:
            value = self._reader.read_words(words)
            if value is not words and ("string" not in types or self._fits(value)):
                return value
        return self._read([decode(text)], split=False)

    def _read(self, found: list[str] | Fields | None, *, split: bool = True) -> Any:
        if not found:
            return ABSENT
        if self._is_json and isinstance(found, list):
            with contextlib.suppress(orjson.JSONDecodeError):
                return orjson.loads(found[0])
            return found[0]
        return self._reader.read(found, self._delimiter if split else None)

    def _fits(self, value: Any) -> bool:
        return not self.problems(value)
