"""A corpus file's tags for what JSON lacks: taught classes, infinity and non-string keys."""

import string
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote_to_bytes

T = TypeVar("T")

_UNESCAPED = string.punctuation.replace("%", " ").replace("$", "")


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
