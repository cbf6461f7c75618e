"""How each fault is acted out in a Python double, on its caller's thread."""

import asyncio
import time

from opsim.faults import InjectedError, Injection
from opsim.model import Crash, Error


class Stopped(SystemExit):
    """Raised inside a workflow to end it. Retry loops and asyncio both let a SystemExit through."""


def act_out(injection: Injection) -> None:
    __tracebackhide__ = True
    if injection.delay_s:
        time.sleep(injection.delay_s)
    if gate := injection.active.gate:
        gate.block()
    _fail(injection)


async def act_out_async(injection: Injection) -> None:
    __tracebackhide__ = True
    if injection.delay_s:
        await asyncio.sleep(injection.delay_s)
    if gate := injection.active.gate:
        await gate.block_async()
    _fail(injection)


def _fail(injection: Injection) -> None:
    __tracebackhide__ = True
    match injection.fault:
        case Error(exception=BaseException() as error):
            raise error.with_traceback(None)
        case Error(exception=kind):
            raise kind or InjectedError("the call failed, as a fault rule asked")
        case Crash() if injection.callers:
            injection.callers.crash(1)
            raise Stopped
