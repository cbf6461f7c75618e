"""Builds objects with an interface's methods, which hand their arguments to a channel."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

import attrs

from opsim.corpus import CorpusEntry, KeyLookup, Lookup
from opsim.simulation.channel import Channel
from opsim.simulation.interface import ITSELF, Method
from opsim.simulation.invocation import OMITTED, Instance

_Parameter = inspect.Parameter
_SELF = _Parameter("_opsim_self", _Parameter.POSITIONAL_ONLY)


def double_class(interface: type, name: str, channels: dict[str, Channel]) -> type:
    """Not a subclass: none of the interface's own code, nor its metaclass's, may run."""

    def attribute(self: Any, attribute_name: str) -> Any:
        if not attribute_name.startswith("_"):
            if self._opsim.real is not None:
                return getattr(self._opsim.real, attribute_name)
            if hasattr(interface, attribute_name):
                return getattr(interface, attribute_name)
        raise AttributeError(f"the double of {name} has no attribute {attribute_name!r}")

    namespace: dict[str, Any] = {
        "__class__": property(lambda _: interface),
        "__getattr__": attribute,
        "__repr__": lambda _: f"<double of {name}>",
        "__deepcopy__": lambda self, _: self,
    }
    if hasattr(interface, "__await__"):
        namespace["__await__"] = _await
    for method_name, channel in channels.items():
        function = _function(channel)
        namespace[method_name] = property(function) if channel.method.is_property else function
    return type(name, (), namespace)


def new_double(cls: type, real: Any, *, is_result: bool = False) -> Any:
    instance = Instance(real, is_result)
    # The state goes on a subclass, not in `__dict__`: a double that is passed as an argument is
    # compared by its attributes.
    instance.double = type(cls.__name__, (cls,), {"_opsim": instance})()
    return instance.double


def is_double(value: object) -> bool:
    return isinstance(getattr(type(value), "_opsim", None), Instance)


def _await(self: Any) -> Generator[Any, None, Any]:
    """`await client` opens a client and gives it back."""
    if (real := self._opsim.real) is None:
        return self
    result = yield from real.__await__()
    return self if result is real else result


def _function(channel: Channel) -> Callable[..., Any]:
    name, method = channel.name, channel.method
    # Compiled, so that Python itself binds the arguments: a wrong call then fails in the usual
    # words, and at once, even where the method is async and is never awaited.
    scope = {
        "_opsim_call": channel.call_async if method.is_async else channel.call,
        "_opsim_omitted": OMITTED,
        "_opsim_defaults": method.defaults,
    }
    exec(_code(method), scope)
    function: Any = scope["method"]
    parameters = method.signature.parameters.values()
    function.__signature__ = method.signature.replace(parameters=[_SELF, *parameters])
    function.__qualname__, function.__name__ = name, name.rpartition(".")[2]
    function.__doc__ = method.function.__doc__
    function.opsim_operation = name
    return function  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=4096)
def _code(method: Method) -> Any:
    bare, input, passed = [_SELF], "", ""
    for name, parameter in method.signature.parameters.items():
        value, default = name, parameter.default
        if default is not _Parameter.empty:
            value = f"_opsim_defaults[{name!r}] if {name} is _opsim_omitted else {name}"
            default = OMITTED
        bare.append(_Parameter(name, parameter.kind, default=default))
        input += f"{name!r}: {value}, "
        passed += f"{name}, "
    define, wait = ("async def", "await ") if method.is_async else ("def", "")
    call = f"{wait}_opsim_call(_opsim_self._opsim, {{{input}}}, ({passed}))"
    return compile(f"{define} method{inspect.Signature(bare)}: return {call}", "<double>", "exec")


@attrs.frozen
class Chained:
    """A method without entries returns its own double. One with entries looks them up by key."""

    def pick(self, lookup: Lookup, /) -> CorpusEntry | None:
        return KeyLookup().pick(lookup) if lookup.entries else CorpusEntry(output=ITSELF)
