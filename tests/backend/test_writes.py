import asyncio
import itertools
import json
from collections import Counter

import aiohttp
import psycopg
import pytest

from opsim.postgres.migrations import connect, migrate
from tests.support import ACME, INCIDENT, Served, keyed

NOTE = {"author": "triage-agent", "body": "Looking."}
NOTES, STATUS = "/sim/v1/incidents/inc-a002/notes", "/sim/v1/incidents/inc-a002/status"
STATUSES = ["OPEN", "INVESTIGATING", "MITIGATED", "RESOLVED"]


def create(client, key="k-1", tenant="acme", **changes):
    return client.post("/sim/v1/incidents", headers=keyed(key, tenant), json=INCIDENT | changes)


def notes_of_a002(box):
    return [note.body for note in box.ops.read().incidents[1].notes]


async def test_create_answers_with_the_incident(opsim_client):
    reply = await create(opsim_client, description="'; DROP TABLE sim.incidents; -- é")
    body = await reply.json()
    assert (reply.status, "Idempotent-Replayed" in reply.headers) == (201, False)
    assert body == INCIDENT | {
        "id": "inc-1d70829b73fc2d6a",
        "tenantId": "acme",
        "status": "OPEN",
        "description": "'; DROP TABLE sim.incidents; -- é",
        "createdAt": "2026-09-01T00:00:00Z",
        "notes": [],
    }
    fetched = await opsim_client.get(f"/sim/v1/incidents/{body['id']}", headers=ACME)
    assert await fetched.read() == await reply.read()


async def test_replayed_create_adds_no_row_and_repeats_its_bytes(opsim_sandbox, opsim_client):
    first = await create(opsim_client)
    path = f"/sim/v1/incidents/{(await first.json())['id']}/notes"
    assert (await opsim_client.post(path, headers=ACME, json=NOTE)).status == 202
    respelt = json.dumps({"description": None} | dict(reversed(INCIDENT.items())), indent=3)
    headers = keyed('"k-1"') | {"Content-Type": "application/json"}
    again = await opsim_client.post("/sim/v1/incidents", headers=headers, data=respelt)
    assert (again.status, again.headers["Idempotent-Replayed"]) == (200, "true")
    assert await again.read() == await first.read()
    assert len(opsim_sandbox.ops.read().incidents) == 4


async def test_key_used_for_anything_else_conflicts(opsim_client):
    await create(opsim_client)
    await opsim_client.post(NOTES, headers=keyed("n"), json=NOTE)
    replies = [
        await create(opsim_client, title="Other"),
        await create(opsim_client, serviceId="no-such"),
        await opsim_client.post(NOTES, headers=keyed("k-1"), json=NOTE),
        await opsim_client.post(STATUS, headers=keyed("k-1"), json={"status": "RESOLVED"}),
        await opsim_client.post(NOTES.replace("a002", "a003"), headers=keyed("n"), json=NOTE),
    ]
    assert {(r.status, (await r.json())["code"]) for r in replies} == {
        (409, "idempotency_conflict")
    }


async def test_tenants_do_not_share_keys(opsim_client):
    ours, theirs = (
        await create(opsim_client),
        await create(opsim_client, tenant="globex", serviceId="checkout-web"),
    )
    assert (ours.status, theirs.status) == (201, 201)
    assert (await ours.json())["id"] != (await theirs.json())["id"]


async def test_refused_request_does_not_use_up_its_key(opsim_client):
    missing = NOTES.replace("a002", "b001")
    statuses = [
        (await create(opsim_client, serviceId="checkout-web")).status,
        (await create(opsim_client, tenant="nobody")).status,
        (await create(opsim_client, title="")).status,
        (await opsim_client.post(missing, headers=keyed("k-1"), json=NOTE)).status,
        (await opsim_client.post(STATUS, headers=keyed("k-1"), json={"status": "OPEN"})).status,
        (await create(opsim_client)).status,
    ]
    assert statuses == [422, 422, 400, 404, 409, 201]


async def test_notes_keep_their_order_and_repeat_without_a_key(opsim_client):
    for body in ["b", "a", "a", "c"]:
        await opsim_client.post(NOTES, headers=ACME, json=NOTE | {"body": body})
    incident = await opsim_client.get("/sim/v1/incidents/inc-a002", headers=ACME)
    assert (await incident.json())["notes"] == ["b", "a", "a", "c"]


@pytest.mark.parametrize(
    ("path", "body", "status"), [(NOTES, NOTE, 202), (STATUS, {"status": "MITIGATED"}, 200)]
)
async def test_simultaneous_keyed_writes_take_effect_once(
    opsim_sandbox, opsim_client, path, body, status
):
    calls = [opsim_client.post(path, headers=keyed("k"), json=body) for _ in range(30)]
    replies = await asyncio.gather(*calls)
    assert len({(reply.status, await reply.read()) for reply in replies}) == 1
    assert replies[0].status == status
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 29
    opsim_sandbox.verify.method("incidents.*").took_effect(1)
    assert notes_of_a002(opsim_sandbox) == (["Looking."] if path == NOTES else [])


@pytest.mark.parametrize(("start", "target"), list(itertools.product(STATUSES, repeat=2)))
async def test_status_moves_forward_or_reopens(opsim_sandbox, opsim_client, start, target):
    incident = INCIDENT | {"id": "inc-a002", "status": start}
    opsim_sandbox.ops.load("acme", {"services": ["payment-gateway"], "incidents": [incident]})
    allowed = STATUSES.index(target) > STATUSES.index(start) or (start, target) == (
        "RESOLVED",
        "OPEN",
    )
    reply = await opsim_client.post(STATUS, headers=ACME, json={"status": target})
    assert reply.status == (200 if allowed else 409)
    assert opsim_sandbox.ops.read().incidents[0].status == (target if allowed else start)


async def test_200_retries_across_two_processes_leave_one_row(database):
    env = {"SIM_DB_URL": database.url()}
    with Served(env=env, wait=False) as one, Served(env=env) as other:
        one.wait()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

            async def retry(url):
                path = f"{url}/sim/v1/incidents"
                async with session.post(path, headers=keyed("k"), json=INCIDENT) as reply:
                    return reply.status, await reply.read()

            replies = await asyncio.gather(*map(retry, [one.url, other.url] * 100))
    assert Counter(status for status, _ in replies) == {201: 1, 200: 199}
    assert len({body for _, body in replies}) == 1
    with connect(database) as connection:
        count = "SELECT count(*) FROM sim.incidents WHERE title = %s"
        assert connection.execute(count, [INCIDENT["title"]]).fetchone() == (1,)


def test_cross_tenant_row_cannot_exist(database):
    migrate(database)
    with connect(database) as connection, pytest.raises(psycopg.errors.ForeignKeyViolation):
        connection.execute("UPDATE sim.incidents SET service_id = 'checkout-web'")


def test_frozen_clock_gives_the_same_bytes_in_another_process(simulator):
    def bodies(served):
        served.get("/actuator/health")
        replies = [
            served.create(),
            served.post(NOTES, headers=ACME, json=NOTE),
            served.get("/sim/v1/incidents", headers=ACME),
            served.get("/sim/v1/services/ledger-core/health", headers=ACME),
            served.get("/sim/v1/services/no-such", headers=ACME),
        ]
        return [reply.content for reply in replies]

    with Served("--clock", "2026-09-02T12:00:00+02:00", env={"TZ": "Asia/Tokyo"}) as other:
        assert bodies(other) == (expected := bodies(simulator))
    assert b'"createdAt":"2026-09-02T10:00:00Z"' in expected[0]
