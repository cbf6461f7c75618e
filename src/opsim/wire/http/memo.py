"""A search sends the same requests in every run, so what follows from one is worked out once."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

LARGE_BODY = 2**18
_SMALL_BODY = 2**12


def remembered(body: bytes, question: Hashable, answer: Callable[[], T]) -> T:
    """The answer must follow from the body and the question alone, and nobody may change it."""
    if len(body) <= _SMALL_BODY:
        place: list[T] = _place(body, question)
    elif len(body) > LARGE_BODY:
        place = _places_of(body)(question)
    else:  # too large to keep thousands of, and not worth the room of a large one
        return answer()
    if not place:
        place.append(answer())
    return place[0]


def shared(body: bytes) -> bytes:
    """One copy of a large body, for all the calls that bring it."""
    return remembered(body, shared, lambda: body) if len(body) > LARGE_BODY else body


@functools.lru_cache(maxsize=4096)
def _place(_body: bytes, _question: Hashable) -> list[Any]:
    return []


@functools.lru_cache(maxsize=4)
def _places_of(_body: bytes) -> Callable[[Hashable], list[Any]]:
    return functools.lru_cache(maxsize=16)(lambda _question: [])
