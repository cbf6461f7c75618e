"""The faults that act on the client's own process, and so exist only in the explorer."""

import asyncio
import functools
import signal
import threading

import attrs
from aiohttp import web

from opsim.clients.watchdog import Stopped
from opsim.explore.schedule import PROCESS_FAULTS, Step, split_fault
from opsim.explore.workers import Worker, WorkerGroup
from opsim.faults import Fault, Rule
from opsim.faults.faulted_request import FaultedRequest
from opsim.faults.transport import Hangup, until_caller_leaves
from opsim.server.listener import worker_of

_POLL_S = 0.002
_WAKE_AFTER_REPLY_S = 0.01


@attrs.frozen
class Crash(Fault):
    """Kill the calling worker before it gets a reply."""

    fate = "cut off by a crash"
    symptom = "crashed"

    group: WorkerGroup

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        worker = _caller(self.group, call)
        self.group.crash(worker)
        # The connection must not close first, or the client would live to see that.
        if self.group.client.is_command:
            await until_caller_leaves(call.request)
        elif worker.watchdog:
            await _until(worker.watchdog.interrupted)
        return Hangup(call.request)

    def interrupt(self) -> None:
        self.group.crash(self.group.workers[0])
        raise Stopped


@attrs.frozen
class Pause(Fault):
    """Suspend the calling worker at this call, as in a long garbage collection."""

    delivers = True

    group: WorkerGroup

    async def respond(self, call: FaultedRequest) -> web.StreamResponse:
        worker = _caller(self.group, call)
        try:
            await _until(self.group.pause(worker))
            return await call.real_reply()
        finally:
            # Wake it only once the reply is sent, or it would see its timeout before the reply.
            asyncio.get_running_loop().call_later(_WAKE_AFTER_REPLY_S, _wake, worker)


def _wake(worker: Worker) -> None:
    if not worker.pause_ended:
        worker.send(signal.SIGCONT)


def _caller(group: WorkerGroup, call: FaultedRequest) -> Worker:
    return group.workers[worker_of(call.request) - 1]


async def _until(event: threading.Event) -> None:
    while not event.is_set():
        await asyncio.sleep(_POLL_S)


def rule_for(step: Step, group: WorkerGroup) -> Rule:
    name, _ = split_fault(step.fault)
    rule, kind = _parse(step), {"crash": Crash, "pause": Pause}.get(name)
    return Rule(attrs.evolve(rule.when, fault=name), kind(group)) if kind else rule


@functools.lru_cache(maxsize=4096)
def _parse(step: Step) -> Rule:
    name, phase = split_fault(step.fault)
    window = {"skip": step.number - 1, "times": 1} if step.number else {}
    # Rule.parse does not know the process faults. `drop`, which has both phases, holds their place.
    fault = "drop" if name in PROCESS_FAULTS else name
    return Rule.parse({"fault": fault, "phase": phase, "on": step.operation, **window})
