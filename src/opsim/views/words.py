"""Paths and fields, worded for a page."""

import re
from collections.abc import Container, Mapping
from itertools import islice
from typing import Any
from urllib.parse import unquote

from opsim.journal.timeline import brief, printable

_ESCAPED_TEXT = re.compile("(?:%[89A-F][0-9A-F]|%20)+", re.IGNORECASE)
_MAX_PAIRS = 8
_MAX_VALUE = 80


def legible_path(text: str) -> str:
    """Decode escaped spaces and non-ASCII letters. Escapes such as `%2F` have meaning, and stay."""
    return printable(_ESCAPED_TEXT.sub(_decoded, text))


def _decoded(escapes: re.Match[str]) -> str:
    try:
        return unquote(escapes[0], errors="strict")
    except UnicodeDecodeError:
        return escapes[0]


def pairs(fields: Mapping[str, Any], last: Container[Any] = ()) -> str:
    """The first few masked fields as `name=value`. Those with a value in `last` go at the end."""
    shown = sorted(islice(fields.items(), _MAX_PAIRS), key=lambda pair: pair[1] in last)
    words = [f"{brief(name, _MAX_VALUE)}={brief(value, _MAX_VALUE)}" for name, value in shown]
    if len(fields) > _MAX_PAIRS:
        words.append("...")
    return " ".join(words)
