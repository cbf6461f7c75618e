import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from opsim.postgres import PostgresError, programs, start_server
from opsim.postgres.migrations import connect
from tests.support import (
    NOT_HERE,
    Served,
    descendants,
    eventually,
    is_alive,
    needs,
    needs_local_postgres,
    run,
)

pytestmark = needs_local_postgres
LOAD_NSS_WRAPPER = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libnss_wrapper.so')"]


def postmaster(data_dir):
    return int((data_dir / "pgdata/postmaster.pid").read_text().split()[0])


def test_private_server_has_no_tcp_port(postgres):
    with connect(postgres) as connection:
        assert connection.execute("SHOW listen_addresses").fetchone() == ("",)


@pytest.mark.parametrize("moment", ["starting", "serving"])
def test_nothing_outlives_a_sigkill(moment):
    with tempfile.TemporaryDirectory() as folder:
        with Served(env={"TMPDIR": folder}, wait=moment == "serving") as served:
            children = eventually(
                lambda: len(found := descendants(served.process.pid)) > 1 and found
            )
            served.process.kill()
        eventually(lambda: not any(map(is_alive, children)))
        assert list(Path(folder).iterdir()) == []


def test_kept_data_survives_sigkill_of_either_process(tmp_path):
    data_dir = tmp_path / "a b,c"
    with Served("--data-dir", data_dir) as first:
        created = first.create()
        os.kill(postmaster(data_dir), signal.SIGKILL)
        eventually(lambda: first.create("k-2").ok)
        first.process.kill()
    with Served("--data-dir", data_dir) as second:
        replayed = second.create()
        assert (replayed.status_code, replayed.content) == (200, created.content)
        assert second.create("k-2").status_code == 200
        rival = run("opsim", "--port", 0, "--data-dir", data_dir)
        assert rival.stderr == f"Error: {data_dir} is in use by another opsim\n"
        assert second.create("k-3").status_code == 201


def test_frozen_server_gives_503_and_not_a_hang(tmp_path):
    with Served("--data-dir", tmp_path) as served:
        served.create()
        frozen = [postmaster(tmp_path), *descendants(postmaster(tmp_path))]
        try:
            for pid in frozen:
                os.kill(pid, signal.SIGSTOP)
            assert served.create("k-2").status_code == 503
        finally:
            for pid in frozen:
                os.kill(pid, signal.SIGCONT)
        assert served.create("k-2").ok


def test_data_of_another_major_version_is_left_alone(tmp_path):
    (tmp_path / "pgdata").mkdir()
    (tmp_path / "pgdata/PG_VERSION").write_text("9.1\n")
    with pytest.raises(PostgresError, match=r"holds PostgreSQL 9\.1's data"):
        start_server(tmp_path)


def test_with_no_postgres_at_all_the_message_gives_the_install_line(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(programs, "USUAL_FOLDERS", ())
    monkeypatch.setitem(sys.modules, "testcontainers", None)
    with (
        pytest.raises(PostgresError, match=r"apt-get install postgresql.*install testcontainers"),
        start_server(),
    ):
        pass


def test_docker_without_an_engine_is_one_line(tmp_path):
    no_engine = {
        "SIM_POSTGRES": "docker",
        "DOCKER_HOST": f"unix://{tmp_path}/none",
        "HOME": str(tmp_path),
    }
    done = run("opsim", "--port", 0, env=no_engine)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "SIM_POSTGRES=docker, but no container started" in done.stderr


@needs("unshare")
@pytest.mark.parametrize("means", ["nss_wrapper", "unshare", None])
def test_user_without_a_passwd_entry(tmp_path, means):
    nameless = ["unshare", "--map-user=54321", "--map-group=54321"]
    if subprocess.run([*nameless, *nameless, "true"]).returncode:
        pytest.skip(f"{NOT_HERE}: the kernel refuses user namespaces")
    if means == "nss_wrapper" and subprocess.run(LOAD_NSS_WRAPPER).returncode:
        pytest.skip("not installed: nss_wrapper")
    if means != "unshare":  # as under Docker's default seccomp profile
        (tmp_path / "unshare").symlink_to(shutil.which("false"))
    if means != "nss_wrapper":
        (tmp_path / "libnss_wrapper.so").touch()
    program = "from opsim.testing import sandbox\nwith sandbox() as box: print(box.ops.read())"
    hidden = [f"PATH={tmp_path}:{os.environ['PATH']}", f"LD_LIBRARY_PATH={tmp_path}"]
    command = [*nameless, "env", "-u", "USER", "-u", "LOGNAME", *hidden, sys.executable]
    done = subprocess.run([*command, "-c", program], capture_output=True, text=True)
    if means:
        assert "payment-gateway" in done.stdout, done.stderr
    else:
        assert "user 54321, who has no entry in /etc/passwd" in done.stderr
