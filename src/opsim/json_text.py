"""JSON whose numbers keep their digits."""

from collections.abc import Callable
from typing import Any, Self

import orjson


class Number(float):
    """A float that remembers how it was written, such as `10.10`."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return Number, (self.text,)


def read_number(text: str) -> float:
    """A JSON number with a fraction or an exponent. It is a plain float if that loses nothing."""
    number = float(text)
    return number if repr(number) == text and "e" not in text else Number(text)


def dump_json(value: Any, *, indent: bool = False) -> bytes:
    """JSON values as UTF-8, with every `Number` and every long integer as it was written."""
    option = orjson.OPT_INDENT_2 if indent else None
    try:
        text = orjson.dumps(value, option=option)
    except TypeError:
        text = orjson.dumps(map_leaves(_number_as_text, value), option=option)
    # A copy, as orjson's bytes keep up to sixteen times a long string's size as spare room.
    return text if len(text) < 2**16 else bytes(memoryview(text))


def _number_as_text(value: Any) -> Any:
    return orjson.Fragment(repr(value)) if type(value) in (int, Number) else value


def map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    """A copy of nested dicts and lists, with all else converted. A tuple becomes a list."""
    if isinstance(value, dict):
        return {key: map_leaves(convert, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(convert, item) for item in value]
    return convert(value)
