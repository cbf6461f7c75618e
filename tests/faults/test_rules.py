import asyncio
import time
from collections import Counter

import aiohttp
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from opsim.faults import Faults
from opsim.journal import Journal
from opsim.model import Operations
from tests.support import ACME, PAYOUT, eventually

RULES = "/sim/admin/rules"


def pick(faults, operation, tenant):
    return faults.pick(Journal().begin(operation, tenant, dict))


def new_faults():
    operations = Operations()
    operations.declare(["a.read", "a.write", "b.read"])
    return Faults(operations)


def fired(faults, operation="a.read", tenant="acme"):
    picked = pick(faults, operation, tenant)
    return picked and picked.active.rule.when.fault


@given(st.integers(0, 5), st.integers(1, 5))
def test_skip_and_times_pick_exactly_that_window(skip, times):
    faults = new_faults()
    faults.add("drop", skip=skip, times=times)
    assert [n for n in range(12) if fired(faults)] == list(range(skip, skip + times))


def test_first_rule_wins_and_later_ones_still_count_the_call():
    faults = new_faults()
    faults.add("error", times=1)
    faults.add("drop", skip=1, times=1)
    faults.add("rst", skip=3)
    assert [fired(faults) for _ in range(4)] == ["error", "drop", None, "rst"]


def test_rule_matches_by_glob_and_tenant():
    faults = new_faults()
    faults.add("error", on="a.*", tenant="acme")
    calls = [("a.read", "acme"), ("a.write", "acme"), ("b.read", "acme"), ("a.read", None)]
    assert [fired(faults, *call) for call in calls] == ["error", "error", None, None]


@given(st.integers(0, 2**32), st.lists(st.sampled_from(["ours", "tenant", "operation"])))
def test_unrelated_traffic_never_shifts_a_pattern(seed, traffic):
    quiet, busy = new_faults(), new_faults()
    for faults in (quiet, busy):
        faults.add("error", rate=0.5, seed=seed, jitter_ms=100)
    for call in traffic:
        if call == "ours":
            picked = (pick(each, "a.read", "acme") for each in (busy, quiet))
            assert len({injection and injection.delay_s for injection in picked}) == 1
        else:
            pick(busy, *(("a.read", "globex") if call == "tenant" else ("b.read", "acme")))


@pytest.mark.parametrize(("rate", "low", "high"), [(0, 0, 0), (0.25, 440, 560), (1, 2000, 2000)])
def test_rate_is_the_share_that_fires(rate, low, high):
    faults = new_faults()
    faults.add("error", rate=rate)
    assert low <= sum(bool(fired(faults)) for _ in range(2000)) <= high


def test_jitter_adds_up_to_its_value_to_the_latency():
    faults = new_faults()
    faults.add("drop", latencyMs=100, jitterMs=50)
    delays = {pick(faults, "a.read", None)[1] for _ in range(50)}
    assert len(delays) == 50
    assert 0.1 <= min(delays) < max(delays) < 0.15


def test_rule_expires():
    faults = new_faults()
    faults.add("error", ttl_ms=1)
    faults.add("drop", ttl_ms=60_000)
    time.sleep(0.01)
    assert fired(faults) == "drop"


async def test_times_is_exact_under_concurrency(opsim_sandbox, railstub_client):
    opsim_sandbox.faults.add("error", times=3, latency_ms=20)
    calls = [railstub_client.post("/submit", json=PAYOUT) for _ in range(50)]
    assert Counter(reply.status for reply in await asyncio.gather(*calls)) == {503: 3, 200: 47}


def test_rule_is_added_listed_and_removed_and_reaches_open_connections(simulator):
    with requests.Session() as session:

        def status():
            return session.get(f"{simulator.url}/sim/v1/services", headers=ACME).status_code

        assert status() == 200
        rule = simulator.post(RULES, json={"fault": "error", "status": 500}).json()
        assert status() == 500
        assert simulator.get(RULES).json() == [rule | {"fired": 1, "matched": 1}]
        assert simulator.request("DELETE", f"{RULES}/{rule['id']}").status_code == 204
        assert status() == 200
    assert simulator.request("DELETE", f"{RULES}/{rule['id']}").status_code == 404


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({}, "fault must be one of latency, error"),
        ({"fault": "drop", "on": "incident.create"}, "did you mean 'incidents.create'?"),
        ({"fault": "drop", "on": "rail.*"}, "no operation matches 'rail.*'"),
        ({"fault": "drop", "status": 500}, "'status' is not a field of drop"),
        ({"fault": "drop", "time": 1}, "did you mean 'times'?"),
        ({"fault": "drop", "times": 0}, "times must be from 1"),
        ({"fault": "drop", "times": "1"}, "times must be an integer"),
        ({"fault": "drop", "skip": True}, "skip must be an integer"),
        ({"fault": "drop", "rate": 1.1}, "rate must be from 0 to 1"),
        ({"fault": "drop", "phase": "during"}, "phase must be one of before, after"),
        ({"fault": "error", "status": 200}, "status must be from 400 to 599"),
        ({"fault": "truncate", "phase": "before"}, "phase of truncate is always after"),
    ],
)
def test_bad_rule_is_refused_by_name(simulator, rule, cause):
    reply = simulator.post(RULES, json=rule)
    assert reply.status_code == 400
    assert cause in reply.json()["message"]
    assert simulator.get(RULES).json() == []


async def test_a_thousand_calls_sleep_at_once_while_the_admin_api_answers(simulator):
    simulator.post("/sim/admin/faults/latency?latencyMs=60000")
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(simulator.url, headers=ACME, connector=connector) as session:
        calls = asyncio.gather(*(session.get("/sim/v1/services") for _ in range(1000)))
        await asyncio.to_thread(eventually, lambda: simulator.get(RULES).json()[0]["fired"] == 1000)
        assert simulator.get("/actuator/health").json() == {"status": "UP"}
        simulator.post("/sim/admin/reset")
        assert {reply.status for reply in await calls} == {503}
