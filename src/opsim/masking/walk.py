"""One pass over any value, which gives it as JSON values with each secret replaced."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from opsim.documents import MAX_DEPTH, parse_json
from opsim.json_text import Number, dump_json
from opsim.masking.escapes import within_escapes
from opsim.masking.fields import Fields
from opsim.masking.known import Known
from opsim.masking.looks import Found, is_card_number
from opsim.masking.names import Sense, is_idempotency_key, is_login, sense_of, words_of
from opsim.masking.short_options import passwords_in_arguments
from opsim.masking.text import secrets_in
from opsim.values import Public, fields_of

MASK = "***"

# A corpus file's wrappers give their content no name.
_WRAPPERS = frozenset({"$bytes", "$base64", "$tuple", "$uuid", "$decimal", "$value"})
# Nor do the tags with which DynamoDB, SQS and Firestore give a value's type.
_TYPE_TAGS = frozenset({"S", "SS", "N", "B", "StringValue", "stringValue"})
_LABELS = frozenset({"$type", "$class", "$double"})  # a corpus file's, which hold no data
_WORD = re.compile(r"[A-Za-z_]{1,15}")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')
_JSON_LINE = re.compile(r"^((?:data: ?)?)([\[{].*[\]}])(?=\r?$)", re.MULTILINE)
_COMPLAINT = re.compile(r"(?i)(^| )(is|must|should|may not|can't|cannot|doesn't|invalid)( |$)")
_FLAG = re.compile(r"--[\w-]{1,64}")
# Where a value's name stands beside it: Kubernetes, JSON Patch, Keycloak, CloudFormation.
_NAME_LABELS = ("name", "Name", "key", "Key", "field", "path", "type", "ParameterKey")
_VALUE_LABELS = ("value", "Value", "ParameterValue")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{},:]++')

Path = tuple[str, ...]


class Walk:
    def __init__(self, fields: Fields, known: Known, replace: Callable[[Found], str]) -> None:
        self._fields = fields
        self._known = known
        self._replace = replace
        self._enclosing: set[int] = set()
        self.learned = False
        """Whether it met a new secret, which an earlier part of the value may have quoted."""

    def value(self, value: Any, name: str = "", path: Path = (), always: bool = False) -> Any:
        """`always` is for a value in or under a field that the project wants masked."""
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            if isinstance(value, Public):
                return MASK if always else str(value)
            return self._text(printable(value), name, path, always)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            return self._number(value, name, always)
        if isinstance(value, bytes | bytearray):
            return MASK if always or sense_of(name) > Sense.MAYBE else f"<{len(value)} bytes>"
        if isinstance(value, date | time):
            return MASK if always else value.isoformat()
        if id(value) in self._enclosing or len(self._enclosing) > MAX_DEPTH + 10:
            return "..."
        self._enclosing.add(id(value))
        try:
            if (fields := value if isinstance(value, Mapping) else fields_of(value)) is not None:
                return self._mapping(fields, name, path, always)
            if isinstance(value, list | tuple | Set):
                return self._items(value, name, path, always)
        finally:
            self._enclosing.discard(id(value))
        text = str(value) if isinstance(value, Decimal | UUID | PurePath) else repr(value)
        return self._text(printable(text), name, path, always)

    def field(self, name: str, value: Any, path: Path = (), always: bool = False) -> Any:
        if self._fields and name:
            path = (*path, name)
            always = always or self._fields.is_always(path)
            if not always and self._fields.is_never(path):
                return _Unmasked(self._fields, self._known, self._replace).value(value)
        return self.value(value, name, path, always)

    def _mapping(self, fields: Mapping[Any, Any], name: str, path: Path, always: bool) -> Any:
        masked = {}
        for key, item in fields.items():
            key = printable(str(key))
            if key in _LABELS and isinstance(item, str):
                masked[key] = item
            elif key in _WRAPPERS or (key in _TYPE_TAGS and len(fields) <= 2):
                masked[key] = self.value(item, name, path, always)
            else:
                own = _name_of_value(fields, name) or key if key in _VALUE_LABELS else key
                if key == "$secret":
                    own = "password"
                elif _is_approval(key, item, name):
                    own = ""
                shown = self._text(key, "", path, False) if len(key) >= 8 else key
                masked[shown] = self.field(own, item, path, always)
        return masked

    def _items(self, value: Any, name: str, path: Path, always: bool) -> list[Any]:
        items = sorted(value, key=repr) if isinstance(value, Set) else value
        if not always and (starts := passwords_in_arguments(items)):
            items = [self._without_password(item, starts.get(i)) for i, item in enumerate(items)]
        # Headers also travel as (name, value). Two strings in a list are that only among others.
        if items and all(_name_in_pair(item) is not None for item in items):
            return [self._pair(item, name, path, always) for item in items]
        if _name_in_pair(value) is not None and isinstance(value, tuple) and is_login(name):
            user = self.value(value[0], name, path, always)
            return [user, self.value(value[1], "password", path, always)]
        if isinstance(value, tuple) and _name_in_pair(value) is not None and not sense_of(name):
            return self._pair(value, name, path, always)
        return [
            self.value(item, _name_in_list(name, before, item), path, always)
            for before, item in itertools.pairwise([None, *items])
        ]

    def _without_password(self, argument: Any, start: int | None) -> Any:
        if start is None or not isinstance(argument, str):
            return argument
        return argument[:start] + self.value(argument[start:], "password")

    def _pair(self, pair: Sequence[Any], name: str, path: Path, always: bool) -> list[Any]:
        label = self.value(pair[0], "", path, always)
        return [label, self.field(_name_in_pair(pair) or name, pair[1], path, always)]

    def _number(self, number: float, name: str, always: bool) -> Any:
        if isinstance(number, float) and not isinstance(number, Number):
            number = float(number)
            if not math.isfinite(number):
                return repr(number)
        is_secret = type(number) is int and (
            (sense_of(name) is Sense.PASSWORD and number != 0 and name != "pass")  # or a tally
            # One in ten long numbers passes for a card's, so an id gets the benefit of the doubt.
            or (10**13 < number < 10**16 and is_card_number(str(number)) and not _is_id(name))
        )
        if not (always or is_secret):
            return number
        stand_in = self._replace(Found(0, 0, repr(number), guessable=True))
        if not stand_in.isdecimal():
            return stand_in
        return int(stand_in) if isinstance(number, int) else float(stand_in)

    def _text(self, text: str, name: str, path: Path, always: bool) -> str:
        is_whole = always or sense_of(name) > Sense.MAYBE
        if not is_whole and (masked := self._json_text(text, path)) is not None:
            return masked
        if not is_whole and "\n" in text:  # a stream of events, or JSON Lines
            text = _JSON_LINE.sub(lambda at: at[1] + (self._json_text(at[2], path) or at[2]), text)
        found = self._search(text, name, always)
        if not is_whole and ("%" in text or "&" in text or "\\" in text):
            found += within_escapes(text, lambda plain: self._search(plain, "", False))
        if not found:
            return text
        parts, done = [], 0
        for each in sorted(found, key=lambda each: (each.start, -each.end)):
            if each.end > done:
                parts += [text[done : each.start], self._replace(each)]
                done = each.end
        return "".join(parts) + text[done:]

    def _search(self, text: str, name: str, always: bool) -> list[Found]:
        found = self._secrets(text, name, always)
        for each in found:
            self.learned |= self._known.add(each)
        return found + self._known.find(text) if len(text) >= 8 else found

    def _secrets(self, text: str, name: str, always: bool) -> list[Found]:
        if always:
            return [Found(0, len(text), text, guessable=True)] if text else []
        found = secrets_in(text, name, sense_of(name), self._fields.judge)
        if not found and is_idempotency_key(name):
            self._known.publish(text)
        return [each for each in found if not self._known.is_public(each)]

    def _json_text(self, text: str, path: Path) -> str | None:
        """JSON in a string is masked as its value would be, and keeps its spacing and escapes."""
        if not _JSON_START.match(text):
            return None
        try:
            value = parse_json(text, exact=True)
        except ValueError:
            return None
        if (masked := self.value(value, "", path)) == value:
            return text
        before, after = list(_tokens(value)), list(_tokens(masked))
        if len(before) != len(after):  # two keys became one
            return dump_json(masked).decode()
        pairs = zip(before, after, strict=True)

        def respell(token: re.Match[str]) -> str:
            old, new = next(pairs)
            return token[0] if old == new else dump_json(new).decode()

        return _JSON_TOKEN.sub(respell, text)


class KnownOnly(Walk):
    """For a value that was masked once, before some secrets became known."""

    def _number(self, number: float, name: str, always: bool) -> Any:
        return number if isinstance(number, int) else super()._number(number, "", False)

    def _secrets(self, text: str, name: str, always: bool) -> list[Found]:
        return []


class _Unmasked(KnownOnly):
    """For a field that is never masked, which must still become JSON values."""

    def _text(self, text: str, name: str, path: Path, always: bool) -> str:
        return text


def _tokens(value: Any) -> Iterator[Any]:
    """The keys and scalars of a JSON value, in the order in which its text has them."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _tokens(item)
    elif isinstance(value, list):
        for item in value:
            yield from _tokens(item)
    else:
        yield value


def _name_of_value(fields: Mapping[Any, Any], holder: str) -> str:
    """A field called `value` has its name beside it: {"name": "password", "value": ...}."""
    for label in _NAME_LABELS:
        if isinstance(name := fields.get(label), str) and sense_of(name):
            return name
    return holder if sense_of(holder) is Sense.PASSWORD else "token" if sense_of(holder) else ""


def _name_in_list(holder: str, before: Any, item: Any) -> str:
    """`--password` names the next argument. `{"password": ["is too short"]}` holds no password."""
    if not isinstance(item, str):
        return holder
    if isinstance(before, str) and _FLAG.fullmatch(before) and not item.startswith("--"):
        return before
    return "" if sense_of(holder) and " " in item and _COMPLAINT.search(item) else holder


def _name_in_pair(value: Any) -> str | None:
    if type(value) not in (list, tuple) or len(value) != 2:
        return None
    name = value[0].get("$bytes") if isinstance(value[0], dict) else value[0]
    name = name.decode("latin-1") if isinstance(name, bytes) else name
    return name if isinstance(name, str) else None


def _is_approval(key: str, value: Any, holder: str) -> bool:
    """Outside the headers, `"authorization": "approved"` is a payment's."""
    is_word = key == "authorization" and isinstance(value, str) and _WORD.fullmatch(value)
    return bool(is_word) and holder != "headers"


def _is_id(name: str) -> bool:
    return words_of(name).rpartition("_")[2] in ("id", "ids")


def printable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
