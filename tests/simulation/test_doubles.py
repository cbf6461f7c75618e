import abc
import asyncio
import contextlib
import dataclasses
import inspect
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import attrs
import pytest

from opsim.journal import Journal, Verifier
from opsim.simulation import (
    CorpusError,
    KeyLookup,
    NoSuchKeyError,
    Sequential,
    Simulation,
    UsedUpError,
)


@dataclasses.dataclass
class Quote:
    amount: int
    notes: list[str] = dataclasses.field(default_factory=list)


class Pricing(Protocol):
    def quote(self, plan: str, seats: int = 1) -> Quote: ...
    async def refund(self, tenant: str, /, name: str, *, key: str = "k") -> int: ...
    def log(self, *parts: str, **labels: int) -> None: ...


class RealPricing:
    region = "eu"

    def __init__(self):
        self.calls = []

    def quote(self, plan, seats=1):
        self.calls.append(plan)
        return Quote(7 * seats)

    async def refund(self, tenant, /, name, *, key="k"):
        raise TimeoutError(name)

    def log(self, *parts, **labels):
        self.calls.append((parts, labels))


@pytest.fixture
def sim():
    return Simulation(seed=7)


def test_a_double_answers_from_its_tenants_corpus_and_is_verified(sim):
    pricing = sim.double(Pricing)
    sim.corpus("Pricing.quote").add({"plan": "gold"}, Quote(40), tenant="acme")
    sim.use("Pricing.quote", KeyLookup("plan"))
    with sim.tenant("acme"):
        assert pricing.quote("gold", 9) == Quote(40)
    sim.verify.method("Pricing.quote").for_tenant("acme").was_called(1)
    with sim.tenant("globex"), pytest.raises(NoSuchKeyError, match="other tenants") as miss:
        pricing.quote("silver")
    assert "gold" not in str(miss.value)


@pytest.mark.parametrize("fill_first", [True, False])
def test_the_input_is_the_arguments_by_name_with_defaults(sim, fill_first):
    pricing = None if fill_first else sim.double(Pricing)
    sim.corpus("Pricing.quote").add({"plan": "gold"}, {"amount": 40})
    pricing = pricing or sim.double(Pricing)
    assert pricing.quote("gold") == pricing.quote(seats=1, plan="gold") == Quote(40)
    assert [entry.input for entry in sim.journal] == [{"plan": "gold", "seats": 1}] * 2


async def test_parameters_may_have_any_name(sim):
    pricing = sim.double(Pricing)
    sim.corpus("Pricing.refund").add({"tenant": "t", "name": "n"}, 5)
    assert inspect.iscoroutinefunction(pricing.refund)
    assert await pricing.refund("t", name="n") == 5
    (entry,) = sim.journal
    assert (entry.tenant, entry.input) == (None, {"tenant": "t", "name": "n", "key": "k"})


def test_a_wrong_call_raises_type_error_at_once(sim):
    pricing = sim.double(Pricing)
    with pytest.raises(TypeError, match=r"Pricing.quote\(\) missing 1 required .* 'plan'"):
        pricing.quote()
    with pytest.raises(TypeError, match="positional"):
        pricing.refund("t", "n", "k")
    with pytest.raises(AttributeError, match="qoute"):
        _ = pricing.qoute
    assert inspect.signature(pricing.quote).parameters["seats"].default == 1


def test_an_abstract_class_is_doubled_without_running_its_code(sim):
    class Store(abc.ABC):
        LIMIT = 3

        def __init__(self):
            raise AssertionError

        @abc.abstractmethod
        def get(self, key): ...

        @property
        def size(self) -> int:
            raise AssertionError

        @staticmethod
        def version(major: int) -> str:
            raise AssertionError

        @classmethod
        def kind(cls) -> str:
            raise AssertionError

        def __enter__(self):
            raise AssertionError

        def __exit__(self, *error):
            raise AssertionError

    store = sim.double(Store)
    sim.corpus("Store.size").add({}, 2)
    sim.corpus("Store.version").add({"major": 1}, "1.0")
    sim.corpus("Store.kind").add({}, "disk")
    assert isinstance(store, Store)
    with store as entered:
        assert (entered.size, store.version(1), store.kind(), store.LIMIT) == (2, "1.0", "disk", 3)


async def test_a_method_that_yields_gives_its_entrys_items(sim):
    class Feed(Protocol):
        def pages(self) -> Iterator[Quote]: ...
        def live(self) -> AsyncIterator[int]: ...

    feed = sim.double(Feed)
    sim.corpus("Feed.pages").add({}, [{"amount": 1}])
    sim.corpus("Feed.live").add({}, [1, 2])
    assert next(feed.pages()) == Quote(1)
    assert [item async for item in feed.live()] == [1, 2]


def test_nobody_shares_a_value_with_the_corpus_or_the_journal(sim):
    pricing, given = sim.double(Pricing), Quote(40, ["a"])
    sim.corpus("Pricing.quote").add({"plan": "gold"}, given)
    given.notes.append("by the test")
    pricing.quote("gold").notes.append("by the caller")
    sim.journal.entries()[0].output.notes.append("by a reader")
    assert pricing.quote("gold") == sim.journal.entries()[0].output == Quote(40, ["a"])


def test_an_error_is_raised_afresh_and_journalled(sim):
    class DeclinedError(Exception):
        def __init__(self, code):
            super().__init__(f"declined with {code}")
            self.code = code

    pricing = sim.double(Pricing)
    sim.corpus("Pricing.quote").add({"plan": "gold"}, error=DeclinedError(51))
    raised = []
    for _ in range(2):
        with pytest.raises(DeclinedError, match=r"^declined with 51$") as caught:
            pricing.quote("gold")
        raised.append(caught.value)
    assert raised[0] is not raised[1]
    assert raised[1].code == 51
    assert [entry.error for entry in sim.journal] == ["DeclinedError: declined with 51"] * 2
    assert sim.misses == []


async def test_methods_without_a_strategy_reach_the_real_object(sim):
    real = RealPricing()
    pricing = sim.double(Pricing, real=real)
    assert pricing.quote("gold", seats=2) == Quote(14)
    pricing.log("a", "b", n=1)
    with pytest.raises(TimeoutError):
        await pricing.refund("t", "n")
    assert real.calls == ["gold", (("a", "b"), {"n": 1})]
    assert pricing.region == "eu"
    sim.verify.method("Pricing.*").none_simulated()


def test_a_miss_reaches_the_real_object_only_when_asked_to(sim):
    real = RealPricing()
    pricing = sim.double(Pricing, real=real)
    sim.corpus("Pricing.quote").add({"plan": "gold"}, Quote(40))
    with pytest.raises(NoSuchKeyError):
        pricing.quote("silver")
    assert real.calls == []
    sim.use("Pricing.quote", KeyLookup(), fall_through=True)
    assert (pricing.quote("gold"), pricing.quote("silver")) == (Quote(40), Quote(7))
    assert [entry.simulated for entry in sim.journal] == [True, True, False]


def test_a_miss_shows_the_nearest_entries_first(sim):
    pricing = sim.double(Pricing)
    for plan, seats in [("basic", 2), ("silver", 1), ("gold", 1), ("team", 3)]:
        sim.corpus("Pricing.quote").add({"plan": plan, "seats": seats}, Quote(1))
    with pytest.raises(NoSuchKeyError) as miss:
        pricing.quote("glod")
    assert str(miss.value).splitlines()[:4] == [
        "Pricing.quote(plan=glod, seats=1): no such key: no entry has this key",
        "Nearest entries:",
        "  plan=gold, seats=1  differs in plan",
        "  plan=silver, seats=1  differs in plan",
    ]


def test_a_miss_hides_secrets(sim):
    sim.corpus("Pricing.log").add({"labels": {"pin": 4321}, "parts": ["password=one"]})
    with pytest.raises(NoSuchKeyError) as miss:
        sim.double(Pricing).log("password=two", pin=1234)
    assert not any(secret in str(miss.value) for secret in ("=one", "=two", "1234", "4321"))


def test_a_swallowed_miss_is_still_reported(sim):
    pricing = sim.double(Pricing)

    def careless():
        with contextlib.suppress(Exception):
            pricing.quote("gold")

    def expecting():
        with pytest.raises(NoSuchKeyError):
            pricing.quote("gold")

    expecting()
    sim.assert_no_misses(unless_raised_in=expecting)
    careless()
    with pytest.raises(AssertionError, match=r"(?s)no answer to 1 .*plan=gold"):
        sim.assert_no_misses(unless_raised_in=expecting)


@pytest.mark.parametrize("double_first", [True, False])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda sim: sim.corpus("Pricing.qoute"), "did you mean 'Pricing.quote'"),
        (lambda sim: sim.corpus("pricing.quote"), "did you mean 'Pricing.quote'"),
        (lambda sim: sim.use("Pricing.quote", KeyLookup("plna")), "did you mean 'plan'"),
        (lambda sim: sim.corpus("Pricing.quote").add({"plna": "x"}, Quote(1)), "input.plna"),
        (lambda sim: sim.corpus("Pricing.quote").add({"plan": "x"}, 40), "output must be"),
    ],
)
def test_what_does_not_fit_the_interface_is_refused(sim, mistake, message, double_first):
    steps = [lambda: sim.double(Pricing), lambda: mistake(sim)]
    first, second = steps if double_first else steps[::-1]
    first()
    with pytest.raises(CorpusError, match=message):
        second()


def test_two_interfaces_cannot_share_a_name(sim):
    other = type("Pricing", (), {"quote": lambda self: None})
    sim.double(Pricing)
    with pytest.raises(CorpusError, match="name="):
        sim.double(other)
    sim.double(other, name="Legacy")
    sim.verify.method("Legacy.quote").was_never_called()


def test_objects_as_arguments_match_by_class_and_content(sim):
    class Money:
        def __init__(self, cents):
            self._cents = cents

    create, delete = (attrs.make_class(name, ["id"]) for name in ("Create", "Delete"))

    class Bus:
        def send(self, command): ...

    bus, commands = sim.double(Bus), lambda: [Money(1), Money(2), create(1), delete(1), 1, True]
    for number, command in enumerate(commands()):
        sim.corpus("Bus.send").add({"command": command}, number)
    assert [bus.send(command) for command in commands()] == list(range(6))


def test_threads_take_each_entry_exactly_once(sim):
    pricing = sim.double(Pricing)
    sim.use("Pricing.quote", Sequential())
    for amount in range(2000):
        sim.corpus("Pricing.quote").add({}, Quote(amount))
    with ThreadPoolExecutor(8) as pool:
        amounts = [quote.amount for quote in pool.map(pricing.quote, ["gold"] * 2000)]
    assert sorted(amounts) == list(range(2000))
    sim.verify.method("Pricing.quote").was_called(2000)
    with pytest.raises(UsedUpError, match="used up"):
        pricing.quote("gold")


async def test_each_task_keeps_its_own_tenant(sim):
    pricing = sim.double(Pricing)

    async def ask(tenant):
        sim.corpus("Pricing.refund").add({"tenant": "t", "name": "n"}, tenant, tenant=tenant)
        with sim.tenant(tenant):
            await asyncio.sleep(0)
            return await pricing.refund("t", "n")

    assert await asyncio.gather(*map(ask, range(20))) == list(range(20))


def test_a_shared_journal_orders_calls_across_doubles():
    journal = Journal()
    journal.operations.declare(["rail.submit"])
    sim = Simulation(journal=journal)
    sim.double(Pricing, real=RealPricing()).quote("gold")
    journal.finish(journal.begin("rail.submit", None, dict), None)
    Verifier(journal).in_order("Pricing.quote", "rail.submit")
    with pytest.raises(AssertionError):
        sim.verify.in_order("rail.submit", "Pricing.quote")


def test_importing_loads_no_heavy_library():
    heavy = "{'aiohttp', 'asyncpg', 'numpy', 'cloudevents', 'ruamel', 'pydantic'}"
    code = f"import sys, opsim.simulation; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
