"""A deep copy that is fast for plain data, and never fails."""

import contextlib
import copy
import functools
from enum import Enum
from typing import Any

from opsim.values.forms import TAUGHT
from opsim.values.parts import ATOMS, SCALARS, declared_fields


def snapshot(value: Any) -> Any:
    """A deep copy. What cannot be copied, such as a socket or a lock, is kept as it is."""
    try:
        return _copied(value)
    except RecursionError:  # it contains itself
        return _deepcopy_or_keep(value)


def _deepcopy_or_keep(value: Any) -> Any:
    with contextlib.suppress(Exception):
        return copy.deepcopy(value)
    with contextlib.suppress(Exception):
        if taught := TAUGHT.get(type(value)):
            return taught.load(_copied(taught.dump(value)))
    return value


def _copied(value: Any) -> Any:
    """Several times faster than `copy.deepcopy` for the values that calls mostly carry."""
    cls: Any = type(value)
    if cls in ATOMS:
        return value
    if cls is dict:
        items = value.copy()
        for key, item in items.items():
            if type(item) not in ATOMS:
                items[key] = _copied(item)
        return items
    if cls is list or cls is tuple:
        return cls([_copied(item) for item in value])
    if (slots := _record_slots(cls)) is None:
        return value if isinstance(value, (Enum, *SCALARS)) else _deepcopy_or_keep(value)
    clone = object.__new__(cls)
    for name in slots:
        object.__setattr__(clone, name, _copied(getattr(value, name)))
    if cls.__dictoffset__:
        object.__setattr__(clone, "__dict__", _copied(value.__dict__))
    return clone


@functools.lru_cache(maxsize=1024)
def _record_slots(cls: Any) -> tuple[str, ...] | None:
    """The slots of a record that can be copied field by field. None if it needs `deepcopy`."""
    if (fields := declared_fields(cls)) is None:
        return None
    slots = {name for base in cls.__mro__ for name in getattr(base, "__slots__", ())}
    slots -= {"__weakref__", "__dict__"}
    ordinary = cls.__new__ is object.__new__ and not hasattr(cls, "__deepcopy__")
    constructor_fields = {name for name, field in fields.items() if field.argument}
    return tuple(slots) if ordinary and slots <= constructor_fields else None
