"""Encodes a value for a corpus file, and decodes it again."""

import base64
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from opsim.masking import MASK
from opsim.values import SCALAR_TAGS, plain
from opsim_contracts.constraints import quote

_READERS: dict[str, Callable[[Any], Any]] = {
    "$datetime": datetime.fromisoformat,
    "$date": date.fromisoformat,
    "$time": time.fromisoformat,
    "$decimal": Decimal,
    "$uuid": UUID,
    "$tuple": lambda items: tuple(map(decode_value, _as_list(items))),
    "$secret": lambda value: decode_value(value),
    "$bytes": str.encode,
    "$base64": lambda text: base64.b64decode(text + "=" * (-len(text) % 4), validate=True),
}


def encode_value(value: Any, *, tagged: bool = False) -> Any:
    """`value` as JSON values and tuples."""
    return _without_bytes(plain(value, tagged=tagged))


def _without_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_bytes(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_without_bytes, value))
    if not isinstance(value, bytes):
        return value
    try:
        return {"$bytes": value.decode()}  # as text, in which masking can find a secret
    except UnicodeDecodeError:
        # Unpadded, or masking could take the end for `name=value`.
        return {"$base64": base64.b64encode(value).decode().rstrip("=")}


def decode_value(value: Any) -> Any:
    """Undo the tags, such as `$bytes`. Raises ValueError for a bad one."""
    if isinstance(value, list | tuple):
        return [decode_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (tag := next(iter(value))) in _READERS:
        if value[tag] == MASK:
            return MASK.encode() if tag in ("$bytes", "$base64") else MASK
        try:
            return _READERS[tag](value[tag])
        except (ValueError, TypeError, ArithmeticError, AttributeError):
            raise ValueError(f"{quote(value[tag])} is not a valid {tag}") from None
    return {_unescaped(key): decode_value(item) for key, item in value.items()}


def _unescaped(key: str) -> str:
    return key[1:] if key.startswith("$$") and f"${key.lstrip('$')}" in SCALAR_TAGS else key


def _as_list(items: Any) -> list[Any]:
    if not isinstance(items, list | tuple):
        raise TypeError
    return list(items)
