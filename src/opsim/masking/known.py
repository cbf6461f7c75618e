"""Remembers secrets, so that they are also masked where no name or format gives them away."""

import re
import threading
from collections.abc import Iterator
from urllib.parse import quote

from opsim.masking.formats import (
    Found,
    decode_basic_auth,
    is_card_number,
    is_distinctive,
    looks_random,
)

# The letters and digits of an escape, such as `%20`, `\n` or a colour, belong to no word.
_WORD = re.compile(r"%[0-9A-Fa-f]{2}|\\[nrt]|\\u[0-9a-f]{4}|\x1b\[[0-9;]*m|([^\W_]+)")
_MAX_LENGTH = 2**13


class KnownSecrets:
    """Indexed by each secret's longest word, so that a search costs the same among any number."""

    def __init__(self, limit: int | None = None) -> None:
        """Past `limit` secrets, the one that was seen longest ago is forgotten."""
        self._limit = limit
        self._lock = threading.Lock()
        self._by_word: dict[str, dict[str, tuple[int, Found]]] = {}
        """By longest word, then by spelling (plain or URL-encoded): that word's offset in it."""
        self._public: dict[str, None] = {}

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
        if is_distinctive(found.secret) and len(found.secret) <= _MAX_LENGTH:
            for spelling in {found.secret, quote(found.secret, safe="", errors="replace")}:
                is_new |= self._add(spelling, found)
        return is_new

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
        return is_new

    def find(self, text: str) -> list[Found]:
        """Each occurrence of a known secret as a whole word."""
        with self._lock:
            if not self._by_word or self._by_word.keys().isdisjoint(_WORD.findall(text)):
                return []
            return list(self._find(text))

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
