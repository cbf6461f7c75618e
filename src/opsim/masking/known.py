"""Remembers secrets, so that they are also masked where no name or format gives them away."""

import base64
import re
import threading
from collections.abc import Iterator
from urllib.parse import quote

from opsim.masking.formats import (
    WORD_START,
    Found,
    decode_basic_auth,
    is_card_number,
    is_distinctive,
    looks_random,
)

# The letters and digits of an escape, such as `%20`, `\n` or a colour, belong to no word.
_WORD = re.compile(r"%[0-9A-Fa-f]{2}|\\[nrt]|\\u[0-9a-f]{4}|\x1b\[[0-9;]*m|([^\W_]+)")
MIN_LENGTH = 6
_MAX_LENGTH = 2**13
_MAX_GIVEN = 256
_MIN_WITHIN_A_WORD = 12

_given: dict[str, Found] = {}
"""By spelling, the secrets that this process was given. Every `KnownSecrets` finds them."""


def add_given(found: Found) -> None:
    """They are few, so each is searched for by itself: also within a word, and in base64."""
    secret = found.secret
    encoded = base64.b64encode(secret.encode(errors="replace")).decode().rstrip("=")
    for spelling in (secret, quote(secret, safe="", errors="replace"), encoded):
        if len(_given) < 3 * _MAX_GIVEN:
            _given.setdefault(spelling, found)


def _find_given(text: str) -> Iterator[Found]:
    for spelling in [spelling for spelling in list(_given) if spelling in text]:
        pattern = re.escape(spelling)
        if len(spelling) < _MIN_WITHIN_A_WORD:
            pattern = rf"{WORD_START}{pattern}(?![^\W_])"
        for match in re.finditer(pattern, text):
            yield _given[spelling]._replace(start=match.start(), end=match.end())


class KnownSecrets:
    """Indexed by each secret's longest word, so that a search costs the same among any number."""

    def __init__(self, limit: int | None = None) -> None:
        """Past `limit` secrets, the one that was seen longest ago is forgotten."""
        self._limit = limit
        self._lock = threading.Lock()
        self._by_word: dict[str, dict[str, tuple[int, Found]]] = {}
        """By longest word, then by spelling (plain or URL-encoded): that word's offset in it."""
        self._public: dict[str, None] = {}
        self.forgotten = 0

    def add_public(self, text: str) -> None:
        """Exempt an idempotency key, which reports show as `key=...` and their reader needs."""
        if len(text) <= _MAX_LENGTH and not self.find(text):
            with self._lock:
                self._public[text] = None
                if self._limit and len(self._public) > self._limit:
                    del self._public[next(iter(self._public))]

    def is_public(self, found: Found) -> bool:
        return found.secret in self._public and not found.guessable

    def add(self, found: Found) -> bool:
        """Remember a secret if it is distinctive enough to search for. Return whether it is new."""
        # Card numbers are left to their pattern, which does not match in `0.4242424242424242`.
        if not found.hide_everywhere or is_card_number(found.secret):
            return False
        is_new = False
        if found.guessable and (parts := decode_basic_auth(found.secret)):
            user, password = parts
            is_new |= self.add(found._replace(secret=password))
            is_new |= looks_random(user) and self.add(found._replace(secret=user))
        return (is_distinctive(found.secret) and self.add_any(found)) or is_new

    def add_any(self, found: Found) -> bool:
        """Like `add`, even if it could be an ordinary word."""
        if len(found.secret) > _MAX_LENGTH:
            return False
        spellings = {found.secret, quote(found.secret, safe="", errors="replace")}
        return sum(self._add(spelling, found) for spelling in spellings) > 0

    def _add(self, spelling: str, found: Found) -> bool:
        words = (match for match in _WORD.finditer(spelling) if match[1])
        if (word := max(words, key=lambda match: len(match[1]), default=None)) is None:
            return False
        with self._lock:
            spellings = self._by_word[word[1]] = self._by_word.pop(word[1], {})  # now the newest
            is_new = spelling not in spellings
            spellings.setdefault(spelling, (word.start(), found))
            if self._limit and len(self._by_word) > self._limit:
                del self._by_word[next(iter(self._by_word))]
                self.forgotten += 1
        return is_new

    def find(self, text: str) -> list[Found]:
        """Each occurrence of a known secret as a whole word."""
        found = list(_find_given(text)) if _given else []
        with self._lock:
            if self._by_word and not self._by_word.keys().isdisjoint(_WORD.findall(text)):
                found += self._find(text)
        return found

    def _find(self, text: str) -> Iterator[Found]:
        words = [match for match in _WORD.finditer(text) if match[1]]
        starts = {word.start() for word in words}
        for word in words:
            for spelling, (offset, found) in self._by_word.get(word[1], {}).items():
                start = word.start() - offset
                end = start + len(spelling)
                if (
                    start >= 0
                    and text.startswith(spelling, start)
                    and (start in starts or not spelling[0].isalnum())
                    and not (spelling[-1].isalnum() and text[end : end + 1].isalnum())
                ):
                    yield found._replace(start=start, end=end)
