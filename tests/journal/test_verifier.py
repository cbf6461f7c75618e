import asyncio
import secrets
import threading

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from opsim.journal import Journal, UnknownOperationError, Verifier, selection
from opsim.model import Kind, Operation
from tests.support import ACME, PAYOUT, eventually, send


def journal_of(*operations, **bounds):
    journal = Journal(**bounds)
    journal.operations.declare(["a", "b", "c"])
    for operation in operations:
        record(journal, operation)
    return journal


def record(journal, operation, tenant=None, simulated=True, **arguments):
    call = journal.begin(operation, tenant, lambda: dict(arguments), simulated=simulated)
    journal.finish(call, None)


def failure(check, *arguments):
    with pytest.raises(AssertionError) as caught:
        check(*arguments)
    return str(caught.value)


def pay(box, **changes):
    return requests.post(f"{box.rail.url}/submit", json=PAYOUT | changes)


def test_too_many_lists_them_all(opsim_sandbox):
    opsim_sandbox.faults.add("drop", phase="after", times=1)
    with pytest.raises(requests.ConnectionError):
        pay(opsim_sandbox)
    pay(opsim_sandbox)
    assert failure(opsim_sandbox.verify.method("rail.submit").was_called, 1) == (
        "Expected 1 call to rail.submit, found 2:\n"
        "  #1  clientRef=p-1 amountMinor=4200 currency=EUR  paid, reply dropped\n"
        "  #2  clientRef=p-1 amountMinor=4200 currency=EUR  paid, 200"
    )


def test_too_few_shows_the_nearest_misses_with_the_field_that_differs():
    journal = journal_of("b")
    record(journal, "a", "globex", plan="gold", seats=3)
    record(journal, "a", "acme", plan="basic", seats=3)
    record(journal, "a", "acme", plan="golf", seats=3, password="hunter2")
    record(journal, "a", "acme", plan="gold", seats=2)
    plan, seats = "gold", 3
    calls = Verifier(journal).method("a")
    gold = calls.matching(lambda e: e.input["plan"] == plan and e.input.get("seats") == seats)
    assert failure(gold.for_tenant("acme").was_called) == (
        "Expected at least 1 call to a for tenant acme matching the predicate, found 0:\n"
        "Nearest misses:\n"
        "  #5  a  [acme]  plan=gold seats=2  returned null\n"
        "      the predicate rejects plan=gold seats=2\n"
        "  #4  a  [acme]  plan=golf seats=3 password=***  returned null\n"
        "      the predicate rejects plan=golf\n"
        "  #3  a  [acme]  plan=basic seats=3  returned null\n"
        "      the predicate rejects plan=basic\n"
        "  #2  a  [globex]  plan=gold seats=3  returned null\n"
        "      tenant is globex, not acme"
    )


def test_a_secret_that_the_predicate_read_stays_masked():
    journal = journal_of()
    record(journal, "a", "acme", login={"user": "ada", "password": "hunter2"})
    calls = Verifier(journal).method("a").matching(lambda e: e.input["login"]["password"] == "x")
    text = failure(calls.was_called)
    assert "the predicate rejects password=***" in text
    assert "hunter2" not in text


def test_failure_text_is_bounded_and_cannot_drive_a_terminal():
    journal = journal_of()
    for _ in range(500):
        record(journal, "a", text="\x1b[2J\n\x9b" * 1000)
    text = failure(Verifier(journal).method("a").was_never_called)
    assert "... 480 more ..." in text
    assert len(text) < 3000
    assert text.replace("\n", "").isprintable()


def test_misspelt_operation_is_an_error_with_a_suggestion(opsim_sandbox):
    with pytest.raises(UnknownOperationError, match=r"did you mean 'rail\.submit'"):
        opsim_sandbox.verify.method("rail.sumbit").was_never_called()


def test_selection_without_a_check_cannot_be_asserted():
    with pytest.raises(TypeError, match="end it with a check"):
        assert Verifier(journal_of()).method("a")


@given(
    st.lists(st.sampled_from("ab"), max_size=8),
    st.integers(1, 8),
    st.sampled_from(["was_called", "at_least", "at_most"]),
    st.integers(0, 5),
)
def test_verdict_is_the_true_one_or_a_refusal_that_eviction_explains(calls, size, check, times):
    count = calls.count("a")
    true = {"was_called": count == times, "at_least": count >= times, "at_most": count <= times}
    try:
        getattr(Verifier(journal_of(*calls, max_entries=size)).method("a"), check)(times)
        verdict = True
    except AssertionError as error:
        verdict = None if "evicted" in str(error) else False
    assert verdict == true[check] or (verdict is None and "a" in calls[:-size])


def test_checks_that_eviction_could_change_refuse_to_answer():
    verify = Verifier(journal_of("a", "b", "a", max_entries=2))
    verify.method("a").was_called()
    verify.method("b").was_called(1)
    assert "evicted 1 call that could change the answer" in failure(verify.no_unverified_calls)
    assert "Cannot tell" in failure(verify.method("a").all_simulated)
    assert "Cannot tell" in failure(verify.in_order, "a", "b")


def test_simulated_checks_need_a_call_as_evidence():
    journal = journal_of("a")
    record(journal, "b", simulated=False)
    verify = Verifier(journal)
    verify.method("a").all_simulated()
    verify.method("b").none_simulated()
    assert "found 1 otherwise" in failure(verify.method("b").all_simulated)
    assert "there was no such call" in failure(verify.method("c").all_simulated)
    assert "there was no such call" in failure(verify.method("c").none_simulated)


def test_in_order_needs_a_call_of_its_own_for_each_step():
    verify = Verifier(journal_of("a", "b", "a"))
    verify.in_order("a", "a")
    verify.in_order("b", verify.method("a"))
    assert failure(verify.in_order, "b", "b").startswith(
        "Expected b, then b, but found no call to b after #2:\n  #1  a"
    )


def test_only_calls_that_a_passing_check_counted_are_verified():
    journal = journal_of("a", "a", "b")
    verify = Verifier(journal)
    failure(verify.method("a").was_called, 1)
    verify.method("a").matching(lambda entry: entry.seq == 1).was_called()
    verify.in_order("b")
    assert failure(verify.no_unverified_calls) == (
        "Expected no unverified calls, found 1:\n  #2  a  returned null"
    )
    verify.method("a").at_most(2)
    verify.no_unverified_calls()


def test_within_waits_for_a_background_call_and_watches_for_one_that_must_not_come():
    journal = journal_of()
    verify = Verifier(journal)
    threading.Timer(0.05, record, [journal, "a"]).start()
    verify.method("a").within(10).was_called(1)
    threading.Timer(0.05, record, [journal, "b"]).start()
    assert "found 1" in failure(verify.method("b").within(10).was_never_called)
    assert "found 0" in failure(verify.method("c").within(0.02).was_called)


def test_took_effect_counts_effects_not_calls(opsim_sandbox):
    opsim_sandbox.faults.add("error", times=1)
    pay(opsim_sandbox), pay(opsim_sandbox)
    calls = opsim_sandbox.verify.method("rail.submit")
    calls.took_effect(1)
    assert "503 (error fault)\n      it had no effect" in failure(calls.took_effect, 2)


def test_effect_still_to_come_cannot_pass_as_none(opsim_sandbox, monkeypatch):
    box = opsim_sandbox
    calls = box.verify.method("rail.submit")
    box.faults.add("latency", latency_ms=300, times=1)
    send(box.rail.url, "/submit", PAYOUT).close()
    eventually(box.journal.entries)
    assert "found 1" in failure(calls.matching(lambda entry: entry.effect).was_never_called)

    monkeypatch.setattr(selection, "SETTLE_TIMEOUT_S", 0.05)
    box.faults.add("late")
    send(box.rail.url, "/submit", PAYOUT).close()
    calls.matching(lambda entry: entry.input["body"] == PAYOUT).within(10).was_called(2)
    assert "still in flight" in failure(calls.took_effect, 1)


def test_checks_see_real_values_but_entries_print_masked_and_cannot_be_rewritten(opsim_sandbox):
    headers = ACME | {"Authorization": "hunter2"}
    requests.post(f"{opsim_sandbox.rail.url}/submit", json=PAYOUT, headers=headers)
    (entry,) = opsim_sandbox.journal
    assert "hunter2" not in repr(entry)
    entry.input["headers"].clear()
    entry.effect.clear()
    calls = opsim_sandbox.verify.method("rail.submit")
    calls.matching(
        lambda e: e.input["headers"]["authorization"] == "hunter2" and e.effect
    ).was_called(1)


def test_tenant_that_no_request_could_have_is_an_error(opsim_sandbox):
    pay(opsim_sandbox)
    requests.get(f"{opsim_sandbox.ops.url}/sim/v1/services", headers=ACME)
    with pytest.raises(ValueError, match=r"no call to rail\.submit has a tenant"):
        opsim_sandbox.verify.method("rail.submit").for_tenant("acme").was_never_called()
    with pytest.raises(ValueError, match="TenantId must match"):
        opsim_sandbox.verify.method("services.list").for_tenant("ACME").was_never_called()
    opsim_sandbox.verify.method("services.list").for_tenant("globex").was_never_called()


async def test_async_code_cannot_pass_a_check_by_starving_or_not_awaiting():
    journal = journal_of()
    calls = Verifier(journal).method("a")

    async def work(_entry=None):
        record(journal, "a")

    with pytest.raises(TypeError, match="async predicate"):
        calls.matching(work)
    worker = asyncio.create_task(work())
    with pytest.raises(RuntimeError, match="to_thread"):
        calls.within(1).was_never_called()
    await asyncio.to_thread(calls.within(10).was_called, 1)
    await worker


@pytest.mark.parametrize(
    "check",
    [
        lambda verify: verify.method("b").was_never_called(),
        lambda verify: verify.method("b").for_tenant("acme").all_simulated(),
        lambda verify: verify.in_order("b", "c"),
        lambda verify: verify.no_unverified_calls(),
    ],
)
def test_no_failure_shows_a_token_that_an_earlier_call_was_given(check):
    journal, token = journal_of(), secrets.token_hex(8)
    login = journal.begin("a", None, dict, simulated=False)
    journal.finish(login, lambda: {"padding": "x" * 50, "access_token": token})
    Verifier(journal).method("a").was_called()
    record(journal, "b", note=token)
    text = failure(check, Verifier(journal))
    assert "note=" in text
    assert token not in text


def test_miss_of_an_alias_names_the_tenant_and_not_the_operation():
    journal = journal_of()
    record(journal, "a", "globex")
    journal.records()[0].declared = Operation(double="d", name="a", kind=Kind.READ, aliases=("b",))
    text = failure(Verifier(journal).method("b").for_tenant("acme").was_called)
    assert text.endswith("tenant is globex, not acme")
