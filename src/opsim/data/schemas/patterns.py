"""Strings that match a regular expression and have a length in a given range."""

import re
import string
import warnings
from functools import lru_cache
from random import Random
from re import _parser  # type: ignore[attr-defined]
from typing import Any

MAX_LENGTH = 100_000

_ALPHANUMERIC = string.ascii_lowercase + string.digits + string.ascii_uppercase
_PRINTABLE = _ALPHANUMERIC + string.punctuation + " "
_CATEGORIES = {"DIGIT": string.digits, "WORD": _ALPHANUMERIC + "_", "SPACE": " "}
# A few members of each Unicode property, since Python's parser knows none.
_PROPERTIES = {
    **dict.fromkeys(("Lu", "Upper", "Uppercase", "Uppercase_Letter"), "A-Z"),
    **dict.fromkeys(("Ll", "Lower", "Lowercase", "Lowercase_Letter"), "a-z"),
    **dict.fromkeys(("N", "Nd", "Number", "Digit", "digit", "Decimal_Number"), "0-9"),
    **dict.fromkeys(("Z", "Zs", "Space", "White_Space"), " "),
    **dict.fromkeys(("P", "Po", "Punct", "Punctuation"), ".,!"),
    **dict.fromkeys(("C", "Cc", "Cntrl"), r"\x00-\x1f"),
    "S": "+=",
    "Sc": "$",
    "M": "\u0301",
    "Pd": r"\-",
    "Pc": "_",
    "Han": "\u4e00-\u4e20",
    "Greek": "\u03b1-\u03c1",
    "Cyrillic": "\u0430-\u044f",
    "Hiragana": "\u3042-\u3093",
}
_RESPELLED = {r"\A": "^", r"\Z": "$", r"\z": "$", "(?P<": "(?<"}
_TO_RESPELL = re.compile(
    r"\(\?P<|\(\?[aiLmsu]+\)|\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^]\\])+\]"
    r"|\{(?:[0-9]+,?|[0-9]*,[0-9]+)\}|[{}]"
)
_CLASS_PART = re.compile(r"\\[wdsWDS]-|-\\[wdsWDS]|\\.")
_TOKEN = re.compile(r"\\[pPu]\{[^}]*\}|\\c[A-Za-z]|\\.|\(\?<(?![=!])|\[\^\]|.", re.DOTALL)


def respelled(pattern: str) -> str:
    """Convert Python's syntax, and mistakes that most engines accept, to strict ECMA-262."""

    def respell(token: re.Match[str]) -> str:
        text = token[0]
        if text in _RESPELLED or text.startswith("(?"):
            return _RESPELLED.get(text, "")
        if text[0] in "{}":  # a count, which may lack its minimum, or else a plain brace
            return text.replace("{,", "{0,") if len(text) > 1 else "\\" + text
        if text.startswith("["):
            return re.sub(_CLASS_PART, respell, text)
        if len(text) == 3:  # a hyphen beside a class, as in [\w-.], can only be a hyphen
            return text.replace("-", r"\-")
        return text if text[1].isalnum() or text[1] in r"^$\.*+?()[]{}|/-" else text[1]

    return _TO_RESPELL.sub(
        lambda token: token[0][1] if token[0] == r"\-" else respell(token), pattern
    )


@lru_cache(maxsize=1024)
def _parse(pattern: str) -> Any:
    """Parse ECMA-262 syntax, respelled for Python."""
    tokens, in_class = [], False
    for token in _TOKEN.findall(pattern):
        if token.startswith(("\\p{", "\\P{")):
            members = _PROPERTIES.get(token[3:-1].rpartition("=")[2], "a-zA-Z")
            if token[1] == "P":
                members = "a-z" if "a-z" not in members else "0-9"
            token = members if in_class else f"[{members}]"
        elif token.startswith("\\u{"):
            token = re.escape(chr(int(token[3:-1], 16)))
        elif token.startswith("\\c") and len(token) == 3:
            token = re.escape(chr(ord(token[2]) % 32))
        elif not in_class:
            token = {"(?<": "(?P<", "[^]": "."}.get(token, token)
        in_class = token == "[" or (in_class and token != "]")
        tokens.append(token)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            return _parser.parse("".join(tokens))
        except (re.error, OverflowError):
            return _parser.parse("")


@lru_cache(maxsize=4096)
def _with_remaining_lengths(parsed: Any) -> list[tuple[str, Any, int, int]]:
    """Each item, with the least and greatest length of all that follows it."""
    items, least, most = [], 0, 0
    for index, (kind, value) in reversed(list(enumerate(parsed))):
        items.append((kind.name, value, least, most))
        shortest, longest = parsed[index : index + 1].getwidth()
        least, most = least + shortest, most + longest
    return items[::-1]


@lru_cache(maxsize=1024)
def _alphabet(members: tuple[Any, ...], wide: bool) -> str:
    """The characters to draw from for a character class."""

    def characters(kind: Any, value: Any, pool: str) -> str:
        if kind is _parser.LITERAL:
            return chr(value)
        if kind is _parser.CATEGORY:
            inside = _CATEGORIES[value.name.rpartition("_")[2]]
            return "".join(c for c in pool if (c in inside) != ("NOT" in value.name))
        low, high = value
        return "".join(c for c in pool if low <= ord(c) <= high) or "".join(
            map(chr, range(low, min(high, low + 60) + 1))
        )

    negated = not members or members[0][0] is _parser.NEGATE
    pool = _PRINTABLE + "\u00e9\u4e00\n" * negated
    found = "".join(characters(kind, value, pool) for kind, value in members[negated:])
    found = "".join(c for c in pool if c not in found) if negated else found
    found = "".join(c for c in dict.fromkeys(found) if not "\ud800" <= c <= "\udfff")
    preferred = _PRINTABLE if wide else _ALPHANUMERIC
    return "".join(c for c in found if c in preferred) or found or "?"


def _characters(kind: str, value: Any, wide: bool) -> str:
    """The characters that a one-character item can match; empty for any other item."""
    if kind == "IN":
        return _alphabet(tuple(value), wide)
    if kind == "NOT_LITERAL":
        return _alphabet(((_parser.NEGATE, None), (_parser.LITERAL, value)), wide)
    return _alphabet((), wide) if kind == "ANY" else ""


@lru_cache(maxsize=4096)
def _characters_of_subpattern(parsed: Any, wide: bool) -> str:
    """The same for a subpattern that is just one such item."""
    return _characters(parsed[0][0].name, parsed[0][1], wide) if len(parsed) == 1 else ""


def matching(pattern: str, low: int, high: int, rng: Random, *, wide: bool) -> str:
    """A likely match. Lookarounds can spoil it, so the caller must test it.

    It keeps to letters and digits where the pattern lets it, unless `wide`.
    """
    text = _Writer(rng, wide).sequence(_parse(pattern), low, high)
    if len(text) >= low:
        return text
    padding = "".join(rng.choices(string.ascii_lowercase, k=low - len(text)))
    return padding + text if pattern.endswith("$") else text + padding


class _Writer:
    def __init__(self, rng: Random, wide: bool) -> None:
        self._rng, self._wide = rng, wide
        self._groups: dict[int, str] = {}

    def sequence(self, parsed: Any, low: int, high: int) -> str:
        """Each item gets the range of lengths that leaves the items after it a way to fit."""
        text = ahead = ""
        start = 0
        for kind, value, least, most in _with_remaining_lengths(parsed):
            if kind == "ASSERT" and value[0] > 0 and self._wide and self._rng.random() < 0.5:
                # Leave room for what a lookahead wants, and sometimes write it there.
                start, ahead = len(text), self.sequence(value[1], 0, high - len(text))
                low = max(low, start + len(ahead))
                high = low if value[1].data[-1:] == [(_parser.AT, _parser.AT_END)] else high
            text += self._item(kind, value, low - len(text) - most, high - len(text) - least)
        if ahead and self._rng.random() < 0.5:
            return text[:start] + ahead + text[start + len(ahead) :]
        return text

    def _item(self, kind: str, value: Any, low: int, high: int) -> str:
        match kind:
            case "LITERAL":
                return chr(value)
            case "ANY" | "IN" | "NOT_LITERAL":
                return self._rng.choice(_characters(kind, value, self._wide))
            case "BRANCH":
                fitting = [
                    b for b in value[1] if b.getwidth()[0] <= high and b.getwidth()[1] >= low
                ]
                return self.sequence(self._rng.choice(fitting or value[1]), low, high)
            case "SUBPATTERN":
                self._groups[value[0]] = text = self.sequence(value[3], low, high)
                return text
            case "ATOMIC_GROUP":
                return self.sequence(value, low, high)
            case "GROUPREF":
                return self._groups.get(value, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self._repeat(*value, low=low, high=high)
            case "ASSERT" if value[0] < 0 and self._wide and self._rng.random() < 0.3:
                return self.sequence(value[1], 0, high)
        return ""

    def _repeat(self, least: int, most: int, body: Any, *, low: int, high: int) -> str:
        alphabet = _characters_of_subpattern(body, self._wide)
        if alphabet and least == most <= MAX_LENGTH:
            return "".join(self._rng.choices(alphabet, k=least))
        shortest, longest = body.getwidth()
        least = min(most, max(least, -(-low // max(longest, 1))))
        most = max(least, min(most, high // max(shortest, 1), least + (9 if longest == 1 else 2)))
        # Favour longer strings, since one-letter names and empty strings are rare in real data.
        chance = self._rng.random() ** (0.5 if longest == 1 and not self._wide else 1)
        count = min(most, least + int(chance * (most - least + 1)))
        if count > MAX_LENGTH:
            return ""
        if alphabet:
            return "".join(self._rng.choices(alphabet, k=count))
        text = ""
        for left in reversed(range(count)):
            text += self.sequence(
                body, low - len(text) - left * longest, high - len(text) - left * shortest
            )
            if len(text) > MAX_LENGTH:
                return ""
        return text
