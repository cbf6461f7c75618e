import itertools
import random

import pytest

from tests.support import ACME, INCIDENT, keyed


async def get(client, path, tenant="acme", **query):
    reply = await client.get(f"/sim/v1{path}", headers={"X-Tenant-Id": tenant}, params=query)
    assert reply.status == 200, await reply.text()
    return await reply.json()


async def ids(client, tenant="acme", **query):
    return [incident["id"] for incident in await get(client, "/incidents", tenant, **query)]


@pytest.mark.parametrize(
    ("tenant", "owned"),
    [("acme", ["ledger-core", "payment-gateway"]), ("globex", ["checkout-web"]), ("nobody", [])],
)
async def test_tenant_lists_only_its_own_services(opsim_client, tenant, owned):
    assert [s["serviceId"] for s in await get(opsim_client, "/services", tenant)] == owned


async def test_service_and_its_health_have_the_contracts_shape(opsim_client):
    assert await get(opsim_client, "/services/ledger-core") == {
        "serviceId": "ledger-core",
        "tenantId": "acme",
        "name": "Ledger Core",
        "health": "HEALTHY",
        "updatedAt": "2026-09-01T00:00:00Z",
    }
    assert await get(opsim_client, "/services/payment-gateway/health") == {
        "serviceId": "payment-gateway",
        "health": "DEGRADED",
        "lastDeployment": {"version": "2.14.0", "deployedAt": "2026-09-01T00:00:00Z"},
        "checkedAt": "2026-09-01T00:00:00Z",
    }


async def test_deployments_are_newest_first_and_later_first_on_a_tie(opsim_sandbox, opsim_client):
    opsim_sandbox.ops.deploy("payment-gateway", "2.13.5")
    deployments = await get(opsim_client, "/services/payment-gateway/deployments")
    assert [d["version"] for d in deployments] == ["2.13.5", "2.14.0", "2.13.4"]


async def test_service_that_was_never_deployed_has_no_last_deployment(opsim_sandbox, opsim_client):
    opsim_sandbox.ops.load("acme", {"services": ["new"]})
    assert (await get(opsim_client, "/services/new/health"))["lastDeployment"] is None
    assert await get(opsim_client, "/services/new/deployments") == []


@pytest.mark.parametrize(
    "path",
    [
        "/services/checkout-web",
        "/services/checkout-web/health",
        "/services/checkout-web/deployments",
        "/incidents/inc-b001",
        "/incidents?cursor=inc-b001",
    ],
)
async def test_another_tenants_thing_looks_like_a_missing_one(opsim_sandbox, opsim_client, path):
    headers = ACME | {"X-Correlation-Id": "same"}
    owned = await opsim_client.get(f"/sim/v1{path}", headers=headers)
    opsim_sandbox.ops.load("globex", {"services": []})
    gone = await opsim_client.get(f"/sim/v1{path}", headers=headers)
    assert (owned.status, await owned.read()) == (404, await gone.read())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["inc-a003", "inc-a002", "inc-a001"]),
        ({"serviceId": "payment-gateway"}, ["inc-a003", "inc-a002"]),
        ({"serviceId": "checkout-web"}, []),
        ({"severity": "SEV3"}, ["inc-a002", "inc-a001"]),
        ({"status": "RESOLVED"}, ["inc-a001"]),
        ({"serviceId": "payment-gateway", "severity": "SEV3", "status": "OPEN"}, ["inc-a002"]),
        ({"limit": 1}, ["inc-a003"]),
    ],
)
async def test_filters_narrow_the_list(opsim_client, query, expected):
    assert await ids(opsim_client, **query) == expected


async def test_summary_is_the_detail_without_notes(opsim_client):
    detail = await get(opsim_client, "/incidents/inc-a003")
    assert detail.pop("notes") == [
        "Timeouts passed 5% of requests.",
        "The connection pool is exhausted.",
    ]
    assert (await get(opsim_client, "/incidents"))[0] == detail


@pytest.fixture
def many(opsim_sandbox):
    chance = random.Random(1)
    incidents = [
        {
            "id": f"inc-{n}",
            "title": "t",
            "serviceId": chance.choice(["aa", "bb"]),
            "severity": chance.choice(["SEV1", "SEV2"]),
            "status": chance.choice(["OPEN", "RESOLVED"]),
            "createdAt": f"2026-08-0{chance.randint(1, 3)}T00:00:00Z",
        }
        for n in range(130)
    ]
    opsim_sandbox.ops.load("acme", {"services": ["aa", "bb"], "incidents": incidents})
    return sorted(incidents, key=lambda incident: incident["createdAt"])[::-1]


async def test_limit_defaults_to_20_and_is_capped_at_100(many, opsim_client):
    assert len(await ids(opsim_client)) == 20
    assert len(await ids(opsim_client, limit=10**30)) == 100


async def test_following_links_gives_each_match_once_in_order(many, opsim_client):
    filters = [("serviceId", "aa"), ("severity", "SEV2"), ("status", "OPEN")]
    for size in range(4):
        for chosen in map(dict, itertools.combinations(filters, size)):
            seen, query = [], chosen | {"limit": 13}
            while query:
                reply = await opsim_client.get("/sim/v1/incidents", headers=ACME, params=query)
                seen += [incident["id"] for incident in await reply.json()]
                query = reply.links["next"]["url"].query if reply.links else None
            assert seen == [i["id"] for i in many if chosen.items() <= i.items()]


async def test_create_between_pages_shifts_nothing(opsim_client):
    first = await opsim_client.get("/sim/v1/incidents?limit=2", headers=ACME)
    await opsim_client.post("/sim/v1/incidents", headers=keyed("k"), json=INCIDENT)
    assert await ids(opsim_client, **first.links["next"]["url"].query) == ["inc-a001"]
