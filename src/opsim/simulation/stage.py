"""What the doubles and event sources of one simulation share."""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import attrs

from opsim.corpus import Capture
from opsim.journal import Journal
from opsim.masking import USUAL, Masking
from opsim.simulation.responder import Responder

TenantSource = Callable[[], object] | Callable[[dict[str, Any]], object]


@attrs.define(eq=False)
class Layer:
    """The base of a simulation, or one overlay."""

    responder: Responder
    journal: Journal
    capture: Capture | None = None


@attrs.define(eq=False)
class Stage:
    """A simulation's shared state. `layers` has the base first, and the innermost overlay last."""

    layers: list[Layer]
    tenant: ContextVar[str | None] = attrs.Factory(lambda: ContextVar("tenant", default=None))
    tenant_source: Callable[[dict[str, Any]], object] | None = None
    masking: Masking = USUAL
    misses: list[Exception] = attrs.Factory(list)
    event_numbers: Iterator[int] = attrs.Factory(itertools.count)

    def tenant_of(self, input: dict[str, Any]) -> str | None:
        if (tenant := self.tenant.get()) is not None or self.tenant_source is None:
            return tenant
        found = self.tenant_source(input)
        return None if found is None else str(found)


def as_function_of_input(source: Callable[..., object]) -> Callable[[dict[str, Any]], object]:
    """Wrap a tenant source that takes no argument, so that every source takes the call's input."""
    if not callable(source) or inspect.iscoroutinefunction(source):
        raise TypeError(
            f"the tenant must come from a plain function, not {source!r}; "
            "for a fixed tenant, write `with sim.tenant(...)`"
        )
    if not isinstance(getattr(source, "__self__", None), ContextVar):  # its `get` has a default
        try:
            inspect.signature(source).bind()
        except (TypeError, ValueError):  # ValueError: it is written in C, as `itemgetter` is
            return source
    return lambda _: source()


def describe_error(error: BaseException) -> str:
    with contextlib.suppress(Exception):  # a class's __str__ may need more than was recorded
        return f"{type(error).__name__}: {error}"
    return type(error).__name__
