"""Compares the names in a document regardless of case, punctuation and plurals."""

import functools
import re

ID_NAMES = ("id", "sid", "uuid", "guid", "gid", "uid")
REFERENCE_NAMES = (*ID_NAMES, "slug", "key", "name", "code", "value")
"""Fields by which a request can refer to a whole object: `region=nyc3` is `{"slug": "nyc3"}`."""

_PLURALS = (
    (re.compile(r"(?<=..)ies$"), "y"),
    (re.compile(r"(ss|x|ch|sh|tus|ias)es$"), r"\1"),
    (re.compile(r"(?<!s)(?<!tu)(?<!ia)s$"), ""),
    (re.compile(r"people$"), "person"),
)


@functools.lru_cache(maxsize=4096)
def normalized(name: str) -> str:
    """`FriendlyName` and `friendly_name` both give `friendlyname`."""
    return "".join(filter(str.isalnum, name)).lower()


@functools.lru_cache(maxsize=4096)
def singular(name: str) -> str:
    """The normalized name in the singular: `line_items` gives `lineitem`."""
    word = normalized(name)
    return next((rule.sub(end, word) for rule, end in _PLURALS if rule.search(word)), word)


def is_named_after(name: str, noun: str) -> bool:
    """Whether either one ends with the other, as with `ssh_keys` and `key`."""
    name = singular(name)
    return bool(name and noun) and (name.endswith(noun) or noun.endswith(name))


def as_count(text: str) -> int | None:
    """The number that plain digits spell, if it fits in 64 bits."""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else None
