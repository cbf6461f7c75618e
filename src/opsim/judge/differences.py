"""How much it matters that a field has another value.

No difference is harmless, so nothing here can give `held`. It only tells a finding from a doubt,
and it looks at values alone: what a field is called, and the language of a text, play no part.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

from opsim.judge.noise import instant_of
from opsim.model import TIME

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
MADE = re.compile(r"<made-\w+>")
_WORD = re.compile(r"[^\W_]+")
_LONGEST_TEXT = 10_000


class Change(IntEnum):
    """From the least serious to the most."""

    COUNT = 1
    """It went up by no more than the attempts or the seconds that the faults cost."""
    UNSURE = 2
    """A field or a suffix was added, a flag flipped, or the server gave another value."""
    WORDING = 3
    """Other words, which may or may not say the same."""
    MATERIAL = 4
    """Another number, code or address, or something that is gone."""


def weigh(old: str | None, new: str | None, *, most: float) -> Change:
    """`most` is how far a count of attempts or of seconds can have gone up."""
    if new is None:
        return Change.MATERIAL
    if old is None:
        return Change.WORDING if _is_text(new) else Change.UNSURE
    if MADE.findall(old) != MADE.findall(new) or max(len(old), len(new)) > _LONGEST_TEXT:
        return Change.MATERIAL
    if _NUMBER.sub("#", old) == _NUMBER.sub("#", new):
        return (
            Change.COUNT if all(0 <= rise <= most for rise in _rises(old, new)) else Change.MATERIAL
        )
    if old in new or {old.lower(), new.lower()} == {"true", "false"}:
        return Change.UNSURE
    is_cut = old.startswith(new) or old.endswith(new)
    if is_cut or not all(_is_text(each) or each.replace("_", "").isalpha() for each in (old, new)):
        return Change.MATERIAL
    gone, come = changed_words(old, new), changed_words(new, old)
    numbers = [word for word in gone if _NUMBER.search(word)]
    is_replaced = numbers and (numbers == gone or any(map(_NUMBER.search, come)))
    return Change.MATERIAL if is_replaced else Change.WORDING


def changed_words(text: str, other: str) -> list[str]:
    """The words of `text` that `other` lacks."""
    return list((Counter(_WORD.findall(text)) - Counter(_WORD.findall(other))).elements())


def _rises(old: str, new: str) -> Iterator[float]:
    """Of two values that differ only in their digits: by how much each time or number went up."""
    times = ([instant_of(token, 0) for token in TIME.finditer(each)] for each in (old, new))
    for before, after in zip(*times, strict=False):
        yield after[0] - before[0] if before and after else math.inf
    numbers = (_NUMBER.findall(TIME.sub("", each)) for each in (old, new))
    for one, other in itertools.zip_longest(*numbers, fillvalue="inf"):
        yield float(other) - float(one)


def _is_text(value: str) -> bool:
    """Whether it is in some language. Not every script puts spaces between its words."""
    return any(map(str.isalpha, value)) and (" " in value.strip() or not value.isascii())
