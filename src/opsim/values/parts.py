"""Scalars, leaves and the fields of records (attrs, dataclass, named tuple or pydantic)."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

import attrs

_IP_TYPES = (IPv4Address, IPv4Network, IPv6Address, IPv6Network)

ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
"""The commonest immutable types, for a quick test of `type(value)`."""
SCALARS = (str, int, float, bytes, date, time, timedelta, Decimal, UUID, PurePath, *_IP_TYPES)


def leaves(value: Any, path: str = "", longest_list: float = math.inf) -> Iterator[tuple[str, Any]]:
    """Each innermost value, empty container or longer list, with a path such as `items[0].sku`."""
    if type(value) in ATOMS:  # the usual case, and much quicker to rule out than a Mapping
        yield path, value
    elif isinstance(value, (dict, Mapping)) and value:
        for name, item in value.items():
            inner = f"{path}.{name}" if path else str(name)
            if type(item) in ATOMS:  # spares a generator for each field
                yield inner, item
            else:
                yield from leaves(item, inner, longest_list)
    elif isinstance(value, list) and 0 < len(value) <= longest_list:
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]", longest_list)
    else:
        yield path, value


class Field(NamedTuple):
    """One field of a record, as its class declares it."""

    argument: str | None
    """What the constructor calls it, or None if the constructor does not take it."""
    required: bool
    type: Any = None
    """The type that attrs has for it, which may come from `type=` and not an annotation."""
    validator: Any = None


@functools.lru_cache(maxsize=1024)
def declared_fields(cls: Any) -> dict[str, Field] | None:
    """The fields of an attrs class, a dataclass, a named tuple or a pydantic model."""
    if attrs.has(cls):
        return {
            f.name: Field(f.alias, f.default is attrs.NOTHING, f.type, f.validator)
            if f.init
            else Field(None, False)
            for f in attrs.fields(cls)
        }
    if dataclasses.is_dataclass(cls):
        # `default is default_factory` only if both are MISSING, so the field is required.
        return {
            f.name: Field(f.name if f.init else None, f.init and f.default is f.default_factory)
            for f in dataclasses.fields(cls)
        }
    names = getattr(cls, "_fields" if issubclass(cls, tuple) else "model_fields", None)
    if not isinstance(names, tuple | dict):
        return None
    return {name: Field(name, name not in getattr(cls, "_field_defaults", ())) for name in names}


def fields_of(value: Any) -> dict[str, Any] | None:
    """A record's fields by name, or None for any other value."""
    cls: Any = type(value)
    if (names := declared_fields(cls)) is None:
        return None
    extra = getattr(value, "__pydantic_extra__", None) or {}
    return {name: getattr(value, name, None) for name in names} | extra
