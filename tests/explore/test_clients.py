"""Broken clients must be caught with a minimal schedule, and correct ones must come out clean."""

import asyncio
import contextlib
import itertools
import random
import secrets
import sys
import time
import uuid
from datetime import UTC, datetime

import aiohttp
import httpx
import pytest
import requests
import tenacity
from requests.adapters import HTTPAdapter, Retry

from opsim.explore import explore
from tests.support import ACME, INCIDENT, PAYOUT, keyed

pytestmark = pytest.mark.once

persistent = tenacity.retry(stop=tenacity.stop_after_attempt(3), reraise=True)


def post(url, body, headers=None, timeout=5):
    reply = requests.post(url, json=body, headers=headers, timeout=timeout)
    reply.raise_for_status()
    return reply.json()


def pay(box, **changes):
    return post(f"{box.rail.url}/submit", PAYOUT | changes)


def file(box, key, **changes):
    return post(f"{box.ops.url}/sim/v1/incidents", INCIDENT | changes, keyed(key))


def note(box, incident, body, key=None):
    url = f"{box.ops.url}/sim/v1/incidents/{incident}/notes"
    return post(url, {"author": "bot", "body": body}, keyed(key) if key else ACME)


def titles(box):
    reply = requests.get(f"{box.ops.url}/sim/v1/incidents", headers=ACME)
    reply.raise_for_status()
    return [incident["title"] for incident in reply.json()]


def urllib3_retries(box):
    with requests.Session() as session:
        session.mount("http://", HTTPAdapter(max_retries=Retry(3, allowed_methods=None)))
        session.post(f"{box.rail.url}/submit", json=PAYOUT).raise_for_status()


def fresh_reference_each_attempt(box):
    persistent(lambda: pay(box, clientRef=str(uuid.uuid4())))()


def fresh_key_and_time_each_attempt(box):
    persistent(lambda: file(box, secrets.token_hex(), title=f"Down at {datetime.now(UTC)}"))()


def unkeyed_note_on_a_new_incident(box):
    incident = persistent(file)(box, secrets.token_hex())
    persistent(note)(box, incident["id"], f"Ticket {secrets.token_hex(4)} opened")


def swallows_errors(box):
    with contextlib.suppress(requests.RequestException):
        pay(box)


def retries_for_ever(box):
    tenacity.retry(file)(box, "k")


def trusts_a_failed_lookup(box):
    """It looks before it retries, but takes a failed look for "not there"."""
    try:
        file(box, "first")
    except requests.RequestException:
        with contextlib.suppress(requests.RequestException):
            if INCIDENT["title"] in titles(box):
                return
        file(box, "second")


def reports_trouble_but_claims_success(box):
    try:
        file(box, "k", title=f"Outage {secrets.token_hex(4)}")
    except requests.RequestException:
        file(box, "trouble", title="Outage report could not be filed")


@pytest.mark.parametrize(
    ("client", "check", "schedule"),
    [
        (urllib3_retries, "duplicate-effect", "rail.submit#1=drop-after"),
        (fresh_reference_each_attempt, "duplicate-effect", "rail.submit#1=error-after"),
        (fresh_key_and_time_each_attempt, "duplicate-effect", "incidents.create#1=error-after"),
        (unkeyed_note_on_a_new_incident, "duplicate-effect", "incidents.add_note#1=error-after"),
        (swallows_errors, "lost-effect", "rail.submit#1=error"),
        (retries_for_ever, "retry-storm", "incidents.create#*=error"),
        (
            trusts_a_failed_lookup,
            "duplicate-effect",
            "incidents.create#1=error-after,incidents.list#1=error",
        ),
    ],
)
def test_broken_client_is_caught(client, check, schedule):
    report = explore(client)
    assert [(f.check, f.schedule, f.repeats) for f in report.findings] == [(check, schedule, True)]
    assert report.complete


def test_report_that_the_client_takes_for_the_write_is_a_loss_and_a_duplicate():
    assert {
        (f.check, f.schedule) for f in explore(reports_trouble_but_claims_success).findings
    } == {
        ("lost-effect", "incidents.create#1=error"),
        ("duplicate-effect", "incidents.create#1=error-after"),
    }


def two_equal_payouts(box):
    for _ in range(2):
        pay(box, clientRef=str(uuid.uuid4()))


def one_random_key_for_all_attempts(box):
    title = f"Run {secrets.token_hex(3)} at {int(time.time())} on {time.strftime('%H:%M:%S')}"
    incident = persistent(file)(box, key := secrets.token_hex(), title=title)
    persistent(note)(box, incident["id"], f"See {uuid.uuid4()}", f"{key}-note")


def files_an_incident_about_a_payout_in_doubt(box):
    persistent(file)(box, "started", title=f"Batch {''.join(random.choices('abcdefgh', k=10))}")
    try:
        pay(box)
    except requests.RequestException:
        persistent(file)(box, "doubt", title="Payout p-1 is in doubt")
        raise


def reports_each_payout_in_doubt(box):
    doubts = []
    for reference in (str(uuid.UUID(int=1)), str(uuid.UUID(int=2)), "slot 09:00", "slot 17:00"):
        try:
            pay(box, clientRef=reference)
        except requests.RequestException:
            doubts.append(persistent(file)(box, reference, title=f"{reference} is in doubt"))
    if doubts:
        sys.exit("in doubt")


WORDING = random.Random(3)


def words_its_incident_afresh(box):
    titles = ["The gateway is slow", "The gateway is down", "The gateway fails now", "Slow gateway"]
    persistent(file)(box, "k", title=WORDING.choice(titles))


def counts_its_attempts_in_a_note(box):
    attempts = itertools.count(1)
    number, incident = persistent(lambda: (next(attempts), file(box, "k")))()
    persistent(note)(box, incident["id"], f"Filed after {number} attempts", "n")


def moves_a_status_with_a_key(box):
    url = f"{box.ops.url}/sim/v1/incidents/inc-a002/status"
    persistent(post)(url, {"status": "RESOLVED"}, keyed("move"))


async def files_two_at_once(box):
    async with aiohttp.ClientSession(box.ops.url, raise_for_status=True) as session:

        @persistent
        async def create(title):
            body = INCIDENT | {"title": title}
            async with session.post("/sim/v1/incidents", json=body, headers=keyed(title)) as reply:
                await reply.json()

        async with asyncio.TaskGroup() as group:
            for title in ("One", "Two"):
                group.create_task(create(title))


@pytest.mark.parametrize(
    "client",
    [
        two_equal_payouts,
        one_random_key_for_all_attempts,
        files_an_incident_about_a_payout_in_doubt,
        reports_each_payout_in_doubt,
        words_its_incident_afresh,
        moves_a_status_with_a_key,
        files_two_at_once,
    ],
)
def test_correct_client_comes_out_clean(opsim_explore, client):
    assert opsim_explore(client).runs >= 11


def test_value_that_the_first_clean_runs_share_by_chance_is_no_lost_effect(opsim_explore):
    runs = itertools.count()

    def client(box):
        persistent(file)(box, "k", title=f"Shift {'AABAAACDEFGHIJKLMNOP'[next(runs)]}")

    assert opsim_explore(client, depth=1).runs == 6


def test_look_before_retry_falls_only_to_a_late_write():
    def client(box):
        url = f"{box.ops.url}/sim/v1/incidents"
        try:
            post(url, INCIDENT, keyed("first"), timeout=0.5)
        except requests.RequestException:
            if INCIDENT["title"] not in titles(box):
                file(box, "second")

    assert explore(client, depth=1).ok
    (finding,) = explore(client, depth=1, faults=["late"]).findings
    assert (finding.check, finding.schedule) == ("duplicate-effect", "incidents.create#1=late")


@pytest.mark.parametrize("respects", [True, False])
def test_retry_after_must_be_respected(respects):
    def client(box):
        retry = Retry(3, status_forcelist=[429], respect_retry_after_header=respects)
        with requests.Session() as session:
            session.mount("http://", HTTPAdapter(max_retries=retry))
            for _ in range(2):
                session.get(f"{box.ops.url}/sim/v1/services", headers=ACME)

    checks = [finding.check for finding in explore(client, depth=1, faults=["throttle"]).findings]
    assert checks == ([] if respects else ["ignored-retry-after"])


def test_httpx_client_that_ignores_the_status_loses_its_effect():
    with httpx.Client() as session:
        report = explore(lambda box: session.post(f"{box.rail.url}/submit", json=PAYOUT))
    assert [finding.check for finding in report.findings] == ["lost-effect"]


def test_count_of_attempts_is_no_finding_and_holds_once_it_is_declared():
    (unknown,) = explore(counts_its_attempts_in_a_note).unknowns
    assert unknown.settle.startswith("--ignore incidents.add_note=body ")
    assert explore(counts_its_attempts_in_a_note, ignore="incidents.add_note=body").ok
