"""The console's search box: a call's number, or text in its operation, path or bodies."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from opsim.journal import Call
from opsim.journal.http import HttpInput
from opsim.journal.operations import matches_any

_NUMBER = re.compile(r"(?P<hash>#?)(?P<digits>[0-9]{1,19})")


class TextSearch:
    """Remembers its answers, so that a page which polls pays only for the calls that are new."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._needles = {text.casefold(), unquote(text).casefold()}
        self._number = _NUMBER.fullmatch(text)
        self._answers: dict[tuple[int, int, bool], bool] = {}

    def finds(self, call: Call) -> bool:
        if self._number:
            if int(self._number["digits"]) == call.seq:
                return True
            if self._number["hash"]:  # without the #, the digits may also be text in a body
                return False
        # A call in flight can still gain a body, a reply or an effect.
        version = call.seq, call.size_bytes, call.effect is None
        if version not in self._answers:
            self._answers[version] = self._search(call)
        return self._answers[version]

    def forget_before(self, seq: int) -> None:
        self._answers = {key: found for key, found in self._answers.items() if key[0] >= seq}

    def _search(self, call: Call) -> bool:
        if "*" in self._text and matches_any(self._text, call.names):
            return True
        # Only masked text counts, or searches could reveal a secret letter by letter. Masking is
        # slow, so it is done only for the calls whose real text matches.
        entry = call.entry()
        real = {name: getattr(entry, name) for name in ("operation", "input", "output", "effect")}
        is_http = isinstance(entry.input, HttpInput)
        return self._has_text(real, is_http) and self._has_text(entry.to_json(), is_http)

    def _has_text(self, entry: dict[str, Any], is_http: bool) -> bool:
        asked, got = entry["input"], entry["output"]
        if is_http:
            key = asked["headers"].get("idempotency-key")
            asked, got = [asked["path"], asked["query"], asked["body"], key], got and got["body"]
        haystack = "\n".join(_texts([entry["operation"], asked, got, entry["effect"]])).casefold()
        return any(needle in haystack for needle in self._needles)


def _texts(value: Any) -> Iterator[str]:
    """Every key and every value in it, as text."""
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(part)
    elif value is not None and not isinstance(value, bytes):
        yield str(value)
