import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Awaitable
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from opsim.faults import RULE_FAULTS, InjectedError, set_mode
from opsim.journal import Journal
from opsim.model import Phase, timeline
from opsim.simulation import Sequential, Simulation
from opsim.testing import sandbox
from tests.support import PAYOUT


class Ledger:
    def __init__(self):
        self.paid = []

    def mark_paid(self, ref: str) -> int:
        if not ref:
            raise KeyError(ref)
        self.paid.append(ref)
        return len(self.paid)

    async def mark_async(self, ref: str) -> int:
        return self.mark_paid(ref)

    def mark_either(self, ref: str) -> int | Awaitable[int]:
        return self.mark_async(ref)

    def mark_untyped(self, ref):
        return self.mark_async(ref)

    async def rows(self) -> AsyncIterator[int]:
        yield 1


METHODS = ["mark_paid", "mark_async", "mark_either", "mark_untyped"]
SOCKET_KINDS = [name for name in RULE_FAULTS if name not in ("error", "latency", "hold")]


@pytest.fixture
def box(opsim_sandbox):
    return opsim_sandbox


@pytest.fixture
def ledger(opsim_simulation):
    return opsim_simulation.double(Ledger, real=Ledger())


async def mark(ledger, method, ref="p-1"):
    result = getattr(ledger, method)(ref)
    return await result if inspect.isawaitable(result) else result


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("phase", "paid"), [("before", []), ("after", ["p-1"])])
async def test_an_error_comes_before_or_after_the_real_call(box, ledger, method, phase, paid):
    rule = box.faults.add("error", on=f"Ledger.{method}", phase=phase, times=1)
    with pytest.raises(InjectedError):
        await mark(ledger, method)
    assert ledger.paid == paid
    assert await mark(ledger, method) == len(paid) + 1
    failed, passed = box.journal
    assert (failed.rule, failed.fault, failed.phase) == (rule.id, "error", phase)
    assert (failed.delivered, failed.output, failed.simulated) == (False, None, not paid)
    assert failed.error.startswith("InjectedError")
    assert timeline([failed]).endswith("(error fault)")
    assert (passed.fault, passed.delivered) == (None, True)


@pytest.mark.parametrize("exception", [TimeoutError, KeyboardInterrupt, OSError(28, "disk full")])
def test_the_rule_chooses_the_exception(box, ledger, exception):
    rule = box.faults.add("error", on="Ledger.*", exception=exception)
    cls = exception if isinstance(exception, type) else type(exception)
    with pytest.raises(cls) as raised:
        ledger.mark_paid("p-1")
    assert exception in (cls, raised.value)
    assert rule.to_json()["exception"] == cls.__name__


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"exception": "TimeoutError"}, "must be a Python exception"),
        ({"exception": UnicodeDecodeError}, "must be an instance"),
        ({"exception": OSError, "on": "*"}, "names only requests"),
        ({"exception": OSError, "on": "rail.submit"}, "names only requests"),
        ({"on": "Ledger.mark_payed"}, "did you mean 'Ledger.mark_paid'"),
    ],
)
def test_an_unfit_error_rule_is_refused(box, ledger, fields, message):
    assert box.rail.url
    with pytest.raises(ValueError, match=message):
        box.faults.add("error", **{"on": "Ledger.mark_paid", **fields})


@pytest.mark.parametrize("method", METHODS[:2])
async def test_an_error_after_replaces_the_real_exception(box, ledger, method):
    box.faults.add("error", on="Ledger.*", phase="after")
    with pytest.raises(InjectedError):
        await mark(ledger, method, "")
    assert len(box.journal.entries()) == 1


@pytest.mark.parametrize(("phase", "next_answer"), [("before", 1), ("after", 2)])
def test_only_an_error_after_uses_up_a_corpus_entry(box, opsim_simulation, phase, next_answer):
    ledger = opsim_simulation.double(Ledger)
    for answer in (1, 2):
        opsim_simulation.corpus(ledger.mark_paid).add({"ref": "p-1"}, answer)
    opsim_simulation.use(ledger.mark_paid, Sequential())
    box.faults.add("error", on="Ledger.mark_paid", phase=phase, times=1)
    with pytest.raises(InjectedError):
        ledger.mark_paid("p-1")
    assert ledger.mark_paid("p-1") == next_answer


@pytest.mark.parametrize("phase", Phase)
def test_an_injected_error_is_never_captured(box, ledger, opsim_simulation, tmp_path, phase):
    opsim_simulation.capture(path := tmp_path / "ledger.json")
    box.faults.add("error", on="Ledger.mark_paid", phase=phase, times=1)
    with pytest.raises(InjectedError):
        ledger.mark_paid("p-1")
    ledger.mark_paid("p-2")
    opsim_simulation.save()
    assert "InjectedError" not in path.read_text()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("phase", Phase)
async def test_latency_delays_the_real_answer(box, ledger, method, phase):
    box.faults.add("latency", on="Ledger.*", phase=phase, latency_ms=30)
    started_s = time.monotonic()
    assert await mark(ledger, method) == 1
    assert time.monotonic() - started_s >= 0.028
    (entry,) = box.journal
    assert (entry.output, entry.delivered, entry.duration_ms >= 28) == (1, True, True)


@pytest.mark.parametrize("method", METHODS[1:3])
@pytest.mark.parametrize(("phase", "paid"), [("before", []), ("after", ["p-1"])])
async def test_a_held_async_call_leaves_its_loop_free(box, ledger, method, phase, paid):
    gate = box.faults.hold(f"Ledger.{method}", phase=phase)
    marking = asyncio.create_task(mark(ledger, method))
    await gate.wait()
    assert (ledger.paid, box.journal.entries()[0].duration_ms) == (paid, None)
    gate.release()
    assert await marking == box.journal.entries()[0].output == 1


async def test_a_held_call_can_be_cancelled(box, ledger):
    gate = box.faults.hold("Ledger.rows")
    reading = asyncio.ensure_future(anext(ledger.rows()))
    await gate.wait()
    reading.cancel()
    await asyncio.wait([reading])
    assert (gate.held, box.journal.entries()[0].delivered) == (0, False)
    assert [row async for row in ledger.rows()] == [1]


def test_a_held_sync_call_blocks_only_its_thread(box, ledger):
    gate = box.faults.hold("Ledger.mark_paid")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ledger.mark_paid, "p-1")
        gate.wait()
        ledger.mark_paid("p-2")
        gate.release()
    assert (first.result(), ledger.paid) == (2, ["p-2", "p-1"])


@pytest.mark.parametrize("fault", SOCKET_KINDS)
def test_a_kind_that_needs_a_socket_is_refused(box, ledger, fault):
    with pytest.raises(ValueError, match=f"{fault} needs a socket"):
        box.faults.add(fault, on="Ledger.*")


def test_a_rule_may_come_before_its_double(box, opsim_simulation):
    box.journal.operations.declare(["Ledger.mark_paid", "Late.mark_paid"])
    box.faults.add("error", on="Ledger.mark_paid", exception=OSError)
    with pytest.raises(OSError, match=r"^$"):
        opsim_simulation.double(Ledger).mark_paid("p-1")
    box.faults.add("drop", on="Late.mark_paid", optional=True)
    with pytest.raises(ValueError, match="drop needs a socket"):
        opsim_simulation.double(Ledger, name="Late")


def test_a_double_may_come_before_its_sandbox_and_outlive_it():
    ledger = Simulation(journal=(journal := Journal())).double(Ledger, real=Ledger())
    with sandbox(journal=journal) as box:
        with pytest.raises(ValueError, match="needs a socket"):
            box.faults.add("drop", on="Ledger.mark_paid")
        box.faults.add("error", on="Ledger.mark_paid")
        with pytest.raises(InjectedError):
            ledger.mark_paid("p-1")
    assert ledger.mark_paid("p-1") == 1


def test_a_star_and_the_modes_leave_python_calls_alone(box, ledger):
    box.faults.add("error", status=502, times=1)
    set_mode(box.faults, "outage")
    assert ledger.mark_paid("p-1") == 1
    statuses = [requests.post(f"{box.rail.url}/submit", json=PAYOUT).status_code for _ in "12"]
    assert statuses == [502, 503]


def test_rules_follow_tenants_into_overlays(box, ledger, opsim_simulation):
    box.faults.add("error", on="Ledger.mark_paid", tenant="acme")
    with opsim_simulation.overlay() as overlay:
        ledger.mark_paid("p-1")
        with opsim_simulation.tenant("acme"), pytest.raises(InjectedError):
            ledger.mark_paid("p-2")
    assert [entry.fault for entry in overlay.journal] == [None, "error"]


class Death(BaseException):
    pass


class Dead:
    def before_python_call(self):
        raise Death


@pytest.mark.parametrize("method", METHODS)
async def test_the_hook_stops_a_call_before_it_is_journalled(box, ledger, method):
    box.faults.callers = Dead()
    with pytest.raises(Death):
        await mark(ledger, method)
    assert box.journal.entries() == ledger.paid == []
