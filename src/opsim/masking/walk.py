"""Converts any value to JSON values, and replaces each secret on the way."""

import itertools
import math
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, ClassVar
from uuid import UUID

from opsim.documents import MAX_DEPTH, parse_json
from opsim.json_text import Number, dump_json
from opsim.masking.formats import Found, is_card_number
from opsim.masking.known import MIN_LENGTH, KnownSecrets
from opsim.masking.names import (
    Fields,
    Secrecy,
    is_id,
    is_idempotency_key,
    is_login,
    is_plain_name,
    secrecy_of,
)
from opsim.masking.short_options import passwords_in_arguments
from opsim.masking.tables import column_names
from opsim.masking.text import search_unescaped, secrets_in
from opsim.values import Public, fields_of

MASK = "***"
BINARY = "$base64"
"""The name of a text that only encodes bytes."""

# These keys only give a type, so their value is masked by its parent's name: a corpus file's tags,
_CORPUS_WRAPPERS = frozenset({"$bytes", "$base64", "$tuple", "$uuid", "$decimal", "$value"})
# and those of DynamoDB, SQS and Firestore.
_TYPE_TAGS = frozenset({"S", "SS", "N", "B", "StringValue", "stringValue"})
_CORPUS_LABELS = frozenset({"$type", "$class", "$double"})  # they hold no data
_STATUS_WORD = re.compile(r"[A-Za-z_]{1,15}")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')
_JSON_LINE = re.compile(r"^((?:data: ?)?)([\[{].*[\]}])(?=\r?$)", re.MULTILINE)
_VALIDATION_MESSAGE = re.compile(
    r"(?i)(^| )(is|must|should|may not|can't|cannot|doesn't|invalid)( |$)"
)
_FLAG = re.compile(r"--[\w-]{1,64}")
# For {"name": ..., "value": ...}, as in Kubernetes, JSON Patch, Keycloak and CloudFormation.
_NAME_LABELS = ("name", "Name", "key", "Key", "field", "path", "type", "ParameterKey")
_VALUE_LABELS = ("value", "Value", "ParameterValue")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{},:]++')
_LONG_LIST = 1000

Path = tuple[str, ...]


class Walk:
    """One pass over a value. It adds the secrets that it finds to `known`."""

    def __init__(
        self, fields: Fields, known: KnownSecrets, replace: Callable[[Found], str]
    ) -> None:
        self._fields = fields
        self._known = known
        self._replace = replace
        self._enclosing: set[int] = set()
        self.met_new_secret = False
        """If so, walk again: an earlier part of the value may have quoted it."""

    def value(self, value: Any, name: str = "", path: Path = (), always: bool = False) -> Any:
        """`name` is the nearest field's. `always` is true within an `always_mask` field."""
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            if isinstance(value, Public):
                return MASK if always else str(value)
            return self._text(_printable(value), name, path, always)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            return self._number(value, name, always)
        if isinstance(value, bytes | bytearray):
            return MASK if always or secrecy_of(name) > Secrecy.MAYBE else f"<{len(value)} bytes>"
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
        return self._text(_printable(text), name, path, always)

    def field(self, name: str, value: Any, path: Path = (), always: bool = False) -> Any:
        """Like `value`, but it enters the field `name`, and applies the user's fields to it."""
        if self._fields and name:
            path = (*path, name)
            always = always or self._fields.is_always(path)
            if not always and self._fields.is_never(path):
                return _UnmaskedWalk(self._fields, self._known, self._replace).value(value)
        return self.value(value, name, path, always)

    def _mapping(self, fields: Mapping[Any, Any], name: str, path: Path, always: bool) -> Any:
        masked = {}
        for key, item in fields.items():
            key = _printable(str(key))
            if key in _CORPUS_LABELS and isinstance(item, str):
                masked[key] = item
            elif key in _CORPUS_WRAPPERS or (key in _TYPE_TAGS and len(fields) <= 2):
                is_binary = key == "$base64" and not secrecy_of(name)
                masked[key] = self.value(item, BINARY if is_binary else name, path, always)
            else:
                item_name = _name_of_value(fields, name) or key if key in _VALUE_LABELS else key
                if key == "$secret":
                    item_name = "password"
                elif _is_payment_status(key, item, name):
                    item_name = ""
                shown = self._text(key, "", path, False) if len(key) >= 8 else key
                masked[shown] = self.field(item_name, item, path, always)
        return masked

    def _items(self, value: Any, name: str, path: Path, always: bool) -> list[Any]:
        items = sorted(value, key=repr) if isinstance(value, Set) else value
        if not always and (starts := passwords_in_arguments(items)):
            items = [self._without_password(item, starts.get(i)) for i, item in enumerate(items)]
        if columns := column_names(items):
            header, *rows = items
            return [self.value(header, "", path, always)] + [
                [self.field(*cell, path, always) for cell in zip(columns, row, strict=False)]
                for row in rows
            ]
        # Headers may be (name, value) pairs. A list of two counts as one only in a list of such.
        if items and all(_name_in_pair(item) is not None for item in items):
            return [self._pair(item, name, path, always) for item in items]
        if _name_in_pair(value) is not None and isinstance(value, tuple) and is_login(name):
            user = self.value(value[0], name, path, always)
            return [user, self.value(value[1], "password", path, always)]
        if isinstance(value, tuple) and _name_in_pair(value) is not None and not secrecy_of(name):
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
            (secrecy_of(name) is Secrecy.PASSWORD and number != 0 and name != "pass")  # a count
            # One in ten long numbers has a valid check digit, so ids are exempt.
            or (10**12 < number < 10**19 and is_card_number(str(number)) and not is_id(name))
        )
        if not (always or is_secret):
            return number
        replacement = self._replace(Found(0, 0, repr(number), guessable=True))
        if not replacement.isdecimal():
            return replacement
        return int(replacement) if isinstance(number, int) else float(replacement)

    def _text(self, text: str, name: str, path: Path, always: bool) -> str:
        is_all_secret = always or secrecy_of(name) > Secrecy.MAYBE
        if not is_all_secret and (masked := self._json_text(text, path)) is not None:
            return masked
        if not is_all_secret and "\n" in text:  # a stream of events, or JSON Lines
            text = _JSON_LINE.sub(lambda at: at[1] + (self._json_text(at[2], path) or at[2]), text)
        found = self._search(text, name, always)
        if not is_all_secret and ("%" in text or "&" in text or "\\" in text):
            found += search_unescaped(text, lambda plain: self._search(plain, "", False))
        return self._replaced(text, name, found)

    def _replaced(self, text: str, name: str, found: list[Found]) -> str:
        return replace_all(text, found, self._replace) if found else text

    def _search(self, text: str, name: str, always: bool) -> list[Found]:
        found = self._secrets(text, name, always)
        for each in found:
            self.met_new_secret |= self._known.add(each)
        return found + self._known.find(text) if len(text) >= MIN_LENGTH else found

    def _secrets(self, text: str, name: str, always: bool) -> list[Found]:
        if always:
            return [Found(0, len(text), text, guessable=True)] if text else []
        found = secrets_in(text, name, secrecy_of(name), self._fields.classify)
        if not found and is_idempotency_key(name):
            self._known.add_public(text)
        is_credential = secrecy_of(name) >= Secrecy.SURE
        return [each for each in found if is_credential or not self._known.is_public(each)]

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


class LearningWalk(Walk):
    """Gives no result, and so can pass over a long list that it has met before, as in a resend."""

    _met: ClassVar[dict[Hashable, None]] = {}

    def _items(self, value: Any, name: str, path: Path, always: bool) -> list[Any]:
        if len(value) > _LONG_LIST:
            mark = hash(repr(value)), path, always, self._fields, self._known.forgotten
            if mark in self._met:
                return []
            self._met[mark] = None
        return super()._items(value, name, path, always)


class KnownSecretsWalk(Walk):
    """Replaces only the secrets that are already known, in a value that was masked before."""

    def _number(self, number: float, name: str, always: bool) -> Any:
        return number if isinstance(number, int) else super()._number(number, "", False)

    def _secrets(self, text: str, name: str, always: bool) -> list[Found]:
        return []


class _UnmaskedWalk(KnownSecretsWalk):
    """For a field that is never masked, which must still become JSON values."""

    def _text(self, text: str, name: str, path: Path, always: bool) -> str:
        return text


def replace_all(text: str, found: list[Found], replace: Callable[[Found], str]) -> str:
    parts, done = [], 0
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if each.end > done:
            parts += [text[done : each.start], replace(each)]
            done = each.end
    return "".join(parts) + text[done:]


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


def _name_of_value(fields: Mapping[Any, Any], parent: str) -> str:
    """The name to mask a field called `value` by, as in {"name": "password", "value": ...}."""
    for label in _NAME_LABELS:
        if isinstance(name := fields.get(label), str) and secrecy_of(name):
            return name
    if secrecy_of(parent) is Secrecy.PASSWORD or is_plain_name(parent):
        return parent
    return "token" if secrecy_of(parent) else ""


def _name_in_list(parent: str, before: Any, item: Any) -> str:
    """The name to mask a list's item by: the option before it, or else the list's own name.

    A validation message, as in `{"password": ["is too short"]}`, gets no name.
    """
    if not isinstance(item, str):
        return parent
    if isinstance(before, str) and _FLAG.fullmatch(before) and not item.startswith("--"):
        return before
    return "" if secrecy_of(parent) and " " in item and _VALIDATION_MESSAGE.search(item) else parent


def _name_in_pair(value: Any) -> str | None:
    if type(value) not in (list, tuple) or len(value) != 2:
        return None
    name = value[0].get("$bytes") if isinstance(value[0], dict) else value[0]
    name = name.decode("latin-1") if isinstance(name, bytes) else name
    return name if isinstance(name, str) else None


def _is_payment_status(key: str, value: Any, parent: str) -> bool:
    """Outside the headers, `"authorization": "approved"` is a status and no credential."""
    is_word = key == "authorization" and isinstance(value, str) and _STATUS_WORD.fullmatch(value)
    return bool(is_word) and parent != "headers"


def _printable(text: str) -> str:
    """Escape lone surrogates, which UTF-8 cannot encode."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
