"""Sealing in `explore`, and `record` and `run`."""

import json
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from opsim.explore import ExploreError
from opsim.explore import explore as explore_workflow
from tests.cli.support import invoke
from tests.interception.support import CURL, PAY, checks, explore, the_world
from tests.support import is_alive, run

API = "--api", f"pay={PAY}"
PAY_ONCE = shlex.join(CURL)
CHATTY = "--", "sh", "-c", f"curl -s https://model.test/v1/charges -d ''; {PAY_ONCE}"
TOKEN = "hunter2-is-the-token"
LOG_IN_AND_PAY = """
import requests, urllib3
token = urllib3.request("POST", "https://auth.test/token").json()["access_token"]
for attempt in range(2):
    try:
        url, headers = "https://api.pay.test/v1/charges", {"Authorization": f"Bearer {token}"}
        requests.post(url, json={"session": token}, headers=headers).raise_for_status()
        break
    except requests.ConnectionError:
        pass
else:
    exit(1)
"""


def test_call_to_another_host_makes_the_verdict_unknown_and_is_not_forwarded():
    with the_world({"openapi": PAY, "hosts": ["model.test"]}) as (world, variables):
        report = explore(*API, *CHATTY, env=variables)
        assert not world.journal.entries()
    (unknown,) = report["unknowns"]
    assert (report["verdict"], "model.test" in unknown["reason"]) == ("unknown", True)
    assert all(way in unknown["settle"] for way in ("--api", "--block", "--pass"))


def test_call_that_only_a_fault_brings_out_is_no_pass():
    script = f"{PAY_ONCE} || {{ curl -s https://alerts.test; exit 1; }}"
    assert "alerts.test" in explore(*API, "--", "sh", "-c", script)["unknowns"][0]["reason"]


@pytest.mark.parametrize(
    ("way", "goes_out", "in_file"), [("block", False, False), ("pass", True, True)]
)
def test_host_that_the_user_has_named_leaves_the_verdict_alone(way, goes_out, in_file):
    if in_file:
        Path("opsim.yaml").write_text(f"version: 1\n{way}: [model.test]")
    flags = [] if in_file else [f"--{way}", "model.test"]
    with the_world({"openapi": PAY, "hosts": ["model.test"]}) as (world, variables):
        report = explore(*API, *flags, "--replay", "pay:charge#1=error", *CHATTY, env=variables)
        assert (report["verdict"], bool(world.journal.entries())) == ("held", goes_out)


def test_each_racing_worker_is_known_by_its_proxy():
    racing = "--pass", "model.test", "--workers", 2, "--replay", "pay:charge#1=latency"
    (finding,) = explore(*API, *racing, "--", *CURL)["findings"]
    assert {entry["worker"] for entry in finding["calls"]} == {1, 2}
    assert "--pass model.test" in finding["replay"]  # though it looks like a password


def test_upstream_that_may_be_far_away_needs_real_writes():
    command = "--api", "pay=https://api.pay.test", "--replay", "none", "--", *CURL
    with the_world({"openapi": PAY}) as (world, variables):
        assert "--real-writes" in explore(*command, env=variables)["unknowns"][0]["settle"]
        assert not world.journal.entries()
        assert not explore("--real-writes", *command, env=variables)["unknowns"]
        assert world.journal.entries()


def test_workflow_cannot_explore_such_an_upstream_unasked_either():
    def workflow(box):
        box.standin(upstream="https://api.pay.test")

    with pytest.raises(ExploreError, match="--real-writes"):
        explore_workflow(workflow)
    with pytest.raises(ExploreError, match="made no call"):
        explore_workflow(workflow, real_writes=True)


def test_workflow_that_calls_another_host_has_no_verdict():
    def workflow(box):
        with box.intercepting():
            subprocess.run(CURL)

    with pytest.raises(ExploreError, match=r"called api\.pay\.test"):
        explore_workflow(workflow)


@pytest.fixture
def record():
    Path("job.py").write_text(LOG_IN_AND_PAY)
    methods = {"POST /token": {"entries": [{"output": {"body": {"access_token": TOKEN}}}]}}
    Path("auth.json").write_text(json.dumps({"version": 1, "methods": methods}))
    hosts = {"corpus": "auth.json", "hosts": ["auth.test"]}, {"openapi": PAY}
    with the_world(*hosts) as (world, variables):

        def record(*flags):
            return run("opsim", "record", *flags, "--", sys.executable, "job.py", env=variables)

        record.calls = lambda: len(world.journal.entries())
        yield record


def test_recording_is_made_once_masked_and_then_explored(record):
    done = record()
    assert done.returncode == 0, done.stderr
    assert "Recorded 1 call to api.pay.test in recordings/api.pay.test.yaml" in done.stderr
    files = [path.read_text() for path in Path("recordings").glob("*.yaml")]
    placeholders = [set(re.findall(r"masked\w+", text)) for text in files]
    assert (len(files), len(set.intersection(*placeholders))) == (2, 1)
    assert TOKEN not in "".join(files)
    replay = "api.pay.test:POST /v1/charges#1=drop-after"
    assert checks(explore("--replay", replay, "--", sys.executable, "job.py")) == [
        "duplicate-effect"
    ]
    assert record.calls() == 2


def test_recording_overwrites_nothing_unasked_and_keeps_the_users_settings(record):
    Path("opsim.yaml").write_text(own := "version: 1\n# mine\ndepth: 1\n")
    done = record()
    assert (done.returncode, record.calls(), Path("opsim.yaml").read_text()) == (2, 0, own)
    assert "--overwrite" in done.stderr
    for _ in range(2):
        assert "Recorded 1 call to auth.test" in record("--overwrite", "--block", "a.test").stderr
    assert Path("opsim.yaml").read_text().startswith(f"{own}block:\n- a.test\napis:")


def test_earlier_recording_stays_unless_a_new_call_got_a_reply(record):
    record()
    before = {path: path.read_text() for path in Path("recordings").iterdir()}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        offline = {"https_proxy": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        done = run("opsim", "record", "--overwrite", "--", *CURL, env=offline)
    assert "recordings/api.pay.test.yaml is as it was" in done.stderr
    assert {path: path.read_text() for path in Path("recordings").iterdir()} == before
    record("--overwrite")
    assert {*Path("recordings").iterdir()} == {*before}
    assert all(path.read_text() != text for path, text in before.items())


def test_secret_that_the_program_was_given_is_masked_under_any_name():
    secrets = {"SHOP_API_KEY": "a81Kd93kfLq0zXm2", "DB_PASSWORD": "correcthorse99"}
    script = f'{PAY_ONCE} -H "X-Shop: $SHOP_API_KEY" -d "a=$DB_PASSWORD&b=$2&c=$CITY"'
    command = "--", "sh", "-c", script, "sh", "--password", "opensesame42"
    given = secrets | {"CITY": "Saint-Etienne"}
    with the_world({"openapi": PAY}) as (_, variables):
        assert run("opsim", "record", *command, env=variables | given).returncode == 0
    text = Path("recordings/api.pay.test.yaml").read_text()
    assert [word for word in (*given.values(), command[-1]) if word in text] == ["Saint-Etienne"]
    assert run("opsim", "run", *command, env=given | {"DB_PASSWORD": "dummy"}).returncode == 0


@pytest.mark.parametrize("verb", ["explore", "run", "record"])
@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["env", "PYTHONPATH=src", "touch", "ran"], "PYTHONPATH"),
        (["sh", "-c", "cd .;NODE_OPTIONS='--no-warnings' touch ran"], "NODE_OPTIONS"),
        (["sh", "-c", "export no_proxy='*'; touch ran"], "no_proxy"),
    ],
)
def test_command_that_would_undo_the_interception_is_not_run(verb, words, name):
    result = invoke(verb, "--unsealed", "--", *words)
    assert (result.exit_code, Path("ran").exists()) == (2, False)
    assert f"replaces {name}" in result.stderr


def test_command_may_add_to_a_variable_that_intercepts_it():
    job = shlex.join([sys.executable, "job.py"])
    Path("job.py").write_text("import urllib3; print(urllib3.request('GET', 'a.test').status)")
    done = run(
        "opsim", "run", "--unsealed", *API, "--", "sh", "-c", f'PYTHONPATH="src:$PYTHONPATH" {job}'
    )
    assert done.stdout == "403\n"


def test_call_of_a_process_that_is_left_behind_is_recorded_and_answered():
    command = "--", "sh", "-c", f"(sleep 1; {PAY_ONCE}) &"
    with the_world({"openapi": PAY}) as (_, variables):
        assert "Recorded 1 call" in run("opsim", "record", *command, env=variables).stderr
    assert json.loads(run("opsim", "run", *command).stdout)["object"] == "charge"


def test_recording_of_no_call_writes_nothing():
    done = run("opsim", "record", "--", "sh", "-c", "exit 3")
    assert (done.returncode, "Recorded nothing" in done.stderr, [*Path().iterdir()]) == (
        3,
        True,
        [],
    )


def test_run_passes_on_streams_and_status_and_meets_the_schedule():
    script = f"cat; echo oops >&2; curl -s https://other.test >/dev/null; {PAY_ONCE}"
    replay = "--replay", "pay:charge#1=drop,pay:charge#2=error"
    command = [sys.executable, "-m", "opsim", "run", *API, *replay, "--", "sh", "-c", script]
    done = subprocess.run(command, input="typed", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (52, "typed")
    assert all(
        text in done.stderr for text in ("oops", "called other.test", "#2=error never fired")
    )


def test_run_meets_a_crash_and_does_not_start_again():
    replay = "--replay", "pay:charge#1=crash-after"
    done = run("opsim", "run", *API, *replay, "--", "sh", "-c", f"echo start; {PAY_ONCE}; echo end")
    assert (done.stdout, done.returncode == 0) == ("start\n", False)


def test_run_has_the_admin_api_up():
    journal = 'curl -s "$OPSIM_ADMIN_URL/journal"; echo'
    script = f'{PAY_ONCE} >&2; {journal}; curl -sd "" "$OPSIM_ADMIN_URL/reset" >&2; {journal}'
    script += '; curl -fs "$OPSIM_ADMIN_URL/state" >&2'
    done = run("opsim", "run", *API, "--", "sh", "-c", script)
    counts = [len(json.loads(line)["entries"]) for line in done.stdout.splitlines()]
    assert (counts, done.returncode) == ([1, 0], 0)


def test_run_passes_on_a_signal():
    command = [
        sys.executable,
        "-m",
        "opsim",
        "run",
        *API,
        "--",
        "sh",
        "-c",
        "echo $$; exec sleep 60",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as opsim:
        pid = int(opsim.stdout.readline())
        opsim.terminate()
        assert (opsim.wait(), is_alive(pid)) == (128 + signal.SIGTERM, False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--block", "a.test", "--pass", "A.test"], "both blocked and passed"),
        (["--block", "a.test/path"], "with no path"),
        (["--unsealed", "--service", "PYTHONPATH=. flask run"], "replaces PYTHONPATH"),
        (["--ready", "localhost:1"], "--ready needs --service"),
    ],
)
def test_mistake_is_named_before_the_program_runs(flags, message):
    result = invoke("run", *API, *flags, "--", "touch", "ran")
    assert (result.exit_code, message in result.stderr, Path("ran").exists()) == (2, True, False)
