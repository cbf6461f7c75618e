"""Masking for a capture, where each secret gets a placeholder that a client can use instead."""

import hashlib
import re
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from opsim.masking.formats import JWT, UUID, Found, check_digit, looks_random
from opsim.masking.known import KnownSecrets
from opsim.masking.rules import SEEN, USUAL, Masking
from opsim.masking.text import search_unescaped
from opsim.masking.walk import MASK, KnownSecretsWalk, Walk

# {"alg":"none"} and {"exp":4102444800}, for a client that looks whether its token has expired.
_JWT_START = "eyJhbGciOiJub25lIn0.eyJleHAiOjQxMDI0NDQ4MDB9."
_UUID_START = "5ec2e700-0000-4000-8000-"
# With nine more digits it is as long as a card's number, and still exact as a float.
_NUMBER_START = "8880000"
_NUMBER = re.compile(r"-?\d[\d .-]*([eE][-+]?\d+)?", re.ASCII)

PLACEHOLDER = re.compile(
    rf"(?:{re.escape(_JWT_START)})?masked[0-9a-f]{{18}}|{_UUID_START}[0-9a-f]{{12}}"
    rf"|(?<![0-9]){_NUMBER_START}[0-9]{{9}}(?![0-9])"
)


def is_masked(value: object) -> bool:
    """Whether `value` is `***` or a placeholder."""
    if not isinstance(value, str | int | float):
        return False
    return value == MASK or bool(PLACEHOLDER.fullmatch(str(value).removesuffix(".0")))


def placeholder_for(secret: str, seed: str | None = None) -> str:
    """A placeholder in the secret's format, derived from `seed` or else from the secret."""
    digest = hashlib.blake2s((seed or secret).encode(errors="replace"), person=b"opsim").hexdigest()
    if re.fullmatch(UUID, secret):
        return _UUID_START + digest[:12]
    if _NUMBER.fullmatch(secret):
        digits = f"{_NUMBER_START}{int(digest, 16) % 10**8:08}"
        return digits + check_digit(digits)
    # 24 letters and digits, which are base64 too.
    return f"{_JWT_START * bool(re.fullmatch(JWT, secret))}masked{digest[:18]}"


class Placeholders:
    """The secrets of one recording, which may span several files.

    A long random secret is replaced by its digest, the same in every recording. Any other could be
    found by trying candidates against a digest, so its placeholder is made from the call that first
    held it, and from nothing of the secret.
    """

    def __init__(self, masking: Masking = USUAL) -> None:
        self.masking = masking
        self._known = KnownSecrets()
        self._lock = threading.Lock()
        self._by_secret: dict[str, str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[bytes] = Counter()

    def avoid(self, text: str) -> None:
        """Reserve the placeholders that `text` already holds, so that no new secret gets one."""
        self._taken.update(PLACEHOLDER.findall(text))

    def shows_secret(self, text: str) -> bool:
        return bool(self._known.find(text) or search_unescaped(text, self._known.find))

    def hide_known(self, masked: Any) -> Any:
        """Mask a value again, for the secrets that became known after it was first masked."""
        return self.hide(lambda walk: walk.value(masked), KnownSecretsWalk)

    def hide(self, apply: Callable[[Walk], Any], walk_class: type[Walk] = Walk) -> Any:
        """Call `apply` with a walk that masks, and return its result.

        It is called up to three times: to find the new secrets, to mask them all with `***`, and
        to put in their placeholders, which may be derived from that second result.
        """
        new: dict[str, Found] = {}

        def replace(found: Found) -> str:
            if is_masked(found.secret):
                return found.secret
            if found.secret not in self._by_secret:
                new.setdefault(found.secret, found)
            return self._by_secret.get(found.secret, MASK)

        with self._lock:
            masked = apply(walk := walk_class(self.masking.fields, self._known, replace))
            if not (new or walk.met_new_secret):
                return masked
            # The first pass misses a secret that is quoted before it is named.
            masked = apply(walk)
            for found in new.values():
                SEEN.add(found)
                self._by_secret[found.secret] = self._new_placeholder(found, masked)
            return apply(walk)

    def _new_placeholder(self, found: Found, masked_call: Any) -> str:
        secret = found.secret
        if len(secret) >= 16 and looks_random(secret) and not found.guessable:
            return placeholder_for(secret)
        call_digest = hashlib.blake2s(repr(masked_call).encode()).digest()
        while True:
            self._counts[call_digest] += 1
            placeholder = placeholder_for(
                secret, f"{call_digest.hex()}/{self._counts[call_digest]}"
            )
            if placeholder not in self._taken:
                self._taken.add(placeholder)
                return placeholder
