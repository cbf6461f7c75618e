import json
import socket
import subprocess
import sys

import pytest

from opsim.standin import Standin
from tests.support import ROOT, Served, eventually, run

PARCELS = ROOT / "examples/standin/parcels.yaml"


def test_the_admin_api_rules_and_a_reset_rewinds(tmp_path):
    entries = [{"output": {"body": n}} for n in (1, 2)]
    methods = {"getParcel": {"strategy": "sequential", "entries": entries}}
    (corpus := tmp_path / "c.json").write_text(json.dumps({"version": 1, "methods": methods}))
    with Served("standin", "--openapi", PARCELS, "--corpus", corpus) as standin:
        assert standin.get("/sim/admin/operations").json() == ["createParcel", "getParcel"]
        rule = {"fault": "error", "phase": "after", "on": "getParcel", "times": 1}
        standin.post("/sim/admin/rules", json=rule).raise_for_status()
        assert standin.get("/parcels/1").status_code == 503
        assert standin.get("/parcels/1").json() == 2
        standin.post("/sim/admin/reset")
        assert standin.get("/parcels/1").json() == 1
        assert len(standin.journal()) == 1


def test_a_kill_in_mid_capture_leaves_a_readable_file(tmp_path):
    file = tmp_path / "captured.yaml"
    with (
        Served("standin", "--openapi", PARCELS) as real,
        Served("standin", "--upstream", real.url, "--capture", file) as standin,
    ):
        standin.get("/parcels/0")
        eventually(lambda: "Lyon" in file.read_text())
        for n in range(1, 20):
            standin.get(f"/parcels/{n}")
        standin.process.kill()
    assert "GET /parcels/0" in Standin(corpus=file).operations


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "at least one of"),
        (["--openapi", "missing.yaml"], "missing.yaml: No such file"),
        (["--openapi", PARCELS, "--capture", "c.yaml"], "give an upstream"),
    ],
)
def test_what_cannot_start_says_why(arguments, cause, tmp_path):
    done = run("opsim", "standin", "--port", 0, *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr


def test_it_will_not_forward_to_itself():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    done = run("opsim", "standin", "--port", port, "--upstream", f"http://localhost:{port}")
    assert "this stand-in itself" in done.stderr


def test_importing_it_loads_no_database_driver_and_no_numpy():
    code = "import sys, opsim.standin; print({'asyncpg', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_path_that_opsim_keeps_is_never_answered_unseen():
    with Served("standin", "--openapi", PARCELS) as standin:
        reply = standin.post("/actuator/health")
    assert reply.status_code == 404
    assert "keeps for itself" in reply.json()["message"]
