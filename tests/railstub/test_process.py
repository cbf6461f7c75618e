import re
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import railstub
from railstub.cli import main
from tests.support import PAYOUT, Served, run, send

SOURCE = Path(railstub.__file__).parent


def test_statement_has_each_payment_before_its_reply_and_references_never_repeat():
    references = set()
    for start in (
        {"env": {"RAIL_STUB_DUPLICATE_ACK_RATE": "1"}, "arguments": []},
        {"env": {}, "arguments": ["--rail.stub.duplicate-ack-rate=1"]},
    ):
        with Served(*start["arguments"], module="railstub", env=start["env"]) as rail:
            rail.post("/submit", json={})
            for count in (1, 2):
                accepted = rail.post("/submit", json=PAYOUT | {"clientRef": "a\nb"}).json()
                assert rail.lines()[count - 1 :] == [PAYOUT | {"clientRef": "a\nb"} | accepted]
                references.add(accepted["railReference"])
    assert len(references) == 4


@pytest.mark.parametrize(
    ("path", "headers"),
    [("/submit", {}), ("/submit?via=router", {}), ("/submit", {"Expect": "100-continue"})],
)
def test_submit_is_the_same_with_or_without_the_router(path, headers):
    with Served("--rail.stub.latency-ms", 100, module="railstub") as rail:
        replies = [rail.post(path, json=body, headers=headers) for body in (PAYOUT, PAYOUT, {})]
        assert [reply.status_code for reply in replies] == [200, 402, 400]
        assert min(reply.elapsed.total_seconds() for reply in replies) >= 0.09
        assert rail.lines() == [PAYOUT | replies[0].json()]
        assert [rail.get(path).status_code, rail.post("/other").status_code] == [405, 404]


def test_sigterm_does_not_wait_for_sleeping_calls():
    with Served("--rail.stub.latency-ms", 600_000, module="railstub") as rail:
        with send(rail.url, "/submit", PAYOUT):
            rail.get("/")
            rail.process.terminate()
            assert rail.process.wait(10) == 0
        assert (rail.lines(), rail.stderr.count("\n")) == ([], 1)


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["--rail.stub.failure-rate=1.5"], {}, "must be from 0 to 1, not 1.5"),
        (["--rail.stub.duplicate-ack-rate=nan"], {}, "must be from 0 to 1, not nan"),
        (["--rail.stub.latency-ms=-1"], {}, "must be at least 0"),
        (["--rail.stub.latency-ms=inf"], {}, "must be at least 0"),
        ([], {"RAIL_STUB_FAILURE_RATE": "-0.1"}, "RAIL_STUB_FAILURE_RATE"),
        (["--rail.stub.seed=1"], {}, "--rail.stub.seed"),
    ],
)
def test_bad_setting_stops_the_start(arguments, env, cause):
    done = run("railstub", "--port", 0, *arguments, env=env)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_boundaries_hold():
    routes = railstub.create_app().router.routes()
    assert [(route.method, route.resource.canonical) for route in routes] == [("POST", "/submit")]
    settings = ["latency_ms", "failure_rate", "duplicate_ack_rate"]
    assert [field.name for field in attrs.fields(railstub.Settings)] == settings
    assert [option.name for option in main.params] == ["host", "port", *settings]
    for path in SOURCE.glob("*.py"):
        assert not re.search("fenc|token|lock|idempot|x-owner", path.read_text(), re.I), path
    program = "import railstub.cli, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"opsim", "asyncpg", "psycopg", "sqlite3", "yoyo"} & set(loaded)
    assert 10 <= len((SOURCE / "README.md").read_text().splitlines()) <= 20
