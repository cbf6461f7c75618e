import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


# For one module only: while it is open, playwright keeps an event loop running on this thread.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("not installed: Chromium")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@pytest.fixture
def page(browser):
    """A tab in which a script's error, or anything that the policy blocks, fails the test."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda said: "Policy" in said.text and problems.append(said.text))
        yield page
    assert not problems


@pytest.fixture
def console(page, simulator):
    page.goto(f"{simulator.url}/sim/admin/")
    expect(page.locator("#link")).to_have_text("Live")
    return page
