"""Every host here ends in `.test`, so that not even a bug can send a call to anybody."""

import contextlib
import json
import sys
from pathlib import Path

from opsim.interception import Hosts
from opsim.testing import sandbox
from tests.support import run

HERE = Path(__file__).parent
PAY, CLIENTS = HERE / "pay.yaml", HERE / "clients"
ORIGIN = "https://api.pay.test"
CURL = ["curl", "-fsS", "-d", "", f"{ORIGIN}/v1/charges"]


def python(library, origin=ORIGIN):
    return [sys.executable, CLIENTS / "pay.py", library, origin]


def explore(*arguments, **options):
    done = run("opsim", "explore", "--json", "--no-ops", *arguments, **options)
    assert "Traceback" not in done.stderr.replace("| Traceback", ""), done.stderr
    return json.loads(done.stdout)


def checks(report):
    return [finding["check"] for finding in report["findings"]]


@contextlib.contextmanager
def the_world(*standins):
    """A sandbox that plays the real hosts, and the variables of a user whose proxy leads there."""
    with sandbox() as world:
        for settings in standins:
            world.standin(**settings)
        variables = world.interceptor.environment(Hosts())
        yield (
            world,
            {name: variables[name] for name in ("http_proxy", "https_proxy", "SSL_CERT_FILE")},
        )
