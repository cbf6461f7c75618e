"""Each check on histories that are written by hand, with no socket."""

import attrs
import pytest

from opsim.journal import Journal
from opsim.judge import CHECKS, Allowed, Baseline, Doubt, judge
from opsim.judge.differences import Change
from opsim.model import Ending, History, Kind, Operation, Schedule, Step

PAY = Operation(double="bank", name="pay", kind=Kind.ACTION)
LOST_REPLY = {"fault": "drop", "phase": "after", "delivered": False, "output": None}
UNSENT = LOST_REPLY | {"phase": "before", "effect": None}


def call(body=None, headers=None, **changed):
    request = {"method": "POST", "path": "/pay", "query": {}, "headers": headers or {}}
    request["body"] = body or {"cents": 42}
    reply = {"status": 200, "headers": {}, "body": None}
    effect = inferred_effect(PAY, request, reply, is_real=False)
    fields = {"declared": PAY, "input": request, "output": reply, "effect": effect}
    blank = Journal().begin("pay", None, dict).entry()
    return attrs.evolve(blank, **{"delivered": True, "duration_ms": 1, **fields, **changed})


def history(*calls, done=True, **fields):
    entries = [attrs.evolve(entry, seq=seq) for seq, entry in enumerate(calls, 1)]
    hits = {e.seq: Step("pay", e.seq, f"{e.fault}-{e.phase}") for e in entries if e.fault}
    defaults = {
        "ending": Ending(done=done, summary=""),
        "arrivals_s": {entry.seq: entry.seq / 10 for entry in entries},
    }
    schedule = Schedule(tuple(hits.values()))
    return History(entries=entries, hits=hits, schedule=schedule, **defaults | fields)


def said(run, *clean):
    baseline = Baseline([history(*clean or [call()])] * 2)
    return [
        f"{check}?" if isinstance(result, Doubt) else check
        for (check, _), result in judge(run, baseline).items()
    ]


KEY = {"idempotency-key": "k"}
THROTTLED = UNSENT | {"output": {"status": 429, "headers": {"retry-after": "1"}, "body": None}}
HISTORIES = [
    (history(call()), []),
    (history(call(**LOST_REPLY), done=False), []),
    (history(call(**UNSENT), call()), []),
    (history(call(**LOST_REPLY), call()), ["duplicate-effect"]),
    (history(call(headers=KEY, **LOST_REPLY), call(headers=KEY)), ["duplicate-effect?"]),
    (history(call(**UNSENT)), ["lost-effect"]),
    (history(call(**UNSENT), call({"cents": 43})), ["lost-effect"]),
    (history(call(**UNSENT), call({"cents": 42, "attempt": 2})), []),
    (history(call(**UNSENT), call({"cents": 42, "express": True})), ["lost-effect?"]),
    (history(call(), call(effect=None, key_reused=True)), ["reused-key"]),
    (history(*[call(**UNSENT)] * 20, done=False), []),
    (history(*[call(**UNSENT)] * 21, done=False), ["retry-storm"]),
    (history(call(**THROTTLED), call()), ["ignored-retry-after"]),
    (history(call(**THROTTLED), call(), arrivals_s={1: 0, 2: 1}), []),
    (history(call(), cut_short_for="no-end", done=False), ["no-end"]),
    (history(call(**UNSENT), done=False, must_finish=True), ["gave-up"]),
    (history(call(), failed_check="unpaid"), ["check"]),
    (history(ending=Ending(done=False, summary="", failed_assertion="no")), ["assertion"]),
]


@pytest.mark.parametrize(("run", "right"), HISTORIES)
def test_check_reads_only_the_history_and_the_baseline(run, right):
    assert said(run) == right


def test_write_that_every_clean_run_has_refused_is_a_doubt():
    refused = history(call(effect=None, output={"status": 400, "headers": {}, "body": None}))
    assert list(judge(refused, Baseline([refused]))) == [("refused-write", "pay")]
    assert not judge(refused, Baseline([refused, history(call())])).get(("refused-write", "pay"))
    assert not judge(refused, Baseline([refused]), Allowed.parse("refused-write:p*"))


def test_every_check_is_tried_here():
    tried = {check.rstrip("?") for _, checks in HISTORIES for check in checks}
    assert tried | {"refused-write"} == set(CHECKS)


@pytest.mark.parametrize(("claims_success", "right"), [(True, ["duplicate-effect"]), (False, [])])
def test_reworded_write_is_a_resend_if_the_client_takes_it_for_the_first(claims_success, right):
    first, second = {"text": "The build is green"}, {"text": "All tests have passed"}
    run = history(call(first, **LOST_REPLY), call(second))
    (doubt,) = judge(run, Baseline([history(call(first))])).values()
    assert (str(doubt.twin), doubt.reason) == ("pay#1=drop", "pay#2 may be pay#1, sent again.")
    twin = history(call(first, **UNSENT), call(second), done=claims_success)
    assert said(attrs.evolve(run, twins={doubt.twin: twin}), call(first)) == right


@pytest.mark.parametrize(
    ("path", "old", "new", "change"),
    [
        ("body.metadata.retryCount", None, "1", Change.COUNTER),
        ("body.version", "3", "4", Change.COUNTER),
        ("body.version", "1.2.0", "1.3.0", Change.MATERIAL),
        ("body.ref", "job-9", "job-9-retry1", Change.COUNTER),
        ("body.ref", "o-1", "o-2", Change.MATERIAL),
        ("body.text", "Paid after 1 attempts", "Paid after 2 attempts", Change.DETAIL),
        ("body.title", "The ledger is slow", "Lagging writes", Change.WORDING),
        ("body.title", "台帳が遅い", "書き込みが遅延", Change.WORDING),
        ("body.text", "Your code is 1234", "Your code is None", Change.MATERIAL),
        ("body.text", "Your code is ready", None, Change.MATERIAL),
        ("body.content", "aGVsbG8=", "d29ybGQ=", Change.MATERIAL),
        ("body.payee.name", "Ada King Lovelace", "Mary Ann Evans", Change.MATERIAL),
        ("body.query", "mutation { pay(a: 1) }", "mutation { pay(a: 2) }", Change.MATERIAL),
        ("body.n", "0", "1", Change.UNSURE),
        ("body.quantity", "1", "2", Change.MATERIAL),
    ],
)
def test_change_is_weighed_by_its_field_and_its_values(path, old, new, change):
    before, after = ({} if value is None else {path: value} for value in (old, new))
    assert changes(before, after) == {path: change}
