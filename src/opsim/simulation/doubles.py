"""Builds an object with an interface's methods, which hand their arguments to a channel."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from opsim.simulation.channel import Channel
from opsim.simulation.interface import Method

_Parameter = inspect.Parameter


def build_double(interface: type, name: str, channels: dict[str, Channel], real: Any) -> Any:
    def attribute(_: object, attribute_name: str) -> Any:
        if not attribute_name.startswith("_"):
            if real is not None:
                return getattr(real, attribute_name)
            if hasattr(interface, attribute_name):
                return getattr(interface, attribute_name)
        raise AttributeError(f"the double of {name} has no attribute {attribute_name!r}")

    # Not a subclass: none of the interface's own code, nor its metaclass's, may run.
    namespace: dict[str, Any] = {
        "__class__": property(lambda _: interface),
        "__getattr__": attribute,
        "__repr__": lambda _: f"<double of {name}>",
        "__deepcopy__": lambda self, _: self,
    }
    for method_name, channel in channels.items():
        function = _function(channel.name, channel.method, channel)
        namespace[method_name] = property(function) if channel.method.is_property else function
    double = type(name, (), namespace)()
    for channel in channels.values():
        channel.double = double
    return double


def _function(name: str, method: Method, channel: Channel) -> Callable[..., Any]:
    # Compiled, so that Python itself binds the arguments: a wrong call then fails in the usual
    # words, and at once, even where the method is async and is never awaited.
    scope = {"_opsim_call": channel.call_async if method.is_async else channel.call}
    exec(_code(method), scope)
    function: Any = scope["method"]
    parameters = method.signature.parameters.values()
    given = [p for p in parameters if p.default is not _Parameter.empty]
    function.__defaults__ = tuple(p.default for p in given if p.kind is not p.KEYWORD_ONLY)
    function.__kwdefaults__ = {p.name: p.default for p in given if p.kind is p.KEYWORD_ONLY}
    function.__signature__ = method.signature.replace(parameters=[_SELF, *parameters])
    function.__qualname__, function.__name__ = name, name.rpartition(".")[2]
    function.__doc__ = method.function.__doc__
    return function  # type: ignore[no-any-return]


_SELF = _Parameter("_opsim_self", _Parameter.POSITIONAL_ONLY)


@functools.lru_cache(maxsize=4096)
def _code(method: Method) -> Any:
    names = method.signature.parameters
    bare = [_Parameter(name, parameter.kind) for name, parameter in names.items()]
    input = ", ".join(f"{name!r}: {name}" for name in names)
    define, wait = ("async def", "await ") if method.is_async else ("def", "")
    signature = inspect.Signature([_SELF, *bare])
    source = f"{define} method{signature}: return {wait}_opsim_call({{{input}}})"
    return compile(source, "<double>", "exec")
