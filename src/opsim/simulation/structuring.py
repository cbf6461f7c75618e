"""Fits a value to an annotation. It coerces nothing, and keeps what already has the type."""

import collections.abc as abc
import contextlib
import functools
import types
import typing
from collections import deque
from contextvars import ContextVar
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

import orjson

from opsim.json_text import Number
from opsim.masking import is_masked, is_secret_name, mask
from opsim.values import SCALARS, TAUGHT, TYPE_TAG, Field, declared_fields, plain
from opsim_contracts.constraints import quote
from opsim_contracts.wire import InvalidInputError, fold, suggestion

_JSON = (dict, list, str, int, float, Number, bool, type(None))
_WORDING = {str: "a string", int: "an integer", float: "a number", bool: "true or false"}
_ARRAYS: dict[Any, Any] = {
    **{cls: cls for cls in (list, tuple, set, frozenset, deque)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
}


class OpaqueTypeError(InvalidInputError):
    """The class cannot be built from JSON, or its validator refuses a masked value."""


def structure(value: Any, hint: Any, path: str) -> Any:
    """Raises InvalidInputError, with `path` leading the name of the field that does not fit."""
    try:
        if isinstance(hint, type) and hint in TAUGHT:
            return value if isinstance(value, hint) else TAUGHT[hint].build(value)
        return _fitter(hint)(value, hint)
    except InvalidInputError as error:
        cls, problems = type(error), list(error.problems)
    except (ValueError, TypeError) as error:  # a hook's, or the class's own validator's
        cls, problems = InvalidInputError, [("", str(error))]
    if is_secret_name(path):
        problems = [(place, problem.partition(", not ")[0]) for place, problem in problems]
    raise cls([(path + place, problem) for place, problem in problems]) from None


def _name(hint: Any) -> str:
    return hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.", "")


def _refuse(wanted: str, value: Any) -> NoReturn:
    raise ValueError(f"must be {wanted}, not {quote(mask(value))}")


def _class(hint: Any) -> Any:
    return get_origin(hint) or hint


@functools.lru_cache(maxsize=4096)
def _fitter(hint: Any) -> abc.Callable[[Any, Any], Any]:
    """cattrs is no use here: its hooks coerce, and refuse an instance of the class."""
    cls = _class(hint)
    if hint is Any:
        return lambda value, _: value
    if hint is None or hint is type(None):
        return _none
    if cls in (typing.Union, types.UnionType):
        return _union
    if not isinstance(cls, type):
        return _choice if cls is Literal else _other
    if issubclass(cls, Enum):
        return _choice
    if issubclass(cls, str | int | float):
        return _primitive
    if issubclass(cls, (*SCALARS, bytearray)):
        return _from_text
    if is_record(cls):
        return _record
    if cls in _ARRAYS:
        return _array
    return _mapping if issubclass(cls, abc.Mapping) else _other


def _other(value: Any, hint: Any) -> Any:
    cls = _class(hint)
    if isinstance(hint, typing.NewType):
        return structure(value, hint.__supertype__, "")
    if hasattr(cls, "__value__"):  # a `type` statement
        return structure(value, with_type_arguments(cls.__value__, hint), "")
    if not isinstance(cls, type) or type(value) not in _JSON:
        return value
    with contextlib.suppress(TypeError):  # a protocol that cannot be checked
        if isinstance(value, cls):
            return value
    problem = (
        f"cannot be built from {quote(mask(value))}: add a {_name(cls)} from code, "
        "teach() its class if it is data, or double it with returns= if it is not"
    )
    raise OpaqueTypeError([("", problem)])


def _primitive(value: Any, cls: Any) -> Any:
    base = next(base for base in (bool, int, float, str) if issubclass(cls, base))
    if base is int and isinstance(value, str) and is_masked(value):
        return value
    if base is float and (type(value) is int or value in ("nan", "inf", "-inf")):
        value = float(value)
    if not isinstance(value, base) or isinstance(value, bool) != (base is bool):
        _refuse(_WORDING[base], value)
    return value if isinstance(value, cls) else cls(value)


def _none(value: Any, _: Any) -> None:
    if value is not None:
        _refuse("null", value)


def _from_text(value: Any, cls: Any) -> Any:
    if isinstance(value, cls):
        return value
    with contextlib.suppress(ValueError, ArithmeticError):
        if type(value) in (int, float, Number) and cls in (Decimal, timedelta):
            return Decimal(str(value)) if cls is Decimal else timedelta(seconds=value)
        if isinstance(value, str | bytes) and issubclass(cls, bytes | bytearray):
            return cls(value.encode() if isinstance(value, str) else value)
        if isinstance(value, str) and cls is not timedelta:
            return getattr(cls, "fromisoformat", cls)(value)
    if is_masked(value):
        return value
    example = {datetime: " such as 2026-09-01T00:00:00Z", date: " such as 2026-09-01"}.get(cls, "")
    return _refuse("a number of seconds" if cls is timedelta else f"a {_name(cls)}{example}", value)


def _choice(value: Any, hint: Any) -> Any:
    is_enum = isinstance(hint, type)
    if isinstance(value, hint) if is_enum else is_masked(value):
        return value
    choices = [(plain(choice), choice) for choice in (hint if is_enum else get_args(hint))]
    given = plain(value)
    exact = [c for v, c in choices if v == given and isinstance(v, bool) == isinstance(given, bool)]
    alike = [c for v, c in choices if isinstance(v, str) and v.lower() == str(given).lower()]
    if exact or (isinstance(value, str) and len(alike) == 1):
        return (exact or alike)[0]
    if is_enum and type(value) is int:
        return hint(value)  # several flags at once
    return _refuse(f"one of {', '.join(str(v) for v, _ in choices)}", value)


# Each member of a union reads the whole value, so unions within unions would double the work at
# every level. The values and hints are kept too, so that their ids are not reused.
_tried: ContextVar[dict[tuple[int, int], tuple[Any, Any, list[Any]]]] = ContextVar("tried")


def _attempt(value: Any, hint: Any) -> tuple[Any, InvalidInputError | None]:
    try:
        return structure(value, hint, ""), None
    except InvalidInputError as error:
        return None, error


def _union(value: Any, hint: Any) -> Any:
    members = get_args(hint)
    if type(value) in members:
        return value
    members = tuple(member for member in members if member is not type(None))
    tried = _tried.get({})
    if (place := (id(value), id(hint))) not in tried:
        token = _tried.set(tried)
        try:
            tried[place] = value, hint, [_attempt(value, member) for member in members]
        finally:
            _tried.reset(token)
    *_, results = tried[place]
    fitting = [fit for fit, error in results if error is None]
    errors = [error for _, error in results if error is not None]
    if not fitting:
        if opaque := [error for error in errors if isinstance(error, OpaqueTypeError)]:
            raise opaque[0]
        if len(errors) == 1:
            raise errors[0]
        causes = dict.fromkeys(str(error)[:300] for error in errors)
        raise ValueError(f"fits no part of {_name(hint)}: {'; or '.join(causes)}")
    records = {type(fit).__name__ for fit in fitting if declared_fields(fit.__class__) is not None}
    if len(records) > 1:
        raise ValueError(f"fits {' and '.join(sorted(records))}; choose with a {TYPE_TAG} field")
    return fitting[0]


def _array(value: Any, hint: Any) -> Any:
    cls, hints = _class(hint), get_args(hint) or (Any, ...)
    if not isinstance(value, list | tuple | abc.Set | deque):
        is_other_iterable = isinstance(value, cls) and not isinstance(value, str | dict)
        return value if _ARRAYS[cls] is not cls and is_other_iterable else _refuse("a list", value)
    if cls is not tuple or hints[-1] is ...:
        hints = hints[:1] * len(value)
    elif len(value) != len(hints):
        _refuse(f"a list of {len(hints)}", value)
    pairs = enumerate(zip(value, hints, strict=True))
    items = [structure(item, item_hint, f"[{index}]") for index, (item, item_hint) in pairs]
    given: Any = type(value)
    return (given if given in _ARRAYS and isinstance(value, cls) else _ARRAYS[cls])(items)


def _mapping(value: Any, hint: Any) -> Any:
    if not isinstance(value, abc.Mapping):
        _refuse("a mapping", value)
    if type(value) is not dict:
        return value
    key_hint, item_hint = (*get_args(hint), Any, Any)[:2]
    items = {_key(k, key_hint): structure(v, item_hint, f".{k}") for k, v in value.items()}
    cls = _class(hint)
    return items if isinstance(items, cls) or cls.__name__ == "defaultdict" else cls(items)


def _key(key: Any, hint: Any) -> Any:
    try:
        return structure(key, hint, f".{key}")
    except InvalidInputError as error:
        try:  # a file can only spell a key as a string
            return structure(orjson.loads(key.lower()), hint, "")
        except (ValueError, AttributeError):
            raise error from None


def _record(value: Any, hint: Any) -> Any:
    cls = _class(hint)
    if not issubclass(cls, dict) and isinstance(value, cls):
        return value
    if hasattr(cls, "model_validate_json"):
        return pydantic_model(value, cls)
    if not isinstance(value, dict):
        _refuse(f"a mapping with the fields of {_name(cls)}", value)
    value = dict(value)
    cls = subclass(cls, value.pop(TYPE_TAG, cls.__name__))
    layout, fields = layout_of(cls), {}
    for key, item in value.items():
        if (name := spelling(key, layout)) is None or name in fields:
            problem = f"is not a field of {_name(cls)} ({suggestion(str(key), layout)})"
            raise InvalidInputError([(f".{key}", "is given twice" if name else problem)])
        fields[name] = structure(item, with_type_arguments(layout[name].type, hint), f".{name}")
    if missing := [name for name, f in layout.items() if f.required and name not in fields]:
        raise InvalidInputError([(f".{name}", "is required") for name in missing])
    try:
        record = cls(
            **{arg: item for name, item in fields.items() if (arg := layout[name].argument)}
        )
    except ValueError as error:
        if any(map(is_masked, fields.values())):
            raise OpaqueTypeError([("", str(error))]) from None
        raise
    for name, item in fields.items():
        if not layout[name].argument:
            object.__setattr__(record, name, item)
    return record


def is_record(hint: Any) -> bool:
    cls = _class(hint)
    return isinstance(cls, type) and (declared_fields(cls) is not None or hasattr(cls, "__total__"))


def with_type_arguments(hint: Any, generic: Any) -> Any:
    """`hint` with the type arguments of `generic`, such as `Page[User]`, put in."""
    variables = getattr(_class(generic), "__parameters__", ())
    given = dict(zip(variables, get_args(generic), strict=False))
    if isinstance(hint, TypeVar):
        return given.get(hint, Any)
    if get_origin(hint) and (used := getattr(hint, "__parameters__", ())):
        return hint[tuple(given.get(variable, Any) for variable in used)]
    return hint


def record_fields(cls: Any, hints: abc.Mapping[str, Any]) -> dict[str, Field]:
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
