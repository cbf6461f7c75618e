"""Unmodified programs, at https addresses."""

import json
import os
import subprocess
import sys

import pytest

from tests.interception.support import CLIENTS, CURL, HERE, ORIGIN, PAY, checks, explore, python
from tests.support import ROOT, needs, needs_namespaces

needs_npm_packages = pytest.mark.skipif(
    not (HERE / "node_modules").exists(), reason="not installed: Node's SDKs, from package.json"
)


def node(library):
    return ["node", CLIENTS / "pay.cjs", library, ORIGIN]


def with_a_lost_reply(command, operation="charge"):
    return explore(
        "--api", f"pay={PAY}", "--replay", f"pay:{operation}#1=drop-after", "--", *command
    )


@pytest.mark.parametrize(
    ("command", "operation"),
    [
        pytest.param(python("stripe"), "charge", id="stripe"),
        pytest.param(python("twilio"), "text", id="twilio"),
        pytest.param(python("boto3"), "SendMessage", id="boto3"),
        pytest.param(python("aiohttp"), "charge", id="aiohttp"),
        pytest.param(["sh", "-c", '"$@" || "$@"', "-", *CURL], "charge", id="curl"),
        pytest.param(node("fetch"), "charge", id="fetch", marks=needs("node")),
    ],
)
def test_second_payment_after_a_lost_reply_is_found(command, operation):
    assert checks(with_a_lost_reply(command, operation)) == ["duplicate-effect"]


@pytest.mark.once
@needs_npm_packages
def test_stripe_for_node_is_safe_only_in_its_own_retries():
    replay = ["--api", f"pay={PAY}", "--run-timeout", 20, "--replay", "pay:charge#1=error-after"]
    assert checks(explore(*replay, "--", *node("stripe"))) == ["duplicate-effect"]
    assert explore(*replay, "--", *node("stripeRetrying"))["verdict"] == "held"


@pytest.mark.once
@needs("javac")
def test_java_is_explored(tmp_path):
    subprocess.run(["javac", "-d", tmp_path, CLIENTS / "Pay.java"], check=True)
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", tmp_path, "Pay", ORIGIN]
    assert checks(with_a_lost_reply(command)) == ["duplicate-effect"]


@pytest.mark.once
@needs("go")
def test_go_is_explored(tmp_path):
    offline = os.environ | {"GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
    subprocess.run(["go", "build", "-o", "pay", CLIENTS / "pay.go"], check=True, env=offline)
    assert checks(with_a_lost_reply([tmp_path / "pay", ORIGIN])) == ["duplicate-effect"]


@pytest.mark.parametrize(
    "command",
    [
        *(
            pytest.param(python(library), id=library)
            for library in ("urllib", "urllib3", "requests", "httpx", "anyio", "uvloop")
        ),
        pytest.param(python("urllib3", "http://api.pay.test"), id="plain"),
        pytest.param(python("requests", "http://API.pay.test."), id="plain by proxy"),
        pytest.param(node("ownBundle"), id="ownBundle", marks=needs("node")),
        pytest.param(node("axios"), id="axios", marks=needs_npm_packages),
    ],
)
def test_library_reaches_the_stand_in_and_meets_its_faults(opsim_sandbox, command):
    opsim_sandbox.standin("pay", openapi=PAY)
    opsim_sandbox.faults.add("drop", phase="after", times=1)
    with opsim_sandbox.intercepting():
        subprocess.run(command, check=True)
    assert [entry.delivered for entry in opsim_sandbox.journal.entries()] == [False, True]


def test_users_own_sitecustomize_and_path_still_work(opsim_sandbox, tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("MINE = 'site'")
    (tmp_path / "own/mine.py").write_text("MINE = 'path'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "own"))
    script = (
        "import sys, mine, sitecustomize as site; "
        "print(site.MINE, mine.MINE, {'opsim', 'ssl'} & set(sys.modules))"
    )
    with opsim_sandbox.intercepting():
        assert subprocess.check_output([sys.executable, "-c", script]) == b"site path set()\n"


@needs("node")
def test_users_own_node_options_still_work(opsim_sandbox, monkeypatch):
    monkeypatch.setenv("NODE_OPTIONS", "--title=mine")
    with opsim_sandbox.intercepting():
        assert subprocess.check_output(["node", "-p", "process.title"]) == b"mine\n"


@needs("java")
def test_users_own_java_options_still_work(opsim_sandbox, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Dmine=yes")
    with opsim_sandbox.intercepting():
        shown = subprocess.run(
            ["java", "-XshowSettings:properties", "-version"], capture_output=True
        )
    assert b"mine = yes" in shown.stderr


@pytest.mark.once
@needs_namespaces
@pytest.mark.parametrize(
    ("script", "found"), [("billing_broken", ["duplicate-effect"]), ("billing", [])]
)
def test_billing_example_is_judged_by_what_stripe_does_with_keys(script, found):
    """It names Stripe's real host, and so runs where there is no network."""
    offline = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    replay = ["--json", "--replay", "stripe:PostCharges#1=drop-after"]
    command = [
        sys.executable,
        "-m",
        "opsim",
        "explore",
        *replay,
        "--",
        sys.executable,
        f"{script}.py",
    ]
    done = subprocess.run([*offline, *command], cwd=ROOT / "examples/billing", capture_output=True)
    assert (done.returncode, checks(json.loads(done.stdout))) == (len(found), found)
