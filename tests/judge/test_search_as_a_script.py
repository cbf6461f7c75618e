"""The plan and the search, given histories by a function in place of runs."""

import itertools
from types import SimpleNamespace

import attrs
import pytest

from opsim.config import Options
from opsim.judge import Baseline
from opsim.model import Schedule
from opsim.search import Search, Tally
from opsim.search.plan import Plan, Task
from tests.judge.scripts import NOW_S, act, history, never_arrived, put, read, reply_lost

PAY = act(cents=42)
CLIENT = SimpleNamespace(is_command=False, is_sealed=False, why_not_private=None, replay_line=str)


def schedules(tasks):
    return {str(task.schedule) for task in tasks}


def test_write_gets_faults_after_its_effect_and_a_read_does_not():
    clean = history(read(), PAY)
    first = schedules(Plan(clean, Baseline([clean]), Options()).first_round())
    assert {"pay#1=drop-after", "pay#*=error", "look#1=drop"} <= first
    assert "look#1=drop-after" not in first


@pytest.mark.parametrize(("depth", "is_planned"), [(1, False), (2, True)])
def test_retry_gets_a_further_fault(depth, is_planned):
    clean = history(PAY)
    plan = Plan(clean, baseline := Baseline([clean]), Options(depth=depth))
    (task,) = (t for t in plan.first_round() if str(t.schedule) == "pay#1=drop")
    plan.extend_from(task, history(never_arrived(PAY), PAY), baseline)
    assert ("pay#1=drop,pay#2=error" in schedules(plan.next_round())) == is_planned


def test_replay_plans_one_schedule():
    clean = history(PAY)
    plan = Plan(clean, Baseline([clean]), Options(replay="pay#2=hang"))
    assert [task.schedule for task in plan.first_round()] == [
        Task(Schedule.parse("pay#2=hang")).schedule
    ]


def resending(call, *, claims_success=False):
    """A client that makes this call up to three times, as a function from schedule to history."""
    starts_s = itertools.count(NOW_S)

    def run(schedule):
        calls, hits = [], {}
        for number in 1, 2, 3:
            step = next((s for s in schedule.steps if s.call.number in (number, None)), None)
            if step is None:
                calls.append(call)
                break
            hits[number] = step
            calls.append(reply_lost(call) if step.fault.endswith("-after") else never_arrived(call))
        made = history(*calls, done=claims_success or step is None, started_s=next(starts_s))
        return attrs.evolve(made, schedule=schedule, hits=hits)

    return run


def search(run, **settings):
    options = Options(**settings)
    inquiry = Search(options, tally := Tally(options, CLIENT)).inquire()
    try:
        ask = next(inquiry)
        while True:
            ask = inquiry.send(run(ask.order.schedule))
    except StopIteration:
        return tally.report()


def test_search_finds_the_smallest_schedule_and_confirms_it():
    (finding,) = search(resending(PAY)).findings
    assert (finding.check, finding.schedule) == ("duplicate-effect", "pay#1=error-after")
    assert finding.repeats


def test_search_finds_a_loss_that_needs_an_outage():
    (finding,) = search(resending(put("a", n=1), claims_success=True)).findings
    assert (finding.check, finding.schedule) == ("lost-effect", "put#*=error")


def test_shards_together_try_what_the_whole_search_tries():
    def tried(**options):
        report = search(resending(put("a", n=1)), **options)
        assert report.ok
        return sorted(str(trial.schedule) for trial in report.trials)

    assert sorted(tried(shard="1/2") + tried(shard="2/2")) == tried()
