"""The main paths of the console and the report, again in Firefox."""

import contextlib
import re
import shutil
import signal

import pytest
import requests

from opsim.views import render_page
from tests.console.firefox import ARROW_DOWN, ENTER, TAB, start_firefox
from tests.console.test_console_use import PARCELS, add_rule, list_services
from tests.console.test_report import MARKUP, create_with, explored, pay, paying
from tests.support import INCIDENT, Served, eventually

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("firefox") / "log"


@pytest.fixture(scope="module")
def _firefox(log):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program or not (driver := shutil.which("geckodriver")):
        pytest.skip("not installed: Firefox or geckodriver")
    with start_firefox(program, driver, log) as firefox:
        yield firefox


@pytest.fixture
def firefox(_firefox, log):
    """A window in which a script's error fails the test."""
    start = len(log.read_text())
    yield _firefox
    assert not re.findall(r"JavaScript error: (?:http|file):.*", log.read_text()[start:])


@pytest.fixture
def console(firefox, simulator):
    firefox.open(f"{simulator.url}/sim/admin/")
    firefox.expect("#link", "Live")
    return firefox


@pytest.fixture
def show(firefox, tmp_path):
    def show(report):
        (path := tmp_path / "report.html").write_text(render_page(report))
        firefox.open(path.as_uri())

    return show


def test_lost_reply_and_repeat_show_and_the_list_works_by_keyboard(console, simulator):
    add_rule(simulator, fault="drop", phase="after", times=1)
    with contextlib.suppress(requests.ConnectionError):
        simulator.create("a")
    simulator.create("b")
    console.expect(".call .changed", "created again", "reply lost")
    console.expect("#incidents li:first-child", INCIDENT["title"])
    console.type(".call summary", ARROW_DOWN)
    console.type(":focus", TAB)
    console.expect("#newer:focus", "Newer")
    console.click(".call.repeated a")
    console.expect(".call .changed", "reply lost")
    console.type(".call summary", ENTER)
    console.expect(".call[open] .bodies", "idempotency-key: a")
    assert len(simulator.journal()) == 2  # and none of the page's own


def test_old_call_is_found_as_it_was_sent_and_a_reload_keeps_it(console, simulator):
    simulator.post("/x?q=a%26b%3Dc", data='{"city":"Reykjavik","2":1.0,"1":9007199254740993}')
    list_services(simulator, 60)
    console.type("[name=search]", "reykjavik")
    console.expect(".call", "Reykjavik")
    eventually(lambda: "reykjavik" in console.evaluate("html", "location.hash")[0])
    console.send("/refresh")
    console.expect(".call", "Reykjavik")
    console.click(".call summary")
    console.expect(".bodies section:first-child", "POST /x?q=a%26b%3Dc")
    console.expect(".bodies section:first-child", '"2": 1.0,\n  "1": 9007199254740993')


def test_page_turns_start_at_the_top_and_none_is_dropped(console, simulator):
    list_services(simulator, 160)
    console.expect("#position", "110 older")
    console.evaluate("#calls", "it.scrollTo(0, 9999)")
    console.evaluate("#older", "[it.click(), it.click()]")
    console.expect("#position", "· 10 older")
    assert console.evaluate("#calls", "it.scrollTop") == [0]
    console.click("#follow")
    console.expect("#position", "110 older")


def test_rule_keeps_its_phase_and_a_double_click_acts_once(console, simulator):
    console.click("[name=phase] [value=after]")
    for fault in ("late", "drop"):
        console.click(f"[name=fault] [value={fault}]")
    console.type("#add-rule [name=tenant]", "acmee")
    console.double_click("#add-rule > button", pause_ms=0)
    console.expect(".rule .what", "drop after")
    console.expect(".rule .hint", "There is no tenant acmee")
    add_rule(simulator, fault="rst")
    console.expect(".rule .what", "drop after", "rst")
    console.double_click(".rule > button", pause_ms=250)
    console.expect(".rule .what", "rst")
    assert [rule["fault"] for rule in simulator.get("/sim/admin/rules").json()] == ["rst"]


def test_stand_in_asks_for_its_token_shows_resources_and_is_not_live_when_frozen(firefox):
    with Served("standin", "--openapi", PARCELS, env={"SIM_ADMIN_TOKEN": "s3cret"}) as served:
        served.post("/v1/parcels", json={"city": "Lyon", "grams": 5})
        firefox.open(f"{served.url}/sim/admin/")
        firefox.type("#login[open] #token", "s3cret" + ENTER)
        firefox.expect("#resources summary", "Lyon")
        served.process.send_signal(signal.SIGSTOP)
        try:
            firefox.expect("#link", "Waiting for the server")
        finally:
            served.process.send_signal(signal.SIGCONT)
        firefox.expect("#link", "Live")


def test_finding_opens_with_its_calls_and_a_red_cell_leads_back_to_it(firefox, show):
    show(explored(paying(2), depth=1))
    firefox.expect(".finding:nth-of-type(1) h2", "currency=EUR took effect twice")
    assert firefox.is_on_screen(".call.repeated")
    lines = firefox.evaluate("figure:first-child .actor", "it.getBoundingClientRect().x")
    starts = firefox.evaluate("figure:first-child .asked", "it.getBoundingClientRect().x")
    assert starts[0] == pytest.approx(lines[0], abs=2)
    firefox.click("a[href='#tried']")
    firefox.click("[title^='rail.submit#2=error-after:']")
    firefox.expect(".next .command", "rail.submit#2=error-after")
    assert firefox.is_on_screen(".next .answer")
    firefox.click(".next .answer a")
    firefox.expect(".finding:target .headline", "duplicate-effect")


def test_passing_replay_is_not_green_and_draws_its_run_with_text_as_written(firefox, show):
    title = "山田\u3000太郎 5\u202f000 €"
    show(explored(create_with("aa", title, Note=MARKUP), replay="incidents.create#1=drop-after"))
    firefox.expect(".verdict.warn h2", "No finding in this one schedule")
    firefox.expect("figure:first-child .changed", "reply lost", "a replay")
    firefox.expect("figure:first-child .asked", title, title)
    firefox.click(".call summary")
    firefox.expect(".call[open] .bodies", MARKUP)
    firefox.expect("img")


def test_search_that_was_cut_short_has_no_verdict_and_shows_what_is_left(firefox, show):
    show(explored(pay, max_runs=2))
    firefox.expect(".verdict.warn h2", "No verdict")
    firefox.expect(".gaps", "--max-runs 2")
    firefox.expect(".partial", "went untried")
    assert firefox.texts("table .untried")
