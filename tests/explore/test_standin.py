"""Exploring a client of some other API."""

import json
import secrets

import pytest
from aiohttp import web

from opsim.explore import explore
from opsim.testing import sandbox
from tests.explore.test_clients import persistent, post
from tests.support import PAYOUT, Served, run

DOCUMENT = """
openapi: 3.1.0
info: {title: Messages, version: "1"}
paths:
  /token:
    post:
      operationId: token
      responses: &ok
        200: {description: ok, content: {application/json: {schema: {type: object}}}}
  /messages:
    post: {operationId: send, responses: *ok}
"""


@pytest.fixture
def document(tmp_path):
    (path := tmp_path / "messages.yaml").write_text(DOCUMENT)
    return path


def found(report):
    return [(finding.check, finding.operation) for finding in report.findings]


@pytest.mark.parametrize(
    ("key", "header", "duplicate"),
    [
        (lambda: "same", "Idempotency-Key", False),
        (lambda: "same", "X-Request-Key", True),
        (secrets.token_hex, "Idempotency-Key", True),
    ],
)
def test_only_the_same_key_excuses_a_repeat(document, key, header, duplicate):
    def client(box):
        url = box.standin(openapi=document).url
        message = {"text": "Your code is ready", "nonce": secrets.token_hex()}
        persistent(lambda: post(f"{url}/messages", message, {header: key()}))()

    report = explore(client, depth=1, idempotency_header=["Idempotency-Key"])
    assert found(report) == [("duplicate-effect", "send")] * duplicate
    assert report.complete
    if header == "X-Request-Key":
        assert explore(client, depth=1, idempotency_header=header).ok


def test_harmless_post_is_marked_with_read_as_the_finding_says(document):
    token = "curl -sf -X POST $STANDIN_URL/token"
    script = (
        f'test -z "$OPSIM_URL" && ({token} || {token}) && curl -sf -X POST $STANDIN_URL/messages'
    )
    command = "--openapi", document, "--depth", 1, "--", "sh", "-c", script
    no_postgres = {"SIM_POSTGRES": "/nowhere"}
    flagged = run("opsim", "explore", "--json", *command, env=no_postgres)
    (finding,) = json.loads(flagged.stdout)["findings"]
    assert (finding["operation"], "--read" in finding["cure"]) == ("token", True)
    assert f"--openapi {document}" in finding["replay"]
    assert run("opsim", "explore", "--read", "tok*", *command, env=no_postgres).returncode == 0


def test_key_is_no_excuse_where_the_upstream_acted_twice():
    with Served("--rail.stub.duplicate-ack-rate=1", module="railstub") as rail:

        def client(box):
            url = box.standin(upstream=rail.url).url
            persistent(post)(f"{url}/submit", PAYOUT, {"Idempotency-Key": "same"})

        assert found(explore(client, depth=1)) == [("duplicate-effect", "POST /submit")]


def test_upstream_that_honours_the_key_comes_out_clean():
    orders = {}

    async def order(request):
        order_id = orders.setdefault(request.headers["Idempotency-Key"], secrets.token_hex(4))
        return web.json_response({"id": order_id, "requestId": f"r-{secrets.token_hex(4)}"})

    async def ship(request):
        return web.json_response({"shipped": request.match_info["id"]})

    app = web.Application()
    app.add_routes([web.post("/orders", order), web.post("/orders/{id}/ship", ship)])
    with sandbox() as real:
        upstream = real.serve(app)

        def client(box):
            url, key = box.standin(upstream=upstream).url, {"Idempotency-Key": secrets.token_hex()}
            order_id = persistent(post)(f"{url}/orders", {"item": "book"}, key)["id"]
            persistent(post)(f"{url}/orders/{order_id}/ship", {}, key)

        # The second reply names nothing that was made, so only the user can vouch for its key.
        (unknown,) = explore(client, depth=1).unknowns
        assert unknown.settle.startswith("--key 'POST /orders/{}/ship=headers.idempotency-key' ")
        report = explore(client, key="POST /orders/{}/ship=headers.idempotency-key")
    assert report.ok, str(report)
    assert any("POST /orders/{}/ship#1=drop-after" in str(t.schedule) for t in report.trials)
