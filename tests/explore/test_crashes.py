"""Crashes, restarts and racing workers."""

import contextlib
import json
import subprocess

import pytest

from opsim.explore import explore
from opsim.simulation import Simulation
from tests.explore.shop import ORDER, SHOP, UNCLEAR, Api, explore_shop, fresh, key, outcome, retry
from tests.explore.test_command import PAY, found
from tests.explore.test_command import explore as explore_script
from tests.support import PAYOUT

pytestmark = pytest.mark.once

PAID = 'grep -q p-1 "$RAILSTUB_STATEMENT"'
MARK = '"$OPSIM_STATE_DIR/paid"'
RACE = "--workers", 2, "--depth", 1


def checks(done):
    return sorted({check for check, *_ in found(done)}) or json.loads(done.stdout)["verdict"]


@pytest.mark.parametrize(
    ("script", "options", "right"),
    [
        (f"[ -e {MARK} ] || {{ {PAY} && touch {MARK}; }}", [], ["duplicate-effect"]),
        (f"[ -e {MARK} ] || {{ touch {MARK}; {PAY}; }}", [], ["lost-effect"]),
        (f"{PAID} || {PAY}", ["--must-finish"], "held"),
        (f"[ ! -e {MARK} ] && touch {MARK} && {PAY}", ["--must-finish"], ["gave-up"]),
    ],
)
def test_client_is_run_again_in_the_same_world(script, options, right):
    assert checks(explore_script(script, "--json", "--restart", *options)) == right


def test_crash_kills_the_client_before_it_can_react(tmp_path):
    script = f"{PAY}; echo lived >> lives"
    options = "--json", "--restart", "--replay", "rail.submit#1=crash-after"
    (finding,) = json.loads(explore_script(script, *options, cwd=tmp_path).stdout)["findings"]
    assert [(call["life"], call["fault"]) for call in finding["calls"]] == [(1, "crash"), (2, None)]
    assert "After a restart" in finding["cure"]
    assert (tmp_path / "lives").read_text() == "lived\n" * 4  # two clean runs, and two replays


def test_restarts_are_bounded_by_the_depth():
    done = explore_script(PAY, "--restart", "--depth", 1, "--replay", "rail.submit#*=error")
    assert (done.returncode, done.stdout.count("exited with 22]")) == (0, 3)


def test_workers_with_no_lock_both_pay_and_the_race_repeats():
    done = explore_script(f"{PAID} || {PAY}", "--json", *RACE)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["schedule"], finding["repeats"]) == ("rail.submit#1=pause", True)
    assert [call["worker"] for call in finding["calls"]] == [1, 2]
    assert ("Two workers" in finding["cure"], "resend" in finding["cure"]) == (True, False)
    assert subprocess.run(finding["replay"], shell=True, capture_output=True).returncode == 1


LEASE = f"""
    lease=$OPSIM_STATE_DIR/lease now=$(date +%s)
    [ -e $lease ] && [ $now -le $(cat $lease) ] && exit
    echo $((now + 2)) > $lease; {PAID} || {PAY}
"""


@pytest.mark.parametrize(("pause_s", "status"), [(0, 0), (3.1, 1)])
def test_lease_runs_out_only_under_a_longer_pause(pause_s, status):
    done = explore_script(LEASE, *RACE, "--pause", pause_s, "--replay", "rail.submit#1=pause")
    assert done.returncode == status
    assert ("--pause S, with S longer than the lease" in done.stdout) == (pause_s == 0)


def test_worker_that_waits_for_a_lock_lets_the_held_one_go_on():
    lock = '"$OPSIM_STATE_DIR/lock"'
    script = f"until mkdir {lock}; do sleep 0.1; done; {PAID} || {PAY}; s=$?; rmdir {lock}; exit $s"
    done = explore_script(script, *RACE, "--replay", "rail.submit#1=pause")
    assert done.returncode == 0
    assert "[worker 2 exited with 0]" in done.stdout


def test_success_is_claimed_only_if_every_worker_claims_it():
    script = f'[ "$OPSIM_WORKER" = 2 ] || {PAY}'
    assert checks(explore_script(script, "--json", *RACE)) == "held"


@pytest.mark.parametrize(
    ("client", "right"),
    [
        (lambda shop: shop.resend("POST", "/orders", ORDER, key(fresh())), "duplicate-effect"),
        (lambda shop: shop.resend("POST", "/orders", ORDER, key("job-9")), "held"),
        (lambda shop: shop.resend("DELETE", "/orders/o-1"), "gave-up"),
    ],
)
def test_workflow_is_restarted_too(client, right):
    assert outcome(explore_shop(client, depth=1, restart=True, must_finish=True)) == right


def test_workflow_cannot_swallow_a_crash():
    def workflow(box):
        if not box.rail.payments:
            for _ in range(2):
                with contextlib.suppress(BaseException):
                    Api(box.rail.url).call("POST", "/submit", PAYOUT)
                    break

    report = explore(workflow, restart=True, replay="rail.submit#1=crash-after")
    assert (report.verdict, report.recovered) == ("held", 1)


def test_ledger_that_fails_after_the_rail_has_paid_is_found():
    class Ledger:
        def mark_paid(self, reference: str) -> None: ...

    def workflow(box):
        ledger = Simulation(journal=box.journal).double(Ledger)
        for _ in range(2):
            Api(box.rail.url).call("POST", "/submit", PAYOUT)
            with contextlib.suppress(*UNCLEAR):
                ledger.mark_paid("p-1")
                break

    (finding,) = explore(workflow, depth=1).findings
    assert (finding.check, finding.schedule) == (
        "duplicate-effect",
        "Ledger.mark_paid#1=error-after",
    )
    (finding,) = explore(workflow, restart=True, replay="Ledger.mark_paid#1=crash").findings
    assert [entry.life for entry in finding.entries] == [1, 1, 2, 2]


def test_crash_without_a_restart_is_refused():
    with pytest.raises(ValueError, match="a crash needs --restart"):
        explore(lambda box: None, replay="rail.submit#1=crash")


def test_worker_that_takes_over_meets_faults_too():
    lock, claim = 'mkdir "$OPSIM_STATE_DIR/lock"', f"mkdir {MARK} || exit 0"
    other = PAY.replace("p-1", "p-0")
    script = f"if {lock}; then {other} || exit 1; {claim}; {PAY}; else {claim}; {PAY} || {PAY}; fi"
    assert "duplicate-effect" in checks(explore_script(script, "--json", "--workers", 2))


def test_later_life_meets_faults_and_a_crash_follows_an_earlier_fault():
    def workflow(box):
        shop, saved = Api(box.standin(SHOP).url), box.state_dir / "key"
        is_resumed, tries = saved.exists(), []
        saved.touch()
        retry(lambda n: (tries.append(n), shop.call("PUT", "/files/a", {})))
        own = saved.read_text() or fresh()
        if len(tries) == 1:
            saved.write_text(own)
        shop.resend("POST", "/orders", ORDER, key(own))
        send = shop.shrug if is_resumed else shop.resend
        send("POST", "/charges", {"cents": 5, "idempotency_key": "c-1"})

    assert outcome(explore(workflow, restart=True)) == "duplicate-effect lost-effect"


def test_crash_in_process_leaves_the_state_as_it_was_at_that_moment():
    def workflow(box):
        if (lock := box.state_dir / "lock").exists():
            return
        lock.touch()
        try:
            if not box.rail.payments:
                Api(box.rail.url).call("POST", "/submit", PAYOUT)
        finally:
            lock.unlink()

    assert outcome(explore(workflow, restart=True, replay="rail.submit#1=crash")) == "lost-effect"
