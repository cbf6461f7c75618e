"""Histories that are written by hand, of a protocol that does not exist."""

import attrs

from opsim.judge import Baseline, Doubt, judge
from opsim.model import (
    Basis,
    Call,
    Effect,
    Ending,
    Evidence,
    History,
    Kind,
    Operation,
    Outcome,
    Request,
    Resource,
    Schedule,
    Status,
    Step,
    Verb,
    Wire,
    flatten,
    name_calls,
)
from opsim_contracts.tenants import SEED_INSTANT

NOW_S = 1_800_000_000


class Script(Wire):
    """A call's output is its outcome, and `key` in its input is a key."""

    def request(self, call):
        fields = flatten(call.input)
        return Request(fields, {"key": fields.pop("key")} if "key" in fields else {})

    def outcome(self, call):
        return call.output if isinstance(call.output, Outcome) else super().outcome(call)

    def answer(self, call):
        return None


def read(name="look", *, gives=None, **fields):
    return Call(
        seq=0,
        at=SEED_INSTANT,
        operation=name,
        declared=Operation(double="bank", name=name, kind=Kind.READ),
        input=fields,
        output=gives or Outcome(Status.OK),
        delivered=True,
        duration_ms=1,
        wire=Script(),
    )


def _write(name, kind, fields, *, guess=None, **effect):
    intent = {path: value for path, value in fields.items() if path != "key"}
    return attrs.evolve(
        read(name, **fields),
        declared=Operation(double="bank", name=name, kind=kind, guess=guess),
        effects=(Effect(action="did", intent=intent, **effect),),
    )


def act(name="pay", /, *, guess=None, **fields):
    """Nobody knows whether its key, if it has one, is honoured."""
    key = ("key", fields["key"]) if "key" in fields else None
    return _write(
        name, Kind.ACTION, fields, guess=guess, basis=Basis.DOCUMENTED, evidence=Evidence(key=key)
    )


def create(id_, /, **fields):
    return _write("create", Kind.ACTION, fields, verb=Verb.CREATED, resource=Resource("all", id_))


def put(id_, /, **fields):
    where = Resource("all", id_)
    return _write("put", Kind.SET, fields, verb=Verb.CHANGED, resource=where, is_whole=True)


def delete(id_):
    return _write("delete", Kind.SET, {}, verb=Verb.DELETED, resource=Resource("all", id_))


def reply_lost(call):
    return attrs.evolve(call, fault="drop", phase="after", delivered=False, output=None)


def never_arrived(call, **outcome):
    output = Outcome(Status.FAILED, **outcome)
    return attrs.evolve(reply_lost(call), phase="before", effects=(), output=output)


def refused(call, status=Status.FAILED, **changes):
    return attrs.evolve(call, effects=(), output=Outcome(status), **changes)


def history(*calls, done=True, started_s=NOW_S, gap_s=0.1, **fields):
    calls = [
        attrs.evolve(
            call, seq=n, arrived_s=started_s + n * gap_s, took_effect_s=started_s + n * gap_s
        )
        for n, call in enumerate(calls, 1)
    ]
    names = name_calls(calls)
    hits = {
        call.seq: Step(names[call.seq], call.fault + "-after" * (call.phase == "after"))
        for call in calls
        if call.fault
    }
    defaults = {"ending": Ending(done=done, summary=""), "schedule": Schedule(tuple(hits.values()))}
    return History(calls=calls, hits=hits, started_s=started_s, **defaults | fields)


def said(run, *clean_runs):
    """The checks with a result. A doubt has a question mark."""
    baseline = Baseline(clean_runs or [run, run])
    results = judge(run if clean_runs else baseline.clean, baseline).results
    return [check + "?" * isinstance(each, Doubt) for (check, _), each in results.items()]
