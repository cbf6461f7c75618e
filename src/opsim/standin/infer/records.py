"""A record is a resource as the GET of its item shows it. These functions never change one."""

from typing import Any

Record = dict[str, Any]
Path = tuple[str | int, ...]
"""Field names that lead into a value. A 0 stands for the first element of an array."""

ASIDE = "opsim:aside"
"""The field of a record that holds what a GET does not show, but a filter or another reply needs.

Its keys are normalized names.
"""


def without_aside(record: Record) -> Record:
    return {k: v for k, v in record.items() if k != ASIDE} if ASIDE in record else record


def get_in(value: Any, path: Path) -> Any:
    """The value at `path`, or None."""
    for step in path:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[0] if isinstance(value, list) and value else None
    return value


def with_in(value: Any, path: Path, new: Any) -> Any:
    """A copy with `new` at `path`."""
    if not path:
        return new
    inner = with_in(get_in(value, path[:1]), path[1:], new)
    if isinstance(path[0], int):
        return [inner]
    return (value if isinstance(value, dict) else {}) | {path[0]: inner}
