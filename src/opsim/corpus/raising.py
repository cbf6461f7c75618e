"""Errors as data: recorded from a real call, and raised afresh for each simulated one."""

import builtins
import sys
import types
from enum import Enum, EnumType
from typing import Any

from opsim.values import Public, plain, snapshot, tag_taught, untagged


class RecordedError(Exception):
    """An error as a file gives it. It is raised itself only if no loaded class has its name."""

    def __init__(
        self,
        type: str,
        message: str = "",
        arguments: tuple[Any, ...] | None = None,
        fields: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(type, message, arguments, fields)
        self.type = type
        self.message = message
        self.arguments = arguments
        self.fields = fields or {}

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"

    @classmethod
    def of(cls, error: BaseException) -> "RecordedError":
        if isinstance(error, RecordedError):
            return error
        message = str(error)
        arguments = None if _arguments(error) == (message,) else _arguments(error)
        public = {name: _tagged(v) for name, v in _attributes(error).items() if name[:2] != "__"}
        return cls(_full_name(type(error)), message, arguments, public)


def rebuild_error(error: BaseException, near: str | None = None) -> BaseException:
    """A new exception like `error`. `near` is the module to prefer for a class's bare name."""
    if not isinstance(error, RecordedError):
        copy = _construct(
            type(error), _arguments(error), _attributes(error)
        ) or error.with_traceback(None)
        copy.__cause__ = error.__cause__
        return copy
    arguments = (error.message,) if error.arguments is None else error.arguments
    cls = _loaded_class(error.type, near)
    fields = {name: _untagged(value) for name, value in error.fields.items()}
    return (cls and _construct(cls, arguments, fields)) or RecordedError(*error.args)


def _tagged(field: Any) -> Any:
    """Tag an enum or a taught class, since no annotation gives the type of an error's field."""
    if isinstance(field, Enum):
        return {"$enum": Public(_full_name(type(field))), "$value": field}
    return tag_taught(field)


def _untagged(field: Any) -> Any:
    if type(field) is not dict or field.keys() != {"$enum", "$value"}:
        return untagged(field)
    module, _, name = str(field["$enum"]).rpartition(".")
    cls = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    members: Any = cls if isinstance(cls, EnumType) else ()
    return next((m for m in members if plain(m) == plain(field["$value"])), field["$value"])


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")


def _arguments(error: BaseException) -> tuple[Any, ...]:
    if isinstance(error, OSError) and error.filename is not None:
        return error.errno, error.strerror, error.filename
    return error.args


def _is_slot(cls: type, name: str) -> bool:
    slot = getattr(cls, name, None)
    return (
        isinstance(slot, types.MemberDescriptorType) and slot.__objclass__.__module__ != "builtins"
    )


def _attributes(error: BaseException) -> dict[str, Any]:
    slots = [name for name in dir(type(error)) if _is_slot(type(error), name)]
    return {name: getattr(error, name) for name in slots if hasattr(error, name)} | vars(error)


def _construct(cls: Any, arguments: tuple[Any, ...], state: dict[str, Any]) -> BaseException | None:
    # The class's own constructor is never called: a file must not be able to run code, and
    # `args` is seldom what that constructor takes.
    base = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    arguments = snapshot(arguments)
    try:
        error: BaseException = base.__new__(cls, *arguments)
        base.__init__(error, *arguments)
    except (TypeError, ValueError):
        return None
    for name, value in snapshot(state).items():
        if _is_slot(cls, name):
            object.__setattr__(error, name, value)
        else:
            vars(error)[name] = value
    return error


def _loaded_class(name: str, near: str | None) -> type[Exception] | None:
    """Find an exception class by name. It imports nothing, since a file must not run code."""
    module_name, _, short = name.rpartition(".")
    modules = [sys.modules.get(module_name or near or ""), None if module_name else builtins]
    for module in filter(None, modules):
        found = vars(module).get(short)
        if isinstance(found, type) and issubclass(found, Exception):
            return found
    classes = [Exception]
    for cls in classes:
        classes += type.__subclasses__(cls)
    if exact := [cls for cls in classes if _full_name(cls) == name]:
        return exact[-1]
    named = {cls for cls in classes if cls.__name__ == name}
    return named.pop() if len(named) == 1 else None
