import pytest
from playwright.sync_api import expect

from tests.agents.support import scripted
from tests.support import run

pytestmark = pytest.mark.once


def test_page_of_scores_draws_each_distinct_failure(page, tmp_path):
    path = tmp_path / "scores.html"
    scenarios = "builtin/lost-reply", "builtin/look-alikes"
    agent = scripted("new-key")
    run("opsim", "eval", *scenarios, "--trials", 2, "--html", path, "--", *agent)

    page.goto(path.as_uri())

    expect(page.locator(".verdict h2")).to_have_text("1 of 2 scenarios passed")
    expect(page.locator("figure")).to_have_count(1)
    expect(page.locator(".call.repeated")).to_contain_text("created again")
