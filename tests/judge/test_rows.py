"""Runs that change rows, as scripts of values."""

from datetime import UTC, datetime

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opsim.judge import Allowed, Baseline, judge
from opsim.model import DAY_S, Effect, RowChange, Table
from opsim.wire.stores import STORE
from tests.judge.scripts import NOW_S, history, read, said

INVOICES = Table("postgres:invoices", ("id",), frozenset(["id"]))
LINES = Table("postgres:lines", ("id",), frozenset(["id"]), {"of": (INVOICES.name, "id")})
WALLETS, NO_KEY = Table("postgres:wallets", ("owner",)), Table("postgres:notes")


def commit(*changes):
    effects = tuple(Effect.of_row(RowChange(*change)) for change in changes)
    call = read("postgres:commit")
    return attrs.evolve(
        call, wire=STORE, input={"text": ""}, output={"error": None}, effects=effects
    )


def invoice(id_=1, **more):
    return INVOICES, None, {"id": id_, "ref": "o-1", "cents": 5, "due": "2030-01-01", **more}


def line(id_, of):
    return LINES, None, {"id": id_, "of": of, "cents": 5}


def wallet(old, new, column="cents"):
    return WALLETS, {"owner": "a", column: old}, {"owner": "a", column: new}


def results(run, *clean, done=True):
    cleans = [history(commit(*each)) for each in (clean * 2)[:2]]
    return said(history(*(commit(*each) for each in run), done=done), *cleans)


@pytest.mark.parametrize(
    ("run", "right"),
    [
        ([invoice(7), line(9, of=7)], []),
        ([invoice(), line(1, of=1), invoice(2)], ["duplicate-effect"]),
        ([invoice(), line(1, of=1), line(2, of=1)], ["duplicate-effect"]),
        ([invoice()], ["lost-effect"]),
        ([invoice(), invoice(2, due="2030-02-01"), line(1, of=1)], ["wrong-state?"]),
        ([invoice(), line(1, of=40)], ["wrong-state"]),
        ([invoice(), line(1, of=1), (NO_KEY, None, {"text": "It failed"})], ["wrong-state?"]),
        ([invoice(), line(1, of=1), (NO_KEY, {"text": "old"}, None)], ["wrong-state"]),
        ([invoice(), invoice(2), (INVOICES, invoice()[2], None), line(1, of=2)], []),
    ],
)
def test_rows_that_are_made(run, right):
    assert results([[each] for each in run], [invoice(), line(1, of=1)]) == right


@pytest.mark.parametrize(
    ("steps", "done", "right"),
    [
        ([(0, 5), (5, 15)], True, []),
        ([(0, 10), (10, 20), (20, 25)], True, ["duplicate-effect"]),
        ([(0, 10), (10, 20)], False, ["duplicate-effect"]),
        ([(0, 5), (5, 10)], True, ["wrong-state"]),
        ([(0, 10)], False, []),
        ([(0, 10), (10, 0)], True, ["lost-effect"]),
    ],
)
def test_numbers_that_are_moved(steps, done, right):
    clean = [wallet(0, 10), wallet(10, 15)]
    assert results([[wallet(*step)] for step in steps], clean, done=done) == right


def test_what_differs_between_clean_runs_is_no_part_of_a_row():
    def made(id_, token):
        return [invoice(id_, data={"token": token, "plan": "gold"})]

    clean = made(1, "a1b2c3d4e5"), made(1, "f6a7b8c9d0")
    assert results([made(1, "0a1b2c3d4f")], *clean) == []
    assert results([made(1, "0a1b2c3d4f"), made(2, "9a8b7c6d5e")], *clean) == ["duplicate-effect"]


def test_frameworks_own_table_is_not_judged():
    session = Table("postgres:django_session"), None, {"key": "a"}
    assert results([[invoice(), session, session]], [invoice(), session]) == []


@pytest.mark.parametrize(
    ("allow", "is_settled"), [("wallets", True), ("wallets.tries", True), ("wallets.cents", False)]
)
def test_counter_is_a_doubt_until_it_is_allowed(allow, is_settled):
    clean = history(commit(wallet(0, 1, "tries")))
    run = history(commit(wallet(0, 1, "tries")), commit(wallet(1, 2, "tries")))
    assert said(run, clean, clean) == ["duplicate-effect?"]
    allowed = Allowed.parse([f"duplicate-effect:postgres:{allow}"])
    assert (not judge(run, Baseline([clean, clean]), allowed).results) == is_settled


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.sampled_from(["attempts", "audit_log", "orders", "x"]),
    st.sampled_from(["tries", "n", "cents"]),
)
def test_no_name_turns_a_duplicate_into_a_pass(table, column):
    row = Table(f"postgres:{table}"), None, {column: 1}
    assert results([[row], [row]], [row]) in (["duplicate-effect"], ["duplicate-effect?"])


def at(seconds):
    return datetime.fromtimestamp(NOW_S + seconds, UTC).isoformat()


@pytest.mark.parametrize(
    ("until", "right"),
    [
        (at(DAY_S), []),
        (at(DAY_S + 500), []),
        (at(2 * DAY_S), ["wrong-state"]),
        (None, ["lost-effect"]),
    ],
)
def test_time_counts_by_its_distance_from_the_runs_clock(until, right):
    clean = history(commit(wallet(None, at(DAY_S), "until")))
    run = history(commit(wallet(None, until, "until")), duration_s=900)
    assert said(run, clean, clean) == right


@pytest.mark.parametrize("start", [0, 10**30])
def test_second_move_shows_though_the_amount_varies(start):
    clean = [[wallet(start, start + by)] for by in (7, 9)]
    assert results([[wallet(start, start + 4)]], *clean) == []
    twice = [[wallet(start, start + 4)], [wallet(start + 4, start + 9)]]
    assert results(twice, *clean) == ["duplicate-effect"]


def test_work_that_is_done_to_a_second_row_is_wrong():
    def used(code):
        return WALLETS, {"owner": code, "used": None}, {"owner": code, "used": at(0)}

    assert results([[used("a")], [used("b")]], [used("a")]) == ["wrong-state"]


def test_number_of_a_row_or_a_worker_may_shift_inside_a_text():
    def made(id_, worker=1):
        return [invoice(id_), (NO_KEY, None, {"key": f"order-{id_}", "by": f"w{worker}"})]

    clean = history(commit(*made(1)))
    assert said(history(attrs.evolve(commit(*made(3, 2)), worker=2)), clean, clean) == []


def test_entry_with_a_running_balance_is_repeated():
    first, second = (commit(invoice(n, balance=5 * n)) for n in (1, 2))
    lost = attrs.evolve(first, fault="drop", delivered=False)
    assert said(history(lost, second), history(first), history(first)) == ["duplicate-effect"]
