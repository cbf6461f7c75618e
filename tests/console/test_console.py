import contextlib
import json
import os
import re
import subprocess
import sys
from urllib.parse import quote, urlsplit

import pytest
import requests
from playwright.sync_api import expect

from tests.support import ACME, INCIDENT, Served, eventually, keyed, send

pytestmark = pytest.mark.once

MARKUP = "<img src=x onerror=alert(1)></script><u>hi</u>"
API = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {
        "/orders": {"post": {"operationId": "order", "responses": {"201": {"description": "Made"}}}}
    },
}


@pytest.fixture
def standin_arguments(tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(API))
    return "standin", "--openapi", tmp_path / "api.json"


def rules(served, **options):
    return served.get("/sim/admin/rules", **options).json()


def run_line(form, **env):
    line = form.locator("code").text_content()
    done = subprocess.run(["bash", "-c", line], capture_output=True, env=os.environ | env)
    return done.stdout.decode()


def test_lost_reply_and_repeated_effect_stand_out_as_they_happen(console, simulator):
    expect(console.get_by_text("No calls yet")).to_be_visible()
    simulator.post("/sim/admin/rules", json={"fault": "drop", "phase": "after", "times": 1})
    with contextlib.suppress(requests.ConnectionError):
        simulator.create("a")
    simulator.create("a")
    simulator.create("b")
    expect(console.locator(".call .changed")).to_contain_text(
        ["created again", "no effect: a replay", "reply lost"]
    )
    expect(console.locator(".call.lost")).to_contain_text(re.compile("drop after.*closed"))
    expect(console.locator(".call.repeated")).to_have_count(1)
    expect(console.locator(".rule .fired")).to_have_text("fired 1 of 3, spent")
    assert len(simulator.journal()) == 3  # and none of the page's own


def test_open_call_completes_in_place_and_holds_the_list(console, simulator):
    simulator.post("/sim/admin/rules", json={"fault": "hang", "phase": "after", "times": 1})
    with send(simulator.url, "/sim/v1/incidents", INCIDENT, keyed("a")):
        console.get_by_text("in flight").click()
        expect(console.locator(".bodies")).to_contain_text("Nothing yet.")
    expect(console.locator(".call.lost .bodies")).to_contain_text("Nothing.")
    simulator.create("b")
    expect(console.locator("#follow")).to_have_text("Resume (1 newer)")
    expect(console.locator(".call")).to_have_count(1)
    console.click("#follow")
    expect(console.locator(".call")).to_have_count(2)


def test_filters_and_pages_reach_the_whole_journal(console, simulator):
    simulator.create()
    simulator.get("/sim/v1/services", headers={"X-Tenant-Id": "globex"})
    for _ in range(60):
        simulator.get("/sim/v1/services", headers=ACME)
    expect(console.locator("#position")).to_have_text("50 calls shown · 12 older")
    console.click("#older")
    expect(console.locator(".call")).to_have_count(12)
    console.get_by_label("Filter by tenant").fill("globex")
    expect(console.locator(".call .tenant")).to_have_text(["globex"])
    expect(console.locator("#world-tenant")).to_have_value("globex")
    console.get_by_label("Filter by tenant").fill("")
    console.get_by_label("Search calls").fill("incidents.*")
    expect(console.locator(".call .asked b")).to_have_text(["incidents.create"])
    console.get_by_label("Search calls").fill("incidents.delete")
    expect(console.locator("#no-calls")).to_have_text("No call matches.")


def test_calls_leave_with_their_tenant_and_with_a_reset(console, simulator):
    simulator.create()
    simulator.get("/sim/v1/services", headers={"X-Tenant-Id": "globex"})
    expect(console.locator(".call")).to_have_count(2)
    simulator.put("/sim/admin/tenants/acme", json={"services": ["printer"]})
    expect(console.locator(".call .tenant")).to_have_text(["globex"])
    expect(console.locator("#services b")).to_have_text(["printer"])
    console.once("dialog", lambda question: question.dismiss())
    console.get_by_role("button", name="Reset everything").click()
    assert simulator.journal()
    console.once("dialog", lambda question: question.accept())
    console.get_by_role("button", name="Reset everything").click()
    expect(console.locator(".call")).to_have_count(0)
    expect(console.locator("#services")).to_contain_text("payment-gateway")


def test_numbers_keep_their_digits(console, simulator):
    simulator.post("/x", data=f'{{"price":10.10,"rate":1e3,"serial":{10**22 + 1}}}')
    expect(console.locator(".call summary")).to_contain_text("price=10.10")
    console.locator(".call summary").click()
    for shown in ('"price": 10.10', '"rate": 1e3', f'"serial": {10**22 + 1}'):
        expect(console.locator(".bodies")).to_contain_text(shown)


def test_markup_in_a_title_a_header_or_a_path_stays_text(console, simulator):
    headers = keyed("a") | {"X-Note": MARKUP, "Authorization": "Bearer hunter2"}
    simulator.post("/sim/v1/incidents", headers=headers, json=INCIDENT | {"title": MARKUP})
    simulator.post(f"/{quote(MARKUP)}?api_key=hunter2", json={"id": 2**63 - 1})
    expect(console.locator(".call")).to_have_count(2)
    for summary in console.locator(".call summary").all():
        summary.click()
    stray, created = console.locator(".bodies").all()
    expect(stray).to_contain_text(f"POST /{MARKUP}")
    expect(stray).to_contain_text(str(2**63 - 1))
    expect(created).to_contain_text(f"x-note: {MARKUP}")
    expect(console.locator("#incidents b").first).to_have_text(MARKUP)
    expect(console.locator("img, u")).to_have_count(0)
    assert "hunter2" not in console.content()


def test_control_and_its_curl_line_do_the_same(console, simulator):
    form = console.locator("#add-rule")
    form.locator("[name=fault]").select_option("error")
    form.get_by_text("More fields").click()
    for name, text in {"on": "incidents.*", "status": "502", "seed": str(2**62 + 1)}.items():
        form.locator(f"[name={name}]").fill(text)
    form.get_by_role("button", name="Add rule").click()
    expect(console.locator(".rule")).to_contain_text(f"seed={2**62 + 1} status=502")
    run_line(form)
    clicked, curled = rules(simulator)
    assert clicked | {"id": curled["id"]} == curled
    expect(console.locator(".rule")).to_have_count(2)
    run_line(console.locator(".rule").first)
    console.get_by_label(f"Remove {curled['id']}").click()
    eventually(lambda: rules(simulator) == [])


def test_mode_is_set_shown_and_cleared(console, simulator):
    form = console.locator("#set-mode")
    form.locator("[name=mode]").select_option("flaky")
    form.locator("[name=errorRate]").fill("1")
    form.locator("[name=tenant]").fill("acme")
    assert run_line(form) == "flaky"
    expect(console.locator("#mode")).to_have_text("flaky for acme")
    assert simulator.create().status_code == 503
    console.get_by_role("button", name="Clear rules and mode").click()
    expect(console.locator("#mode")).to_have_text("none")
    form.locator("[name=mode]").select_option("outage")
    form.get_by_role("button", name="Set mode").click()
    expect(console.locator("#mode")).to_have_text("outage for acme")


def test_refusal_is_shown_and_typed_text_stays_one_word_for_the_shell(console):
    form, text = console.locator("#add-rule"), "a'; echo $(echo b) `echo c` !d"
    form.locator("[name=on]").fill(text)
    form.get_by_role("button", name="Add rule").click()
    expect(form.get_by_role("alert")).to_contain_text(text)
    assert json.loads(run_line(form))["message"] == form.get_by_role("alert").text_content()


def test_calls_and_rules_work_by_keyboard(console, simulator):
    simulator.create("a")
    simulator.create("b")
    expect(console.locator(".call")).to_have_count(2)
    for _ in range(10):
        if not console.locator(".call summary:focus").count():
            console.keyboard.press("Tab")
    console.keyboard.press("ArrowDown")
    console.keyboard.press("Enter")
    expect(console.locator(".call[open]")).to_contain_text("idempotency-key: a")
    console.locator(".skip").press("Enter")
    for key in ("Tab", "r", "Tab", "Tab", "3", "Enter"):
        console.keyboard.press(key)
    expect(console.locator(".rule .what")).to_contain_text(re.compile("rst before.*times=3"))


def test_page_follows_the_colour_setting_and_fits_a_phone(console, simulator):
    simulator.create()
    expect(console.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
    console.emulate_media(color_scheme="dark")
    expect(console.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    console.set_viewport_size({"width": 360, "height": 700})
    console.locator(".call summary").click()
    assert console.evaluate("document.documentElement.scrollWidth") == 360


def test_token_is_asked_for_and_never_shown(page, standin_arguments):
    token = "s3cret-é"
    with Served(*standin_arguments, "--admin-port", 0, env={"SIM_ADMIN_TOKEN": token}) as served:
        address = re.search(r"http://\S+/sim/admin/", served.stderr)[0]
        for path in ("timeline", "fault-kinds", "journal"):
            assert requests.get(address + path).status_code == 401
        page.goto(address)
        page.get_by_label("SIM_ADMIN_TOKEN").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("The server refused that token.")).to_be_visible()
        page.get_by_label("SIM_ADMIN_TOKEN").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#link")).to_have_text("Live")
        assert run_line(page.locator("#set-mode"), SIM_ADMIN_TOKEN=token) == "outage"
        stored = page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
        assert "s3cret" not in page.content() + page.url + stored


def test_stand_ins_console_has_no_tenants_and_outlives_a_restart(page, standin_arguments):
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    with Served(*standin_arguments) as served:
        page.goto(f"{served.url}/sim/admin")
        for _ in range(2):
            served.post("/orders", json={"item": "old"})
        page.locator(".call.repeated summary").click()
        expect(page.locator(".call[open]")).to_contain_text("accepted again")
        expect(page.locator("#world")).to_be_hidden()
    expect(page.locator("#link")).to_have_text("No answer from the server")
    port = urlsplit(served.url).port
    command = [sys.executable, "-m", "opsim", *standin_arguments, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as again:
        try:
            expect(page.locator("#link")).to_have_text("Live")
            served.post("/orders", json={"item": "new"})
            expect(page.locator(".call .asked small")).to_have_text(["item=new"])
        finally:
            again.terminate()
    assert hosts == {f"127.0.0.1:{port}"}
