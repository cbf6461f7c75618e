import pytest
import requests

from tests.support import ACME, eventually


def set_mode(simulator, mode):
    reply = simulator.post(f"/sim/admin/faults/{mode}")
    assert reply.status_code == 200, reply.text
    return reply.text


def statuses(simulator, count=1, tenant="acme"):
    headers = {"X-Tenant-Id": tenant}
    return [simulator.get("/sim/v1/services", headers=headers).status_code for _ in range(count)]


@pytest.mark.parametrize("ending", ["none", "reset"])
def test_outage_fails_the_whole_api_and_nothing_else(simulator, ending):
    assert set_mode(simulator, "outage") == "outage"
    for path in ("services", "services/ledger-core/health", "no-such"):
        assert simulator.get(f"/sim/v1/{path}", headers=ACME).status_code == 503
    assert simulator.create().json()["code"] == "service_unavailable"
    for path in ("/actuator/health", "/openapi.json", "/sim/admin/rules"):
        assert simulator.get(path).status_code == 200
    assert set_mode(simulator, ending) == "none"
    assert simulator.create().status_code == 201


def test_malformed_claims_to_be_json(simulator):
    set_mode(simulator, "malformed")
    reply = simulator.create()
    assert (reply.status_code, reply.text) == (200, "NOT JSON {{{")
    assert reply.headers["Content-Type"] == "application/json"


def test_latency_delays_then_serves_even_a_caller_who_left(simulator):
    set_mode(simulator, "latency?latencyMs=400")
    with pytest.raises(requests.Timeout):
        simulator.create(timeout=0.1)
    eventually(lambda: simulator.journal()[0]["effect"])
    retry = simulator.create()
    assert retry.status_code == 200
    assert retry.elapsed.total_seconds() >= 0.39


def test_flaky_repeats_its_pattern_for_a_seed(simulator):
    def pattern(query):
        set_mode(simulator, f"flaky?{query}")
        return statuses(simulator, 20)

    assert pattern("") == pattern("errorRate=0.5&seed=0") != pattern("seed=1")
    assert set(pattern("")) == {200, 503}
    assert set(pattern("errorRate=0")) == {200}
    assert set(pattern("errorRate=1")) == {503}


def test_mode_can_be_one_tenants(simulator):
    set_mode(simulator, "outage?tenant=acme")
    set_mode(simulator, "none?tenant=globex")
    assert statuses(simulator) + statuses(simulator, tenant="globex") == [503, 200]


def test_tenants_mode_takes_the_place_of_everyones(simulator):
    set_mode(simulator, "latency?latencyMs=1")
    set_mode(simulator, "outage?tenant=acme")
    assert statuses(simulator) + statuses(simulator, tenant="globex") == [503, 200]


def test_none_keeps_rules_and_reset_clears_them(simulator):
    simulator.post("/sim/admin/rules", json={"fault": "throttle"})
    set_mode(simulator, "none")
    assert statuses(simulator) == [429]
    set_mode(simulator, "reset")
    assert statuses(simulator) == [200]


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("chaos", "one of none, latency, flaky, malformed, outage, reset"),
        ("flaky?errorRate=1.5", "errorRate must be from 0 to 1"),
        ("flaky?errorRate=NaN", "errorRate must be a number"),
        ("flaky?errorRate=1e999", "errorRate must be from 0 to 1"),
        ("flaky?rate=1", "'rate' is not a parameter of flaky"),
        ("latency?latencyMs=-1", "latencyMs must be from 0"),
        ("none?tenant=", "tenant must match"),
    ],
)
def test_bad_mode_changes_nothing(simulator, mode, cause):
    set_mode(simulator, "outage")
    reply = simulator.post(f"/sim/admin/faults/{mode}")
    assert reply.status_code == 400
    assert cause in reply.json()["message"]
    assert simulator.get("/sim/admin/faults").text == "outage"
