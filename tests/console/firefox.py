"""Firefox through geckodriver's WebDriver API. Playwright can drive only a build of its own."""

import contextlib
import os
import re
import subprocess

import requests

from tests.support import eventually

TAB, ENTER, ARROW_DOWN = "\ue004", "\ue007", "\ue015"

_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
_PREFERENCES = {
    # The pages are at 127.0.0.1 or in files, so Firefox needs no host name and no other request.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.region.update.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    # A page's errors go to the log.
    "devtools.console.stdout.content": True,
}


@contextlib.contextmanager
def start_firefox(program, driver, log):
    # Without this variable, a release build ignores services.settings.server.
    env = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    command = [driver, "--port", "0", "--profile-root", log.parent]
    with (
        log.open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=out, env=env) as process,
    ):
        try:
            address = eventually(lambda: re.search(r"Listening on (\S+)\n", log.read_text()))[1]
            with contextlib.closing(Firefox(f"http://{address}", program)) as firefox:
                yield firefox
        finally:
            process.terminate()


class Firefox:
    """One window. Elements are named by CSS selectors, and each method waits for its element."""

    def __init__(self, driver_url, program):
        self._url = f"{driver_url}/session"
        options = {"binary": program, "args": ["-headless"], "prefs": _PREFERENCES}
        wanted = {"moz:firefoxOptions": options, "timeouts": {"implicit": 20_000}}
        self._url += "/" + self.send("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def close(self):
        requests.delete(self._url, timeout=120)

    def send(self, path, **body):
        reply = requests.post(self._url + path, json=body, timeout=120)
        assert reply.ok, reply.text
        return reply.json()["value"]

    def open(self, url):
        self.send("/window/rect", width=1400, height=1000)
        self.send("/url", url="about:blank")  # or the same address would not load afresh
        self.send("/url", url=url)

    def evaluate(self, selector, expression):
        """A JavaScript expression's value for each match, which it knows as `it`. Does not wait."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((it) => {expression})"
        return self.send("/execute/sync", script=script, args=[selector])

    def texts(self, selector):
        return self.evaluate(selector, "it.textContent")

    def expect(self, selector, *parts):
        """Wait until there is one match for each part, and its text contains that part."""

        def is_shown():
            texts = self.texts(selector)
            return len(texts) == len(parts) and all(map(str.__contains__, texts, parts))

        with contextlib.suppress(AssertionError):
            return eventually(is_shown)
        raise AssertionError(f"{selector} shows {self.texts(selector)}, not {parts}")

    def is_on_screen(self, selector):
        box = self.evaluate(selector, "it.getBoundingClientRect().toJSON()")[0]
        return box["top"] >= 0 and box["bottom"] <= self.evaluate("html", "innerHeight")[0]

    def click(self, selector):
        self.send(f"/element/{self._find(selector)[_ELEMENT]}/click")

    def double_click(self, selector, pause_ms):
        move = {"type": "pointerMove", "origin": self._find(selector), "x": 0, "y": 0}
        click = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        actions = [move, *click, {"type": "pause", "duration": pause_ms}, *click]
        self.send("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def type(self, selector, text):
        self.send(f"/element/{self._find(selector)[_ELEMENT]}/value", text=text)

    def _find(self, selector):
        return self.send("/element", using="css selector", value=selector)
