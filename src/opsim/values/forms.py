"""Two forms of any value: a frozen one to compare, and a plain one to write as JSON.

Tags keep what JSON lacks: taught classes, infinity and keys that are not strings.
"""

import functools
import io
import math
import re
import string
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote_to_bytes

from opsim.json_text import Number
from opsim.values.parts import ATOMS, SCALARS, fields_of

TYPE_TAG = "$type"
SCALAR_TAGS = frozenset(
    {"$datetime", "$date", "$time", "$decimal", "$uuid", "$bytes", "$base64", "$tuple", "$secret"}
)
_ALREADY_FROZEN = frozenset({str, int, type(None)})
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
# An arbitrary object, such as a connection, can reach the whole heap through its attributes.
_MAX_OBJECT_DEPTH = 3

T = TypeVar("T")

_UNESCAPED = string.punctuation.replace("%", " ").replace("$", "")


class Public(str):
    """Text that comes from the program and not from its user, so it is never a secret."""

    __slots__ = ()


def _contents(value: Any, depth: int) -> Any:
    """The state of an object of an arbitrary class, in a form that is the same in every process."""
    if hasattr(type(value), "tolist"):  # an array's repr leaves its middle out
        return value.tolist()
    if isinstance(value, io.BytesIO | io.StringIO) and not value.closed:
        return value.getvalue()
    if hasattr(type(value), "unicode_string"):  # pydantic's URLs
        return str(value)
    if isinstance(value, BaseException):
        return repr(value)
    if isinstance(value, FunctionType):
        return f"<function {value.__module__}.{value.__qualname__}>"
    if isinstance(value, functools.partial):
        return {"function": value.func, "args": value.args, "keywords": value.keywords}
    if depth < _MAX_OBJECT_DEPTH and not isinstance(value, type):
        if isinstance(value, MethodType):
            return {"function": value.__func__, "self": value.__self__}
        if state := getattr(value, "__dict__", None):
            return dict(state)
        if isinstance(slots := value.__getstate__() if _slotted(value) else None, tuple):
            return slots[1]
    return _ADDRESS.sub("", repr(value))


def _slotted(value: Any) -> bool:
    cls: Any = type(value)
    return bool(getattr(cls, "__slots__", ())) and cls.__getstate__ is object.__getstate__


def _is_opaque(value: Any) -> bool:
    """Whether it has neither a unique name nor readable contents, as a lambda or an iterator."""
    if isinstance(value, FunctionType):
        return "<" in value.__qualname__  # a lambda, or a nested function
    if isinstance(value, BuiltinMethodType):
        return not isinstance(value.__self__, ModuleType | type | None)
    is_stream = issubclass(type(value), Iterator | AsyncIterator | Coroutine)
    return is_stream and not isinstance(value, io.BytesIO | io.StringIO)


class _ByIdentity:
    """Wraps an opaque object. It uses `==`, since each access makes a new bound method."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and bool(self.value == other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))


def opaque_in(frozen: Any) -> Any:
    """The first opaque object in a frozen value, or None. No file can describe such an object."""
    if isinstance(frozen, tuple | frozenset):
        return next((found for item in frozen if (found := opaque_in(item)) is not None), None)
    return frozen.value if isinstance(frozen, _ByIdentity) else None


def freeze(value: Any, depth: int = 0) -> Any:
    """A hashable form, equal for equal values. True differs from 1, but a list equals a tuple."""
    cls: Any = type(value)
    if cls is str or cls is int or value is None:
        return value
    if cls is dict:  # the arguments of most calls, for which a plain loop is the quickest test
        for key, item in value.items():
            if type(key) is not str or type(item) not in _ALREADY_FROZEN:
                break
        else:
            return frozenset(value.items())
    elif cls in TAUGHT:
        return cls, freeze(TAUGHT[cls].dump(value), depth)
    if cls is dict or isinstance(value, Mapping):
        return frozenset([(freeze(k, depth), freeze(v, depth)) for k, v in value.items()])
    if cls is bool:
        return bool, value
    if isinstance(value, Enum):
        return freeze(value.value, depth)
    if isinstance(value, SCALARS):
        return value if value == value else "nan"
    if isinstance(value, bytearray):
        return bytes(value)
    if (fields := fields_of(value)) is not None:
        return cls, freeze(fields, depth)
    if isinstance(value, list | tuple | deque):
        return tuple([freeze(item, depth) for item in value])
    if isinstance(value, Set):
        return set, frozenset([freeze(item, depth) for item in value])
    if _is_opaque(value):
        # As an attribute of another object, such as a client's hook, its description will do.
        return _ByIdentity(value) if depth == 0 else (cls, _contents(value, _MAX_OBJECT_DEPTH))
    if isinstance(value, functools.partial):
        return cls, freeze(_contents(value, depth), depth)
    return cls, freeze(_contents(value, depth), depth + 1)


def plain(value: Any, *, tagged: bool = False, decode_keys: bool = False, depth: int = 0) -> Any:
    """`value` as JSON values, tuples and bytes. Tags keep the types that JSON would lose.

    Untagged, the key `b"id"` is `b'id'`, as stored corpora have it; with `decode_keys` it is `id`.
    """
    if isinstance(value, Enum):
        return Public(value.value) if isinstance(value.value, str) else plain(value.value)
    if isinstance(value, float):
        if type(value) is Number:
            return value
        if math.isfinite(value):
            return float(value)
        return {"$float": Public(value)} if tagged else Public(value)
    if type(value) in ATOMS:
        return value
    if isinstance(value, (*SCALARS, bytearray)):
        return _plain_scalar(value, tagged)
    convert = functools.partial(plain, tagged=tagged, decode_keys=decode_keys, depth=depth)
    if taught := TAUGHT.get(type(value)):
        dumped = convert(taught.dump(value))
        return tagged_object(type(value), dumped) if tagged else dumped
    if hasattr(type(value), "get_secret_value"):  # pydantic's secrets, under a name that is masked
        return {"$secret": convert(value.get_secret_value())}
    if isinstance(value, Mapping):
        if tagged and not all(isinstance(key, str) for key in value):
            return tagged_mapping([(convert(key), convert(item)) for key, item in value.items()])
        return {_key_text(key, decode_keys): convert(item) for key, item in value.items()}
    if (fields := fields_of(value)) is not None:
        return ({TYPE_TAG: Public(type(value).__name__)} if tagged else {}) | convert(fields)
    if isinstance(value, Set):
        return sorted(map(convert, value), key=repr)
    if isinstance(value, list | tuple | deque):
        if not isinstance(value, tuple):
            return list(map(convert, value))
        items = tuple(map(convert, value))
        return {"$tuple": items} if tagged else items
    return plain(_contents(value, depth), depth=depth + 1)


def _plain_scalar(value: Any, tagged: bool) -> Any:
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int):
        return int(value)
    text = Public(value.isoformat()) if isinstance(value, date | time) else str(value)
    tag = f"${type(value).__name__.lower()}"
    return {tag: text} if tagged and tag in SCALAR_TAGS else text


def _key_text(key: Any, decode: bool) -> str:
    """A mapping's key as a string. One that looks like a tag gets another `$` as an escape."""
    if decode and isinstance(key, bytes):
        return key.decode(errors="backslashreplace")
    text = str(plain(key))
    return f"${text}" if text.startswith("$") and f"${text.lstrip('$')}" in SCALAR_TAGS else text


class Taught(NamedTuple):
    """How to write and read a class, as the user gave it to `teach`."""

    name: str
    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]

    def build(self, data: Any) -> Any:
        try:
            return self.load(data)
        except Exception as error:
            raise ValueError(f"is not a {self.name}: its load raised {error!r}") from error


# Process-wide, like `copyreg`: a class is written the same way in every simulation.
TAUGHT: dict[type, Taught] = {}


def teach(cls: type[T], *, dump: Callable[[T], Any], load: Callable[[Any], T]) -> None:
    """Let a corpus hold a class: `dump` gives JSON values and bytes, and `load` takes them."""
    if not isinstance(cls, type) or not callable(dump) or not callable(load):
        raise TypeError(f"teach takes a class and two functions, not {cls!r}, {dump!r}, {load!r}")
    TAUGHT[cls] = Taught(f"{cls.__module__}.{cls.__qualname__}", dump, load)


def tagged_object(cls: type, dumped: Any) -> dict[str, Any]:
    return {"$class": TAUGHT[cls].name, "$value": dumped}


def tag_taught(value: Any) -> Any:
    """`value` with its tag if its class was taught, and otherwise as it is."""
    taught = TAUGHT.get(type(value))
    return tagged_object(type(value), taught.dump(value)) if taught else value


def tagged_mapping(items: list[tuple[Any, Any]]) -> dict[str, Any]:
    if all(type(key) is bytes for key, _ in items):
        # As string keys, so that the file is readable and masking recognises `password`.
        return {"$bytes_keys": {quote(key, _UNESCAPED): item for key, item in items}}
    return {"$items": items}


def untagged(value: Any) -> Any:
    """Undo this module's tags. Raises ValueError for a bad one."""
    if type(value) is list or type(value) is tuple:
        return type(value)([untagged(item) for item in value])
    if type(value) is not dict:
        return value
    value = {key: untagged(item) for key, item in value.items()}
    if value.keys() == {"$float"} and value["$float"] in ("inf", "-inf", "nan"):
        return float(value["$float"])
    if value.keys() == {"$class", "$value"}:
        for taught in reversed(TAUGHT.values()):
            if taught.name == value["$class"]:
                return taught.build(value["$value"])
        raise ValueError(f"holds a {value['$class']!r}; call teach() on that class first")
    try:
        if value.keys() == {"$bytes_keys"}:
            return {unquote_to_bytes(str(k)): item for k, item in value["$bytes_keys"].items()}
        return dict(value["$items"]) if value.keys() == {"$items"} else value
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"has a {next(iter(value))} that is not a valid mapping") from None
