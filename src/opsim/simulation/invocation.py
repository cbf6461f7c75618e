"""One call on a double: its answer is given or fetched, journalled and captured."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Any

import attrs

from opsim.corpus import CorpusEntry, rebuild_error
from opsim.journal import Record, Source
from opsim.masking import Masking
from opsim.simulation.interface import ITSELF, RETURNED, Method, stands_for_a_double
from opsim.simulation.stage import Layer, describe_error
from opsim.values import snapshot


class _Omitted:
    def __repr__(self) -> str:
        """The name by which a double's compiled method knows it."""
        return "_opsim_omitted"


OMITTED: Any = _Omitted()
"""In place of an argument that the caller left to its default."""


@attrs.define(eq=False)
class Instance:
    """The state of one double: its real object, if any, and how it is being used."""

    real: Any
    is_result: bool
    """Whether a method of another double returned it."""
    double: Any = None
    entered_real: bool | None = None
    """Whether `__enter__` went to the real object, in which case `__exit__` must too."""


@attrs.define(eq=False, on_setattr=attrs.setters.NO_OP)
class Invocation:
    """It is journalled only once it runs, so a call that is never awaited does not count."""

    _name: str
    _method: Method
    _double_result: Callable[[Any], Any] | None
    layer: Layer
    instance: Instance
    _input: Any
    masking: Masking
    tenant: str | None = None
    _call: Record | None = None
    _simulated: bool = True
    _awaited: bool = False
    _held_outputs: list[Source | None] | None = None
    """A list only after `hold_open`. It holds the output that `release` will journal."""

    def give(self, entry: CorpusEntry) -> Any:
        """Answer with an entry: return a copy of its output, or raise its error."""
        __tracebackhide__ = True
        if self._method.enters:
            self.instance.entered_real = False
        if entry.error is not None:
            error = rebuild_error(entry.error, getattr(self._method.function, "__module__", None))
            self.raised(error)
            raise error
        if type(entry.output) is dict and stands_for_a_double(entry.output):
            return self._finish(self._double_for(entry.output, None))
        output = snapshot(self._finish(entry.output))
        if self._method.stream:
            return _each(output) if self._method.stream == "sync" else _each_async(output)
        return output

    async def give_when_awaited(self, entry: CorpusEntry) -> Any:
        __tracebackhide__ = True
        return self.give(entry)

    def forward(self, passed: tuple[Any, ...]) -> Any:
        """Answer by calling the real object."""
        __tracebackhide__ = True
        output = self._call_real(passed)
        is_declared = self._method.is_async or self._method.may_await
        # An object that can be awaited as well as used, such as a task, is a result in itself.
        is_pending = inspect.iscoroutine(output) or (is_declared and inspect.isawaitable(output))
        if is_pending and (self._method.is_async or output is not self.instance.real):
            self._awaited = not is_declared
            return self._await_real(output)
        return self._returned(output)

    def raised(self, error: BaseException) -> None:
        self.begin().error = describe_error(error)
        self._end(None)
        if not self._simulated and isinstance(error, Exception):
            self._capture(error=error)

    def hold_open(self) -> None:
        """Keep the call in flight in the journal, until `release` or `interrupted`."""
        self._held_outputs = []

    def release(self) -> None:
        outputs, self._held_outputs = self._held_outputs, None
        if outputs:
            self._end(outputs[-1])

    def interrupted(self, error: BaseException) -> None:
        """Journal a fault's exception. It is not captured: the real object did not raise it."""
        call = self.begin()
        call.error = describe_error(error)
        self.layer.journal.finish(call, None, delivered=False)

    def begin(self) -> Record:
        if self._call is None:
            self._call = self.layer.journal.begin(
                self._name, self.tenant, partial(snapshot, self._input), simulated=self._simulated
            )
            self._call.masking = self.masking
        return self._call

    def _finish(self, kept: Any) -> Any:
        self._end(partial(snapshot, kept))
        return kept

    def _end(self, output: Source | None) -> None:
        if self._held_outputs is None:
            self.layer.journal.finish(self.begin(), output)
        else:
            self._held_outputs.append(output)

    def _call_real(self, passed: tuple[Any, ...]) -> Any:
        __tracebackhide__ = True
        self._simulated = False
        if self._call:
            self._call.simulated = False
        if self._method.enters:
            self.instance.entered_real = True
        if not self._method.may_await:
            self.begin()
        pairs = zip(self._method.parameters, passed, strict=True)
        given = {name: value for name, value in pairs if value is not OMITTED}
        bound = inspect.BoundArguments(self._method.signature, given)
        try:
            member = getattr(self.instance.real, self._name.rpartition(".")[2])
            return member if self._method.is_property else member(*bound.args, **bound.kwargs)
        except BaseException as error:
            self.raised(error)
            raise

    async def _await_real(self, pending: Awaitable[Any]) -> Any:
        __tracebackhide__ = True
        self.begin()
        try:
            output = await pending
        except BaseException as error:
            self.raised(error)
            raise
        return self._returned(output)

    def _returned(self, output: Any) -> Any:
        # Handing out the real object would let later calls slip past the journal.
        if output is self.instance.real or (self._double_result and output is not None):
            kept = ITSELF if output is self.instance.real else RETURNED
            output = self._finish(self._double_for(kept, output))
        elif self._method.stream:
            watch = self._watch if self._method.stream == "sync" else self._watch_async
            return watch(output)
        else:
            kept = self._finish(snapshot(output))
        # Entering a returned object, such as a lock, is captured. Entering a client is not.
        is_opening = self._method.enters and not self.instance.is_result
        if not is_opening and not self._method.exits:
            self._capture(kept)
        return output

    def _double_for(self, output: Any, real: Any) -> Any:
        if output == RETURNED and self._double_result:
            return self._double_result(real)
        return self.instance.double

    @contextlib.contextmanager
    def _streaming(self) -> Iterator[list[Any]]:
        items: list[Any] = []
        try:
            yield items
        except GeneratorExit:
            pass  # the caller stopped early, and will stop there on replay too
        except BaseException as error:
            self.raised(error)
            raise
        self._capture(self._finish(items))

    def _watch(self, stream: Any) -> Iterator[Any]:
        with self._streaming() as items:
            for item in stream:
                items.append(snapshot(item))
                yield item

    async def _watch_async(self, stream: Any) -> AsyncIterator[Any]:
        with self._streaming() as items:
            async for item in stream:
                items.append(snapshot(item))
                yield item

    def _capture(self, output: Any = None, error: Exception | None = None) -> None:
        if self.layer.capture:
            self.layer.capture.record(
                self._name,
                snapshot(self._input),
                output,
                error=error,
                awaited=self._awaited,
                tenant=self.tenant,
                key=self.layer.responder.key(self._name),
                method=self._method.as_called,
            )


def _each(items: Iterable[Any]) -> Iterator[Any]:
    yield from items


async def _each_async(items: Iterable[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item
