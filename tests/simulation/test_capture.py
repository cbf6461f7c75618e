import dataclasses
import enum
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opsim.corpus import read_corpus_file
from opsim.documents import DocumentError, read_document
from opsim.masking import is_masked
from opsim.simulation import (
    Capture,
    Descriptor,
    KeyLookup,
    RecordedReplay,
    Responder,
    Simulation,
    UsedUpError,
)


class Scheme(enum.Enum):
    BASIC = "basic"


@dataclasses.dataclass
class Session:
    user: str
    access_token: str
    token_expiry: datetime
    auth_scheme: Scheme


@dataclasses.dataclass
class Paid:
    id: int


@dataclasses.dataclass
class Refunded:
    id: int


class RefusedError(Exception):
    def __init__(self, status, why):
        super().__init__(f"{status}: {why}")
        self.status = status


EXPIRY = datetime(2026, 9, 1, tzinfo=UTC)


class Bank:
    def __init__(self, start=1):
        self._numbers = itertools.count(start)

    def number(self, queue: str) -> int:
        return next(self._numbers)

    def login(self, password: str, pin: int = 0) -> Session:
        if password.startswith("wrong"):
            raise RefusedError(401, f"{password} is not it")
        return Session(f"user{next(self._numbers)}", "tok-abcdef", EXPIRY, Scheme.BASIC)

    def get_token(self) -> str:
        return "tok-abcdef"

    def echo(self, value: Any) -> Any:
        return value

    def last(self) -> Paid | Refunded:
        return Refunded(1)

    def history(self) -> Iterator[Paid]:
        yield from map(Paid, (1, 2))

    def read(self) -> str:
        raise FileNotFoundError(2, "No such file", "ledger")


@pytest.fixture(params=["calls.yaml"])
def path(tmp_path, request):
    return tmp_path / "recorded" / request.param


def capture(path, calls, *, scenario=None, start=1, **options):
    with Simulation(scenario=scenario) as sim:
        sim.capture(path, **options)
        return calls(sim.double(Bank, real=Bank(start)))


def replay(path, *, scenario=None, strategy=None):
    sim = Simulation(scenario=scenario)
    sim.load(path)
    if strategy:
        sim.use("Bank.login", strategy)
    return sim.double(Bank)


def outputs(path):
    return [row["output"] for row in read_document(path)["methods"]["Bank.number"]["entries"]]


@pytest.mark.parametrize("path", ["calls.yaml", "calls.json"], indirect=True)
def test_replay_gives_what_the_real_object_gave(path):
    odd = {"at": EXPIRY, "sum": Decimal("1.10"), "raw": b"\xff", "$bytes": {"$date": "x"}}
    pair = (1, [2])

    def calls(bank):
        numbers = [bank.number(queue) for queue in "aba"]
        return numbers, bank.last(), list(bank.history()), bank.echo(odd), bank.echo(pair)

    real, bank = capture(path, calls), replay(path)
    assert calls(bank) == real == ([1, 2, 3], Refunded(1), [Paid(1), Paid(2)], odd, pair)
    with pytest.raises(UsedUpError):
        bank.number("a")


def test_errors_replay_with_their_class_message_and_attributes(path):
    def calls(bank):
        with pytest.raises(RefusedError, match=r"^401: ") as refused:
            bank.login("wrong-password")
        with pytest.raises(FileNotFoundError, match="No such file: 'ledger'") as missing:
            bank.read()
        return refused.value.status, missing.value.errno

    assert capture(path, calls) == calls(replay(path)) == (401, 2)
    assert "wrong-password" not in path.read_text()


@pytest.mark.parametrize("strategy", [None, KeyLookup(), KeyLookup(lambda i: i["password"])])
def test_secrets_are_masked_and_calls_made_equal_replay_in_order(path, strategy):
    def calls(bank):
        sessions = [bank.login("hunter2", 987654321), bank.login("letmein", 987654322)]
        return sessions, bank.get_token(), bank.echo(b'{"secret": "s3cr3t"}')

    capture(path, calls)
    assert not any(s in path.read_text() for s in ("hunter2", "letmein", "98765432", "tok-", "s3c"))
    sessions, token, _ = calls(replay(path, strategy=strategy))
    assert sessions == [Session(user, token, EXPIRY, Scheme.BASIC) for user in ("user1", "user2")]
    assert is_masked(token)


def test_masking_can_be_switched_off(path):
    capture(path, lambda bank: bank.login("hunter2"), mask_secrets=False)
    assert replay(path).login("hunter2").access_token == "tok-abcdef"


def test_a_shared_entry_does_not_hide_a_tenants_masked_one():
    responder = Responder()
    responder.corpus("login").add({"password": "a"}, "shared")
    responder.corpus("login").add({"password": "***"}, "own", tenant="acme")
    assert responder.answer("login", {"password": "a"}, "acme").output == "own"


def test_keys_and_tenants_are_recorded_and_a_key_shows_no_secret(path):
    with Simulation() as sim:
        sim.capture(path)
        sim.describe(Descriptor("Bank.login", lambda input: input["password"]))
        sim.describe(Descriptor("Bank.number", "queue"))
        bank = sim.double(Bank, real=Bank())
        with sim.tenant("acme"):
            bank.login("hunter2"), bank.number("a")
    rows = [method["entries"][0] for method in read_document(path)["methods"].values()]
    assert [row["tenant"] for row in rows] == ["acme", "acme"]
    assert is_masked(rows[0]["key"])
    assert rows[1]["key"] == {"queue": "a"}


def test_each_scenario_replays_its_own_answers_to_the_same_call(path):
    capture(path, lambda bank: bank.number("a"), scenario="two", start=20)
    capture(path, lambda bank: bank.number("a"), scenario="one", start=10)
    assert outputs(path) == [10, 20]
    assert [replay(path, scenario=name).number("a") for name in ("two", "one")] == [20, 10]


def test_simulations_within_one_test_lose_none_of_each_others_calls(path):
    capture(path, lambda bank: [bank.number("a"), bank.number("a")])
    capture(path, lambda bank: bank.number("b"), start=3)
    capture(path, lambda bank: bank.number("a"))
    assert outputs(path) == [1, 2, 3]


def test_capturing_the_same_calls_in_any_order_changes_no_byte(path):
    capture(path, lambda bank: [bank.echo(value) for value in "aba"])
    before = path.read_bytes()
    capture(path, lambda bank: [bank.echo(value) for value in "baa"])
    assert path.read_bytes() == before


def test_a_later_run_replaces_its_scenario_and_saves_even_without_with(path):
    code = """if True:
        import sys
        from opsim.simulation import Simulation
        class Bank:
            def number(self, queue): return queue
        sim = Simulation(scenario=sys.argv[2])
        sim.capture(sys.argv[1])
        sim.double(Bank, real=Bank()).number(sys.argv[3])
    """
    for arguments in [("one", "stale"), ("two", "kept"), ("one", "fresh")]:
        subprocess.run([sys.executable, "-c", code, path, *arguments], check=True)
    assert outputs(path) == ["fresh", "kept"]


KILLED = """if True:
    import os, signal, sys
    from opsim.simulation import Simulation
    class Bank:
        def number(self, queue): return 7
    sim = Simulation(scenario="killed")
    sim.capture(sys.argv[1])
    sim.double(Bank, real=Bank()).number("a")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("path", ["calls.yaml", "calls.json"], indirect=True)
def test_a_killed_program_loses_no_call_and_the_next_capture_sorts_it_in(path):
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -9
    assert replay(path).number("a") == 7
    capture(path, lambda bank: bank.number("b"), scenario="later")
    assert outputs(path) == [7, 1]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("path", ["calls.yaml", "calls.json"], indirect=True)
def test_a_write_that_is_cut_short_anywhere_spoils_no_other_call(path):
    first = Capture(path)
    first.record("Bank.number", {"queue": "a"}, 1)
    before = path.read_bytes()
    first.record("Bank.number", {"queue": "één"}, 2)
    whole = path.read_bytes()
    for size in range(len(before), len(whole) - 1):
        path.write_bytes(whole[:size])
        assert len(read_corpus_file(path)["Bank.number"][1]) == 1
    Capture(path).record("Bank.number", {"queue": "c"}, 3)
    assert [replay(path).number(queue) for queue in "ac"] == [1, 3]


def test_a_call_that_does_not_fit_in_the_file_costs_no_call_that_does(path, monkeypatch):
    monkeypatch.setattr("opsim.corpus.appended.MAX_BYTES", 2000)
    with pytest.raises(DocumentError, match=r"Bank\.echo was left out: the file would pass"):
        capture(path, lambda bank: [bank.number("a"), bank.echo("x" * 2000), bank.number("a")])
    assert outputs(path) == [1, 2]


def test_saving_twice_keeps_the_calls_of_both_halves(path):
    with Simulation(scenario="") as sim:
        sim.capture(path)
        bank = sim.double(Bank, real=Bank())
        bank.number("a"), sim.save(), bank.number("a")
    assert outputs(path) == [1, 2]


def test_parallel_captures_lose_nothing(path):
    def run(number):
        capture(path, lambda bank: bank.number("a"), scenario=f"s{number}", start=number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(8)))
    assert outputs(path) == list(range(8))


def test_calls_that_fall_through_are_added_to_the_file_being_replayed(path):
    capture(path, lambda bank: bank.number("a"))
    with Simulation() as sim:
        sim.load(path)
        sim.capture(path)
        sim.use("Bank.number", RecordedReplay(), fall_through=True)
        bank = sim.double(Bank, real=Bank(50))
        assert [bank.number("a"), bank.number("a")] == [1, 50]
        sim.save()
    assert outputs(path) == [1, 50]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "version: 1\nmethods: {}\n",
        lambda text: text.replace("output: 1", "output: 2"),
        lambda text: text + "# checked against the contract\n",
    ],
)
def test_a_curated_file_is_refused_before_any_real_call(path, edit):
    capture(path, lambda bank: bank.number("a"))
    path.write_text(curated := edit(path.read_text()))
    with pytest.raises(DocumentError, match="by hand"):
        capture(path, lambda bank: pytest.fail("it got this far"))
    assert path.read_text() == curated


def test_an_output_that_would_replay_differently_is_reported_and_the_rest_saved(path):
    with pytest.raises(DocumentError, match=r"Bank\.echo was left out: its Paid would not come"):
        capture(path, lambda bank: [bank.echo(Paid(1)), bank.number("a")])
    assert outputs(path) == [1]


awkward = st.sampled_from(["007", "1e3", "null", "No", "~", "<<", "2026-09-01", "$uuid", "a ", ""])
texts = st.text(max_size=8) | awkward | st.sampled_from(["\x85\u2028\ufeff\x7f", "k" * 1100])
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
    | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


labels = texts | st.sampled_from(["a\n    entries:\n    - b", "tenant: x", "? a", ": b"])


@settings(max_examples=40)
@given(st.lists(st.tuples(labels, labels, labels, values), min_size=2, max_size=4))
def test_captures_that_share_a_file_keep_each_others_entries(calls):
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, scenario, tenant, output) in enumerate(calls):
            capture = Capture(Path(folder, "c.yaml"), scenario=scenario, mask_secrets=False)
            capture.record(name, {"number": number}, output, tenant=tenant)
            capture.save()
        kept = {
            entry.input["number"]: (name, entry.scenario or "", entry.tenant, entry.output)
            for name, (_, entries) in read_corpus_file(capture.path).items()
            for entry in entries
        }
    assert kept == dict(enumerate(calls))


@settings(max_examples=150)
@given(values, st.sampled_from(["calls.yaml", "calls.json"]))
def test_any_json_or_binary_body_round_trips(body, name):
    with tempfile.TemporaryDirectory() as folder:
        capture = Capture(Path(folder, name), mask_secrets=False)
        capture.record("POST /x", {"body": body}, {"status": 200, "body": body})
        capture.save()
        responder = Responder()
        responder.load(capture.path)
    assert repr(responder.answer("POST /x", {"body": body}).output["body"]) == repr(body)
