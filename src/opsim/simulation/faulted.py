"""Runs a call on a Python double with a fault, which strikes before or after its answer."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import attrs

from opsim.faults import Injection
from opsim.simulation.invocation import Invocation
from opsim.wire.python import act_out, act_out_async


@attrs.frozen
class FaultedCall:
    _invocation: Invocation
    _injection: Injection
    _answer: Callable[[], Any]
    """Gives what the method would have given with no fault, which may be awaitable."""

    def run(self) -> Any:
        __tracebackhide__ = True
        self._begin()
        if not self._injection.is_after:
            self._apply_fault()
            return self._answer()
        try:
            output = self._answer()
        except BaseException:
            self._apply_fault()  # as over HTTP, the fault replaces an error too
            raise
        if inspect.iscoroutine(output):
            return self._answer_then_fault(lambda: output)
        self._apply_fault()
        return output

    async def run_async(self) -> Any:
        __tracebackhide__ = True
        self._begin()
        if self._injection.is_after:
            return await self._answer_then_fault(self._answer)
        await self._apply_fault_async()
        return await await_if_needed(self._answer())

    async def stream_async(self) -> AsyncIterator[Any]:
        async for item in await self.run_async():
            yield item

    def _begin(self) -> None:
        self._injection.mark(self._invocation.begin())
        self._invocation.hold_open()

    async def _answer_then_fault(self, answer: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        try:
            output = await await_if_needed(answer())
        except Exception:
            await self._apply_fault_async()
            raise
        except BaseException:  # cancelled, so nobody is left to wait
            self._invocation.release()
            raise
        await self._apply_fault_async()
        return output

    def _apply_fault(self) -> None:
        __tracebackhide__ = True
        with self._journalled():
            act_out(self._injection)

    async def _apply_fault_async(self) -> None:
        __tracebackhide__ = True
        with self._journalled():
            await act_out_async(self._injection)

    @contextlib.contextmanager
    def _journalled(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except BaseException as error:
            self._invocation.interrupted(error)
            raise
        self._invocation.release()


async def await_if_needed(output: Any) -> Any:
    __tracebackhide__ = True
    return await output if inspect.iscoroutine(output) else output
