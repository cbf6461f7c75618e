"""Decides who answers one method's calls: the corpus, the real object, or a default."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import attrs

from opsim.corpus import CorpusEntry, CorpusError, MissError, NoSuchKeyError
from opsim.simulation.faulted import FaultedCall, await_if_needed
from opsim.simulation.interface import ITSELF, RETURNED, Method, stands_for_a_double
from opsim.simulation.invocation import Instance, Invocation
from opsim.simulation.stage import Stage
from opsim.values import snapshot

_RETURNS_NONE = CorpusEntry()
_RETURNS_ITSELF = CorpusEntry(output=ITSELF)
_RETURNS_A_DOUBLE = CorpusEntry(output=RETURNED)


@attrs.define(eq=False)
class Channel:
    """One method of a double.

    `arguments` has every parameter by name, with defaults applied. `passed` has them in order, with
    `OMITTED` for those that the caller left out.
    """

    name: str
    method: Method
    _stage: Stage
    double_result: Callable[[Any], Any] | None = None
    """Makes a double of what the method returns, around the real result or None."""

    def call(self, instance: Instance, arguments: dict[str, Any], passed: tuple[Any, ...]) -> Any:
        __tracebackhide__ = True
        layers = self._stage.layers
        faults = layers[0].journal.faults
        if faults is not None and faults.callers:
            faults.callers.before_python_call()
        invocation = Invocation(
            self.name,
            self.method,
            self.double_result,
            layers[-1],
            instance,
            snapshot(arguments),
            self._stage.masking,
        )
        try:
            invocation.tenant = self._stage.tenant_of(arguments)
        except Exception as error:
            self._record_miss(invocation, error)
            raise
        injection = None if faults is None else faults.pick_for_method(self.name, invocation.tenant)
        if injection is None:
            return self._answer(invocation, arguments, passed)
        answer = partial(self._answer, invocation, arguments, passed)
        faulted = FaultedCall(invocation, injection, answer)
        if self.method.is_async:
            return faulted.run_async()
        if self.method.stream == "async":
            return faulted.stream_async()
        return faulted.run_async() if self._is_awaited(invocation) else faulted.run()

    async def call_async(
        self, instance: Instance, arguments: dict[str, Any], passed: tuple[Any, ...]
    ) -> Any:
        __tracebackhide__ = True
        return await await_if_needed(self.call(instance, arguments, passed))

    def _answer(
        self, invocation: Invocation, arguments: dict[str, Any], passed: tuple[Any, ...]
    ) -> Any:
        __tracebackhide__ = True
        if (entry := self._decide(invocation, arguments)) is None:
            return invocation.forward(passed)
        if entry.awaited or (self.method.may_await and not _is_chained(entry, invocation.instance)):
            return invocation.give_when_awaited(entry)
        return invocation.give(entry)

    def _is_awaited(self, invocation: Invocation) -> bool:
        """Whether this plain `def` gives something to await, so that a fault must wait there."""
        instance = invocation.instance
        if self.method.may_await:  # but a pipeline queues its commands with no `await`
            return not (instance.is_result and hasattr(type(instance.double), "__await__"))
        real = getattr(type(instance.real), self.name.rpartition(".")[2], None)
        entries = invocation.layer.responder.entries(self.name)
        return inspect.iscoroutinefunction(real) or any(entry.awaited for entry in entries)

    def _record_miss(self, invocation: Invocation, error: Exception) -> None:
        """Keep a miss, or an error in a user's function, since the caller may swallow it."""
        if isinstance(error, MissError):
            error.masking = invocation.masking
        self._stage.misses.append(error)
        invocation.raised(error)

    def _decide(self, invocation: Invocation, arguments: dict[str, Any]) -> CorpusEntry | None:
        """The entry to answer with, or None if the real object is to answer."""
        __tracebackhide__ = True
        responder, instance, method = invocation.layer.responder, invocation.instance, self.method
        choice, tenant = responder.choice(self.name), invocation.tenant
        may_forward = instance.real is not None and (choice is None or choice.fall_through)
        if method.enters or method.exits:
            if method.exits and instance.entered_real is not None:
                may_forward = instance.entered_real
            # Ask a strategy only if there are entries: a true result of `__exit__` swallows errors.
            choice = choice if responder.has_entries(self.name) else None
        try:
            miss = None
            if choice is not None:
                try:
                    entry = responder.answer(
                        self.name, arguments, tenant, choice.strategy, has_real=may_forward
                    )
                    return self._checked(entry) if type(entry.output) is dict else entry
                except MissError as error:
                    miss, may_forward = error, may_forward and choice.fall_through
            default = None if may_forward else self._default(invocation, arguments, miss)
            responder.check_spelling(self.name)
            return default
        except Exception as error:
            self._record_miss(invocation, error)
            raise

    def _default(
        self, invocation: Invocation, arguments: dict[str, Any], miss: MissError | None
    ) -> CorpusEntry:
        """The answer of a method that needs no entry, such as one that returns None, or a miss."""
        __tracebackhide__ = True
        if miss is not None:
            # A strategy or an entry with an output says which calls to expect. An error does not.
            entries = invocation.layer.responder.entries(self.name)
            only_errors = entries and all(entry.error is not None for entry in entries)
            if not (only_errors and isinstance(miss, NoSuchKeyError)):
                raise miss
        if self.double_result:
            return _RETURNS_A_DOUBLE
        if self.method.enters:
            return _RETURNS_ITSELF
        if self.method.returns is type(None) or self.method.exits:
            return _RETURNS_NONE
        problem = f"no such key: it has no corpus; add to sim.corpus({self.name!r}), or pass real="
        raise miss or NoSuchKeyError(self.name, problem, arguments, invocation.tenant)

    def _checked(self, entry: CorpusEntry) -> CorpusEntry:
        if entry.output == RETURNED and not self.double_result:
            attribute = self.name.rpartition(".")[2]
            raise CorpusError(
                f"{self.name} was captured returning a double; "
                f"pass returns={{{attribute!r}: its class}} to sim.double here too"
            )
        return entry


def _is_chained(entry: CorpusEntry, instance: Instance) -> bool:
    """An async pipeline queues a command at once and returns itself, for `await` or not."""
    return stands_for_a_double(entry.output) and hasattr(type(instance.double), "__await__")
