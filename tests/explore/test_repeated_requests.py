"""A search repeats its requests, and what is worked out for one must be right for the next."""

import secrets

import pytest

from opsim.errors import ExploreError
from opsim.judge import baseline, noise
from opsim.standin import Standin, app, routing
from opsim.testing import sandbox
from tests.explore.shop import DOCUMENT, ORDER, SHOP, Api, explore_shop, key, outcome

ROWS = {"rows": [{"sku": f"item-{n}", "cents": n} for n in range(10_000)]}


def calls_made(*requests):
    with sandbox() as box:
        api = Api(box.standin(SHOP).url)
        for request in requests:
            api.shrug(*request)
        return box.journal.entries()


def test_what_a_test_changes_in_a_call_does_not_reach_another_sandbox():
    request = "POST", "/orders", ORDER | {"ref": "changed by a test"}
    (first,) = calls_made(request)
    first.input["body"]["cents"] = 1
    assert first.request
    (second,) = calls_made(request)
    assert (second.input["body"]["cents"], second.request.meaning["body.cents"]) == (4200, "4200")


def test_one_body_makes_another_resource_for_each_create_and_tenant():
    requests = [("POST", "/orders", ORDER, {"X-Tenant-Id": tenant}) for tenant in "aab"]
    ids, again = ([c.output["body"]["id"] for c in calls_made(*requests)] for _ in range(2))
    assert len(set(ids)) == 3
    assert ids == again


def test_one_request_is_read_by_each_operations_own_rule_for_keys():
    def client(api):
        api.resend("POST", "/mail", {"to": "ann"}, key())

    keyed = Standin(openapi=DOCUMENT, key=["headers.idempotency-key"])
    assert outcome(explore_shop(client, keyed, depth=1)) == "held"
    assert outcome(explore_shop(client, depth=1)) == "unknown"


def test_calls_with_one_large_body_share_one_copy_of_it():
    (first,), (second,) = (calls_made(("POST", "/mail", ROWS)) for _ in range(2))
    assert first.input["body"] is second.input["body"]
    assert first.input.sent.body is second.input.sent.body
    assert first.request is second.request


def test_search_does_not_scan_a_large_body_in_each_run(monkeypatch):
    scanned, recognise = [], routing.recognise

    def counting(request, body):
        scanned.append(len(body))
        return recognise(request, body)

    monkeypatch.setattr(routing, "recognise", counting)
    monkeypatch.setattr(baseline, "tokens_in", lambda _: pytest.fail("no write mentions an id"))
    body = ROWS | {"scanned": True}
    report = explore_shop(lambda api: api.resend("POST", "/mail", body), depth=1)
    assert outcome(report) == "duplicate-effect"
    assert sum(map(bool, scanned)) == 1


def test_closed_standin_lets_go_of_its_resources():
    with sandbox() as box:
        served = box.standin(SHOP)
        Api(served.url).call("PUT", "/files/a", b"content")
        assert served.service.memory
    assert served.service.memory is None


def test_body_past_the_limit_stops_the_search_and_names_the_limit(monkeypatch):
    monkeypatch.setattr(app, "MAX_BODY_BYTES", 2**20)
    with pytest.raises(ExploreError, match="the body is larger than 1 MiB"):
        explore_shop(lambda api: api.shrug("PUT", "/files/a", bytes(2**20 + 1)))


def test_words_of_an_upload_that_varies_are_not_listed(monkeypatch):
    def refusing_uploads(values):
        assert not any("method" in value for value in values.values() if value)
        return first_seen(values)

    def client(api):
        api.resend("PUT", "/files/a", b"\xff" * 2**17 + secrets.token_bytes())

    first_seen = noise._first_seen
    monkeypatch.setattr(noise, "_first_seen", refusing_uploads)
    assert outcome(explore_shop(client, depth=1)) == "held"
