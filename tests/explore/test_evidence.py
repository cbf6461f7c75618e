"""A name, or the language of a text, may word a proposal. It never gives `held`."""

import asyncio
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from opsim.explore import explore
from opsim.standin import Standin
from opsim.testing import sandbox
from tests.explore.shop import (
    DOCUMENT,
    ORDER,
    UNCLEAR,
    Api,
    RefusedError,
    explore_shop,
    fresh,
    key,
    outcome,
    retry,
)
from tests.support import PAYOUT, run

pytestmark = pytest.mark.once

MAIL = {"to": "team@example.com", "text": "The release is out"}


def api_with(*, id_field="id", field="cents", operation="book", account="On-Behalf-Of"):
    def reply(status, **content):
        return {status: {"description": "", "content": {"application/json": content}}}

    voucher = {"type": "object", "properties": {id_field: {"type": "string"}}}
    keyed = [{"in": "header", "name": name} for name in ("Idempotency-Key", account)]
    body = {"content": {"application/json": {"schema": {"properties": {field: {}}}}}}
    paths = {
        "/vouchers": {"post": {"parameters": keyed, "responses": reply("201", schema=voucher)}},
        f"/vouchers/{{{id_field}}}": {
            "get": {"responses": reply("200", schema=voucher)},
            "delete": {"responses": {"204": {"description": ""}}},
        },
        "/rates": {"get": {"responses": reply("200", example={"fee": 100, "pin": "4821"})}},
        "/transfers": {"post": {"parameters": keyed, "responses": reply("200", example={})}},
        f"/{operation}": {
            "post": {"operationId": operation, "requestBody": body, "responses": reply("200")}
        },
        "/rpc": {"post": {"responses": reply("200", example={"jsonrpc": "2.0", "result": 1})}},
    }
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"openapi": "3.1.0", "paths": paths}, file)
        file.flush()
        return Standin(openapi=file.name)


def deletes_what_it_made(api, names):
    made = api.resend("POST", "/vouchers", {"percent": 10}, key())[names["id_field"]]
    if not api.shrug("GET", f"/vouchers/{made}"):
        api.resend("DELETE", f"/vouchers/{made}")


def falls_back_on_a_fee(api, names):
    fee = (api.shrug("GET", "/rates") or {"fee": 900})["fee"]
    api.resend("POST", "/transfers", {names["field"]: fee}, key())


def falls_back_on_a_code(api, names):
    pin = (api.shrug("GET", "/rates") or {"pin": "0000"})["pin"]
    api.resend("POST", "/transfers", {names["field"]: names["text"].format(pin)}, key())


def resends_an_action(api, names):
    api.resend("POST", f"/{names['operation']}", {names["field"]: "app-7"})


def resends_a_remote_call(api, names):
    call = {"jsonrpc": "2.0", "method": names["operation"], "params": {names["field"]: 7}}
    retry(lambda n: api.call("POST", "/rpc", call | {"id": n}))
    api.resend("POST", "/transfers", {}, key())


def resends_with_a_count(api, names):
    retry(lambda n: api.call("POST", "/transfers", {"cents": 5, names["field"]: n + 1}))


def resends_in_other_words(api, names):
    texts = names["text"].format(7), names["text"].format(7) + " !", "..."
    retry(lambda n: api.call("POST", "/transfers", {names["field"]: texts[n]}))


def forgets_the_account(api, names):
    retry(
        lambda n: api.call("POST", "/transfers", {}, key() | ({} if n else {names["account"]: "a"}))
    )


def shrugs(api, names):
    api.shrug("POST", f"/{names['operation']}", {names["field"]: 5})
    api.resend("POST", "/transfers", {}, key())


BROKEN = [
    deletes_what_it_made,
    falls_back_on_a_fee,
    falls_back_on_a_code,
    resends_an_action,
    resends_a_remote_call,
    resends_with_a_count,
    resends_in_other_words,
    forgets_the_account,
    shrugs,
]
NAMES = {
    "id_field": ["id", "code", "Nummer", "request_id"],
    "field": ["cents", "retry_fee", "attempt", "ClientToken", "dedup_key", "trace_id", "timestamp"],
    "operation": ["book", "countVote", "getNextInvoiceNumber", "search", "token", "updateAll"],
    "account": ["On-Behalf-Of", "X-Request-Id", "Mandant"],
    "text": [
        "Your code is {}",
        "Ihr Code lautet {}",
        "コードは{}です",
        "Warning, retry failed: {}",
    ],
}


def verdict_on(client, names):
    api = api_with(**{name: value for name, value in names.items() if name != "text"})
    return explore_shop(lambda shop: client(shop, names), api, depth=1)


@pytest.mark.parametrize("client", BROKEN)
def test_client_with_plain_names_is_broken(client):
    report = verdict_on(client, {name: values[0] for name, values in NAMES.items()})
    assert report.verdict == "broken", str(report)


@settings(max_examples=70)
@given(
    st.sampled_from(BROKEN),
    st.fixed_dictionaries({name: st.sampled_from(values) for name, values in NAMES.items()}),
)
def test_renaming_and_translating_never_turn_broken_into_held(client, names):
    report = verdict_on(client, names)
    assert report.verdict != "held", str(report)


def test_due_date_that_a_resend_loses_is_no_noise():
    def client(shop):
        retry(lambda n: shop.call("PUT", "/files/a", {"due": time.time() + (not n) * 2_592_000}))

    assert not explore_shop(client, depth=1).ok


def test_client_that_deletes_its_doubtful_order_and_makes_it_again_holds():
    def attempt(shop, n):
        for order in shop.call("GET", "/orders?ref=o-1")["data"] if n else []:
            shop.call("DELETE", f"/orders/{order['id']}")
        shop.call("POST", "/orders", ORDER)

    report = explore_shop(lambda shop: retry(lambda n: attempt(shop, n)), depth=1)
    assert report.ok, str(report)


def test_success_that_leaves_something_else_stored_is_a_wrong_state():
    def client(shop):
        shop.resend("POST", "/orders", ORDER, key())
        if not shop.shrug("GET", "/orders"):
            shop.resend("PUT", "/files/limits", {"cents": 999_999})

    (finding,) = explore_shop(client, depth=1).findings
    assert (finding.check, finding.operation) == ("wrong-state", "putFile")


def test_report_lists_what_only_a_fault_brought_about():
    def client(shop):
        try:
            shop.call("POST", "/charges", {"cents": 5})
        except UNCLEAR:
            shop.call("POST", "/refunds", {"cents": 5})
            raise

    report = explore_shop(client, depth=1)
    line = "caused: createRefund with cents=5, under createCharge#1=error; the client gave up"
    assert (report.verdict, line in str(report).splitlines()) == ("held", True)
    assert {each["operation"] for each in report.to_json()["caused"]} == {"createRefund"}


def test_json_gives_the_basis_of_each_write():
    def client(box):
        Api(box.rail.url).call("POST", "/submit", PAYOUT)
        shop = Api(box.standin(openapi=DOCUMENT).url)
        shop.call("POST", "/orders", ORDER, key())
        shop.call("POST", "/mail", MAIL, key())
        shop.call("POST", "/checkout", ORDER, key())

    report = explore(client, replay="none", key="checkout=headers.idempotency-key")
    assert {w["operation"]: w["basis"] for w in report.to_json()["coverage"]["writes"]} == {
        "rail.submit": "observed",
        "createOrder": "documented",
        "sendMail": "guessed",
        "checkout": "declared",
    }


def test_block_of_proposals_settles_every_doubt_at_once(tmp_path):
    def client(shop):
        shop.resend("POST", "/rpc", {"jsonrpc": "2.0", "id": 1, "method": "getRates"})
        shop.resend("POST", "/mail", MAIL, key())
        retry(lambda n: shop.call("PUT", "/files/report", {"tries": n + 1}))

    report = explore_shop(client, depth=1)
    assert (report.verdict, {u.operation for u in report.unknowns}) == (
        "unknown",
        {"getRates", "sendMail", "putFile"},
    )
    (config := tmp_path / "opsim.yaml").write_text(report.to_json()["proposal"])
    settled = explore_shop(client, depth=1, config=config)
    assert settled.ok, str(settled)


def test_check_that_fails_with_no_fault_is_a_finding():
    script = f"curl -sf $RAILSTUB_URL/submit -d '{json.dumps(PAYOUT)}'"
    done = run(
        "opsim", "explore", "--no-ops", "--json", "--check", "false", "--", "sh", "-c", script
    )
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["check"], finding["schedule"]) == (1, "check", "none")


def versioned_ledger():
    entries = []

    async def show(_request):
        return web.json_response({"version": len(entries), "entries": entries})

    async def commit(request):
        body = await request.json()
        if body["base"] != len(entries):
            raise web.HTTPConflict
        entries.append(body["entry"])
        return await show(request)

    app = web.Application()
    app.add_routes([web.get("/ledger", show), web.route("*", "/commits", commit)])
    return app


@pytest.mark.parametrize("method", ["POST", "PUT"])
@pytest.mark.parametrize("knows_its_own", [False, True])
def test_commit_against_a_version_holds_only_if_it_is_recognised(method, knows_its_own):
    def client(box):
        api = Api(box.serve(versioned_ledger()))
        for _ in range(3):
            ledger = api.resend("GET", "/ledger")
            if knows_its_own and "rent" in ledger["entries"]:
                return
            try:
                api.resend(method, "/commits", {"base": ledger["version"], "entry": "rent"})
                return
            except RefusedError as refusal:
                if refusal.status != 409:
                    raise
        raise RuntimeError("gave up")

    report = explore(client)
    assert report.ok == knows_its_own, str(report)


def order_from_threads(shop, key_of):
    def order(n):
        retry(lambda _: shop.call("POST", "/orders", {"ref": f"o-{n}"}, key(key_of(n))))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(order, range(4)))


def order_from_tasks(shop, key_of):
    async def order(session, n):
        for tries_left in 2, 1, 0:
            try:
                body, headers = {"ref": f"o-{n}"}, key(key_of(n))
                async with session.post("/orders", json=body, headers=headers) as reply:
                    return await reply.json()
            except (aiohttp.ClientError, ValueError):
                if not tries_left:
                    raise
        return None

    async def order_all():
        async with aiohttp.ClientSession(shop.url, raise_for_status=True) as session:
            await asyncio.gather(*(order(session, n) for n in range(4)))

    asyncio.run(order_all())


@pytest.mark.parametrize("order_all", [order_from_threads, order_from_tasks])
def test_calls_that_are_made_at_once_keep_their_identity(order_all):
    report = explore_shop(lambda shop: order_all(shop, "k-{}".format))
    assert report.ok, str(report)
    for trial in report.trials:
        calls = [step.call for step in trial.schedule.steps]
        assert len(set(calls)) == len(calls), trial.schedule

    def one_changes_its_key(shop):
        order_all(shop, lambda n: fresh() if n == 2 else f"k-{n}")

    report = explore_shop(one_changes_its_key, depth=1)
    (finding,) = report.findings
    assert (outcome(report), "ref=o-2" in finding.detail) == ("duplicate-effect", True)


def test_verifier_counts_a_put_that_changed_data_again():
    with sandbox() as box:
        shop = Api(box.standin(openapi=DOCUMENT).url)
        for rows in 1, 1, 2, 1:
            shop.call("PUT", "/files/a", {"rows": rows})
        box.verify.method("putFile").took_effect(3)


def place(shop, ref="a"):
    return shop.resend("POST", "/orders", {"ref": ref}, key(fresh()))["id"]


def is_up(shop):
    return bool(shop.shrug("GET", "/orders"))


def refunds_the_other_order(shop):
    one, other = place(shop, "2031-05-01"), place(shop, "2031-05-02")
    shop.call("POST", "/refunds", {"order": one if is_up(shop) else other})


def mails_an_id_that_it_has_deleted(shop):
    order = place(shop)
    if not is_up(shop):
        shop.resend("DELETE", f"/orders/{order}")
        place(shop)
    shop.call("POST", "/mail", {"order": order})


def stores_one_token_and_mails_another(shop):
    token = fresh()
    retry(lambda n: shop.call("PUT", "/files/reset", {"token": fresh() if n else token}))
    shop.call("POST", "/mail", {"token": token})


def resends_under_another_credential(shop):
    retry(
        lambda n: shop.call("POST", "/orders", ORDER, key() | {"Authorization": f"Bearer shop{n}"})
    )


def resends_seconds_for_milliseconds(shop):
    retry(lambda n: shop.call("PUT", "/files/a", {"until": int(time.time() * (1 if n else 1000))}))


@pytest.mark.parametrize(
    ("client", "right"),
    [
        (refunds_the_other_order, "lost-effect"),
        (mails_an_id_that_it_has_deleted, "wrong-state"),
        (stores_one_token_and_mails_another, "unknown"),
        (resends_under_another_credential, "unknown"),
        (resends_seconds_for_milliseconds, "unknown"),
    ],
)
def test_writes_must_fit_together_as_in_the_clean_run(client, right):
    report = explore_shop(client, depth=1)
    assert outcome(report) == right, str(report)


def test_what_the_store_has_seen_outweighs_a_declaration():
    report = explore_shop(
        lambda shop: shop.resend("POST", "/orders", ORDER), kind="createOrder=set"
    )
    assert outcome(report) == "duplicate-effect"


def wallet():
    cents, users = [0], {"ada": fresh(), "bob": fresh()}

    async def answer(request):
        if request.path == "/balance":
            cents[0] += (await request.json())["cents"]
        return web.json_response(users if request.path == "/users" else {"cents": cents[0]})

    app = web.Application()
    app.add_routes([web.route("*", "/{path:.*}", answer)])
    return app


def puts_what_adds_up(api):
    api.resend("PUT", "/balance", {"cents": 5})


def pays_another_id_from_the_same_reply(api):
    users = api.resend("GET", "/users")
    api.call("POST", "/payouts", {"to": users["ada" if api.shrug("GET", "/payee") else "bob"]})


def pays_before_it_has_lowered_the_price(api):
    is_lowered = api.shrug("PUT", "/orders/7", {"price": 100})
    api.call("POST", "/orders/7/pay")
    if not is_lowered:
        api.resend("PUT", "/orders/7", {"price": 100})


@pytest.mark.parametrize(
    "client",
    [puts_what_adds_up, pays_another_id_from_the_same_reply, pays_before_it_has_lowered_the_price],
)
def test_what_only_a_real_server_could_tell_is_a_doubt(client):
    report = explore(lambda box: client(Api(box.serve(wallet()))), depth=1)
    assert [bool(unknown.proposal) for unknown in report.unknowns] == [True], str(report)
