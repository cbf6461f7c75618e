"""What a record class is made of: attrs, dataclass, named tuple, TypedDict or pydantic model."""

import collections.abc as abc
import functools
import typing
from collections.abc import Mapping
from typing import Any, TypeVar, get_args, get_origin

import orjson

from opsim.masking import is_masked
from opsim.values import TYPE_TAG, Field, declared_fields, plain
from opsim_contracts.constraints import quote
from opsim_contracts.wire import InvalidInputError, fold


class OpaqueTypeError(InvalidInputError):
    """The class cannot be built from JSON, or its validator refuses a masked value."""


def is_record(hint: Any) -> bool:
    cls = get_origin(hint) or hint
    return isinstance(cls, type) and (declared_fields(cls) is not None or hasattr(cls, "__total__"))


def with_type_arguments(hint: Any, generic: Any) -> Any:
    """`hint` with the type arguments of `generic`, such as `Page[User]`, put in."""
    cls = get_origin(generic) or generic
    variables = getattr(cls, "__parameters__", ())
    given = dict(zip(variables, get_args(generic), strict=False))
    if isinstance(hint, TypeVar):
        return given.get(hint, Any)
    if get_origin(hint) and (used := getattr(hint, "__parameters__", ())):
        return hint[tuple(given.get(variable, Any) for variable in used)]
    return hint


def record_fields(cls: Any, hints: Mapping[str, Any]) -> dict[str, Field]:
    """The declared fields or, for a TypedDict, those that its annotations name."""
    if (fields := declared_fields(cls)) is not None:
        return fields
    # Under `from __future__ import annotations`, __required_keys__ misses these two marks.
    marks = {typing.Required: True, typing.NotRequired: False}
    return {
        name: Field(name, marks.get(get_origin(hint), name in cls.__required_keys__))
        for name, hint in hints.items()
    }


@functools.lru_cache(maxsize=1024)
def layout_of(cls: Any) -> dict[str, Field]:
    """The fields, each with its annotation as its type."""
    hints_of = functools.partial(typing.get_type_hints, cls, localns={cls.__name__: cls})
    try:
        hints, fields = hints_of(), record_fields(cls, hints_of(include_extras=True))
    except NameError as error:
        raise OpaqueTypeError([("", f"cannot be built: in {cls.__name__}, {error}")]) from None
    return {name: field._replace(type=hints.get(name, Any)) for name, field in fields.items()}


def subclass(cls: Any, name: Any) -> Any:
    """The class that `$type` names, which must be `cls` or one of its descendants."""
    family = [cls]
    for member in family:
        if member.__name__ == name:
            return member
        family += member.__subclasses__()
    raise ValueError(f"must be a {cls.__name__}, not a {quote(name)}")


def spelling(key: Any, names: abc.Collection[str]) -> str | None:
    """The one name that `key` is, letter case and separators aside."""
    if key in names:
        return str(key)
    alike = [name for name in names if fold(name) == fold(str(key))]
    return alike[0] if len(alike) == 1 else None


def _bytes_or_number(value: bytes | float) -> str | float:
    return value.decode() if isinstance(value, bytes) else float(value)


def pydantic_model(value: Any, cls: Any) -> Any:
    if isinstance(value, dict):
        value = dict(value)
        cls = subclass(cls, value.pop(TYPE_TAG, cls.__name__))
        if cls.__pydantic_root_model__:
            value = value.get("root", value)
    # Strict mode reads a date or a UUID from a string only if the string comes as JSON.
    text = orjson.dumps(plain(value, decode_keys=True), default=_bytes_or_number)
    extra = "allow" if cls.model_config.get("extra") == "allow" else "forbid"
    for strict in (True, False):
        try:
            return cls.model_validate_json(text, strict=strict, by_name=True, extra=extra)
        except ValueError as error:
            found = error.errors()  # type: ignore[attr-defined]
        # A file gives a timedelta in seconds. If nothing else is amiss, nothing else is coerced.
        if any(e["type"] != "time_delta_type" for e in found):
            break
    problems = [("".join(f".{step}" for step in e["loc"]), f"- {e['msg']}") for e in found]
    masked = all(is_masked(e["input"]) for e in found)
    raise (OpaqueTypeError if masked else InvalidInputError)(problems)
