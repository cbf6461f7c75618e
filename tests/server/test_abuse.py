"""Callers and files that try to wear a double down."""

import contextlib
import json
import re
import socket
import subprocess
import sys

import pytest
import requests

from opsim.data.catalogue import Catalogue
from opsim.documents import DocumentError
from opsim.simulation import Simulation
from opsim.testing import sandbox
from opsim.wire.http import exchange, listener
from tests.support import ACME, connect, eventually, read_all, run
from tests.test_documents import BOMB

HALF_SENT = b"POST /submit HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n{"


def test_idle_and_half_sent_connections_hold_up_nobody(simulator):
    with contextlib.ExitStack() as stack:
        for start in [b"", b"GET /sim/v1/serv", HALF_SENT] * 100:
            stack.enter_context(connect(simulator.url)).sendall(start)
        eventually(lambda: len(simulator.journal()) == 100)
        assert simulator.create().status_code == 201
    eventually(lambda: all(entry["durationMs"] for entry in simulator.journal()))
    assert [entry["operation"] for entry in simulator.journal() if entry["effect"]] == [
        "incidents.create"
    ]


def test_silent_connections_are_closed_in_the_end(monkeypatch):
    monkeypatch.setattr(exchange, "BODY_TIMEOUT_S", 0.1)
    monkeypatch.setattr(listener, "IDLE_TIMEOUT_S", 0.1)
    with sandbox() as box:
        assert read_all(connect(box.rail.url)) == b""
        with connect(box.rail.url) as connection:
            connection.sendall(HALF_SENT)
            assert connection.recv(12) == b"HTTP/1.1 408"
    assert box.rail.payments == []


def test_caller_who_never_reads_cannot_hold_up_a_reset(simulator):
    incident = {"serviceId": "aa", "title": "t", "severity": "SEV1", "description": "x" * 4000}
    simulator.put(
        "/sim/admin/tenants/acme", json={"services": ["aa"], "incidents": [incident] * 100}
    )
    with connect(simulator.url) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.sendall(
            b"GET /sim/v1/incidents?limit=100 HTTP/1.1\r\nHost: a\r\nX-Tenant-Id: acme\r\n\r\n" * 40
        )
        eventually(simulator.journal)
        assert simulator.post("/sim/admin/reset").status_code == 200
    assert len(simulator.get("/sim/v1/incidents", headers=ACME).json()) == 3


@pytest.fixture(scope="module")
def hostile_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    (folder / "bomb.yaml").write_text(BOMB)
    (folder / "deep.json").write_text("[" * 100_000)
    with (folder / "huge.json").open("wb") as file:
        file.truncate(2**30)
    causes = {"bomb.yaml": "aliases expand", "deep.json": "nested more", "huge.json": "larger than"}
    return {folder / name: cause for name, cause in causes.items()}


@pytest.mark.parametrize(
    "command",
    [
        "--port 0 --tenant acme={}",
        "standin --port 0 --openapi {}",
        "standin --port 0 --corpus {}",
        "generate {}",
    ],
)
def test_hostile_file_is_refused_in_one_line(hostile_files, command):
    for path, cause in hostile_files.items():
        done = run("opsim", *(word.format(path) for word in command.split()))
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert f"{path}: " in done.stderr
        assert cause in done.stderr


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("deep.jsonl", None, "nested more"),
        ("huge.jsonl", 2**30, "larger than"),
        ("huge.csv", 2**30, "larger than"),
    ],
)
def test_hostile_exemplars_are_refused(tmp_path, name, size, cause):
    with (tmp_path / name).open("w") as file:
        file.write('{"a": ' * 100_000)
        file.truncate(size)
    done = run("opsim", "catalogue", "import", tmp_path / "catalogue", "slow", tmp_path / name)
    assert (done.returncode, cause in done.stderr) == (2, True)


@pytest.mark.parametrize("name", ["opsim-profiles.yaml", "catalogue.yaml", "slow/pattern.yaml"])
def test_hostile_profile_or_catalogue_is_refused(tmp_path, name):
    Catalogue(tmp_path).add("slow", [{"rps": 1}, {"rps": 2}])
    (tmp_path / name).write_text(BOMB)

    def read_all_of_them():
        Catalogue(tmp_path)["slow"]
        Simulation(profile="any", profiles=tmp_path / "opsim-profiles.yaml")

    with pytest.raises(DocumentError, match=f"{name}.*aliases expand"):
        read_all_of_them()


def test_reader_of_the_log_who_stalls_holds_up_nobody_and_loses_no_line():
    command = [sys.executable, "-m", "opsim", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            url = re.search(r"http://\S+", process.stderr.readline().decode())[0]
            paths = [f"/{number}/{'x' * 400}" for number in range(300)]
            assert {requests.get(url + path, timeout=10).status_code for path in paths} == {404}
            assert [json.loads(process.stdout.readline())["path"] for _ in paths] == paths
        finally:
            process.terminate()
