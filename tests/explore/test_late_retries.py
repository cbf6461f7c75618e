"""When a process that runs on is given time to retry a failed call."""

import pytest
import requests

from opsim.run import Life
from opsim.run.rest import LateRetries
from opsim.testing import sandbox


def pay(box):
    payout = {"clientRef": "p-1", "amountMinor": 4200, "currency": "EUR"}
    requests.post(f"{box.rail.url}/submit", json=payout, timeout=10)


def is_waited_for(retries, fault, *, calls=1):
    polls = []

    def is_running():
        polls.append(True)
        return True

    with sandbox() as box:
        box.faults.add(fault, on="rail.submit", times=1)
        for _ in range(calls):
            pay(box)
        retries.wait_for_rest(
            Life(box, timeout_s=0.5), is_running, 0, may_retry=True, is_timed=False
        )
    return len(polls) > 5


def test_wait_in_vain_is_not_repeated_for_the_same_fault_but_is_for_another():
    retries = LateRetries()
    waits = [is_waited_for(retries, fault) for fault in ("error", "error", "throttle")]
    assert waits == [True, False, True]


@pytest.mark.parametrize(("items", "expected"), [(1, False), (2, True)])
def test_next_call_is_the_retry_only_if_the_clean_run_needed_no_more(items, expected):
    retries = LateRetries()
    with sandbox() as box:
        for _ in range(items):
            pay(box)
        retries.note_run(box)
    assert is_waited_for(retries, "error", calls=2) is expected
