"""Reads a class's methods: what each takes, and what it gives."""

import collections.abc as abc
import contextlib
import functools
import inspect
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

import attrs

from opsim.masking import mask
from opsim.simulation.structuring import OpaqueTypeError, spelling, structure
from opsim.values import untagged
from opsim_contracts.constraints import quote
from opsim_contracts.wire import InvalidInputError, suggestion

_SPECIAL = frozenset(
    f"__{name}__"
    for name in (
        *("call", "len", "bool", "contains", "getitem", "setitem", "delitem"),
        *("iter", "next", "aiter", "anext", "enter", "exit", "aenter", "aexit"),
    )
)
_STREAMS: dict[Any, Literal["sync", "async"]] = {
    abc.Iterator: "sync",
    abc.Generator: "sync",
    abc.AsyncIterator: "async",
    abc.AsyncIterable: "async",
    abc.AsyncGenerator: "async",
}
_Parameter = inspect.Parameter

# The outputs that stand for a double, since a file cannot hold one.
ITSELF = {"$double": "self"}
RETURNED = {"$double": "returned"}


def stands_for_a_double(output: Any) -> bool:
    return type(output) is dict and output in (ITSELF, RETURNED)


@attrs.frozen(kw_only=True, eq=False)
class Method:
    function: Any
    signature: inspect.Signature
    """Without `self`."""
    parameters: dict[str, Any]
    defaults: dict[str, Any]
    returns: Any
    """What a corpus holds for it: for a method that yields, the list of items."""
    is_async: bool
    may_await: bool
    """A plain `def` that gives an awaitable or a value, in a class that is used with `await`."""
    is_property: bool
    stream: Literal["sync", "async"] | None
    enters: bool = False
    exits: bool = False
    """Whether it is `__enter__` or `__exit__`, or the async form of either."""
    checks_input: bool = True

    @functools.cached_property
    def as_called(self) -> "Method":
        """The method without checks on its input: a library often takes more than it declares."""
        return attrs.evolve(self, checks_input=False)

    def fit_input(self, input: Any) -> dict[str, Any]:
        """Some or all of the arguments, typed, with the defaults applied."""
        if not isinstance(input, Mapping):
            raise InvalidInputError(
                [("input", f"must map names to arguments, not {quote(mask(input))}")]
            )
        fitted = {}
        for key, value in input.items():
            if (name := spelling(key, self.parameters)) is None or name in fitted:
                problem = f"is not a parameter ({suggestion(str(key), self.parameters)})"
                raise InvalidInputError([(f"input.{key}", "is given twice" if name else problem)])
            fitted[name] = value = _untagged(value, f"input.{name}")
            if not ((value is None or value is ...) and value is self.defaults.get(name, 0)):
                try:
                    fitted[name] = structure(value, self.parameters[name], f"input.{name}")
                except InvalidInputError as error:
                    # An argument that cannot be built may stay as JSON: it is only compared.
                    if self.checks_input and not isinstance(error, OpaqueTypeError):
                        raise
        fitted = self.defaults | fitted
        return {name: fitted[name] for name in self.parameters if name in fitted}

    def fit_output(self, output: Any, *, from_file: bool) -> Any:
        if stands_for_a_double(output):
            return output
        output = _untagged(output, "output") if from_file else output
        is_plain = isinstance(output, dict | list | str | int | float)
        if from_file and isinstance(self.returns, typing.ForwardRef) and is_plain:
            name = self.returns.__forward_arg__
            problem = (
                f"cannot be checked against {name}: import that where the interface is defined"
            )
            raise InvalidInputError([("output", problem)])
        return structure(output, self.returns, "output")


def _untagged(value: Any, path: str) -> Any:
    try:
        with contextlib.suppress(RecursionError):  # it contains itself, so it is from no file
            return untagged(value)
    except ValueError as error:
        raise InvalidInputError([(path, str(error))]) from None
    return value


@functools.lru_cache(maxsize=256)
def methods_of(interface: type) -> dict[str, Method]:
    """The public methods and properties, inherited ones too, and special ones like `__call__`."""
    methods = {}
    for name in dir(interface):
        if name.startswith("_") and name not in _SPECIAL:
            continue
        member = inspect.getattr_static(interface, name, None)
        if isinstance(member, property | functools.cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            methods[name] = _method(getter, interface, skip=1, is_property=True)
        elif isinstance(member, staticmethod | classmethod):
            methods[name] = _method(getattr(interface, name), interface, skip=0)
        elif inspect.isroutine(member) and callable(function := getattr(interface, name)):
            methods[name] = attrs.evolve(
                _method(function, interface, skip=1),
                enters=name in ("__enter__", "__aenter__"),
                exits=name in ("__exit__", "__aexit__"),
            )
    # redis-py's two clients share their commands, which are all `-> T | Awaitable[T]`. Only the
    # rest of the class tells which of the two is meant.
    if any(inspect.iscoroutinefunction(method.function) for method in methods.values()):
        return methods
    return {name: attrs.evolve(method, may_await=False) for name, method in methods.items()}


def _method(function: Any, interface: type, *, skip: int, is_property: bool = False) -> Method:
    try:
        signature = inspect.signature(function)
    except ValueError:  # written in C
        signature = inspect.signature(lambda *args, **kwargs: None)
    parameters = list(signature.parameters.values())
    if parameters and parameters[0].kind is not _Parameter.VAR_POSITIONAL:
        parameters = parameters[skip:]
    hints: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    for parameter in parameters:
        name, hint = parameter.name, _resolved(parameter.annotation, function, interface)
        if parameter.kind is _Parameter.VAR_POSITIONAL:
            hint, defaults[name] = types.GenericAlias(tuple, (hint, ...)), ()
        elif parameter.kind is _Parameter.VAR_KEYWORD:
            hint, defaults[name] = types.GenericAlias(dict, (str, hint)), {}
        elif parameter.default is not _Parameter.empty:
            defaults[name] = parameter.default
        hints[name] = hint

    returns = _resolved(signature.return_annotation, function, interface)
    is_async = inspect.iscoroutinefunction(function)
    may_await = False
    if not is_async:
        is_union = get_origin(returns) in (typing.Union, types.UnionType)
        options = get_args(returns) if is_union else (returns,)
        if any(awaitables := [_is_awaitable(option) for option in options]):
            is_async = all(awaitables)
            may_await, returns = not is_async, _once_awaited(options)
    stream = _STREAMS.get(get_origin(returns) or returns)
    if inspect.isgeneratorfunction(function):
        stream = "sync"
    elif inspect.isasyncgenfunction(function):
        stream = "async"
    elif inspect.isgeneratorfunction(inner := inspect.unwrap(function)) or (
        inspect.isasyncgenfunction(inner)
    ):
        stream, returns = None, Any  # @contextmanager: the annotation describes the inner function
    if stream:
        returns = types.GenericAlias(list, (*get_args(returns), Any)[:1])
    return Method(
        function=function,
        signature=signature.replace(parameters=parameters),
        parameters=hints,
        defaults=defaults,
        returns=returns,
        is_async=is_async,
        may_await=may_await,
        is_property=is_property,
        stream=stream,
    )


def _is_awaitable(hint: Any) -> bool:
    return (get_origin(hint) or hint) in (abc.Awaitable, abc.Coroutine)


def _once_awaited(options: tuple[Any, ...]) -> Any:
    results = tuple((Any, *get_args(o))[-1] if _is_awaitable(o) else o for o in options)
    return Any if Any in results else typing.Union[results]  # noqa: UP007


def _resolved(annotation: Any, function: Any, interface: type) -> Any:
    """Resolve one annotation, so that a name imported only for type checkers spoils no other."""
    if annotation is _Parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    local = {
        v.__name__: v for o in (interface, function) for v in getattr(o, "__type_params__", ())
    }
    local |= {name: v for name, v in vars(interface).items() if isinstance(v, type)}
    try:
        return typing.get_type_hints(holder, scope, local | {interface.__name__: interface})["it"]
    except (NameError, AttributeError, TypeError):
        return typing.ForwardRef(
            annotation if isinstance(annotation, str) else repr(str(annotation))
        )
