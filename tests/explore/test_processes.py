"""What a command leaves behind is waited for, and then ended."""

import json
import shlex
import subprocess
import sys

import psutil

from opsim.run.processes import Place, Processes
from tests.explore.test_command import PAY, explore, found
from tests.support import eventually, is_alive

ESCAPE = shlex.join(
    [
        sys.executable,
        "-S",
        "-c",
        "import os, sys; os.setsid(); os.execvp('sh', ['sh', '-c', sys.argv[1]])",
    ]
)


def pids(folder):
    return (folder / "pids").read_text().split()


def test_payment_of_a_process_that_was_left_behind_counts():
    script = f"{ESCAPE} {shlex.quote(f'sleep 0.3; {PAY} || {PAY}')} >/dev/null 2>&1 &"
    done = explore(script, "--json", "--replay", "rail.submit#1=drop-after")
    assert found(done) == [("duplicate-effect", "rail.submit", "rail.submit#1=drop-after")]


def test_quiet_daemon_is_ended_and_the_verdict_says_so(tmp_path):
    script = f"{ESCAPE} 'echo $$ >> pids; exec sleep 600' & {PAY}"
    done = explore(
        script, "--json", "--settle", 0.5, "--replay", "rail.submit#1=drop", cwd=tmp_path
    )
    assert (done.returncode, json.loads(done.stdout)["coverage"]["processesEnded"]) == (0, 1)
    assert not any(map(is_alive, pids(tmp_path)))


def test_nothing_outlives_the_explorers_sigkill(tmp_path):
    script = f"{ESCAPE} 'echo $$ >> pids; exec sleep 600' & echo $$ >> pids; sleep 600"
    command = [
        sys.executable,
        "-m",
        "opsim",
        "explore",
        "--no-ops",
        "--share=.",
        "--",
        "sh",
        "-c",
        script,
    ]
    with subprocess.Popen(command, cwd=tmp_path) as explorer:
        eventually(lambda: (tmp_path / "pids").exists() and len(pids(tmp_path)) == 2)
        family = [child.pid for child in psutil.Process(explorer.pid).children(recursive=True)]
        explorer.kill()
    assert set(map(int, pids(tmp_path))) < set(family)
    eventually(lambda: not any(map(is_alive, family)))


def test_only_the_last_whole_lines_of_a_chatty_client_are_kept():
    script = "yes chatter | head -c 20000000; echo; echo the end"
    with Processes(["sh", "-c", script], Place({})) as processes:
        while not processes.is_over:
            processes.wait(None)
    assert processes.output.startswith("chatter\n")
    assert processes.output.endswith("the end\n")
    assert 60_000 < len(processes.output) <= 65_536


def test_background_process_is_waited_for_through_a_back_off_longer_than_settle():
    script = f"({PAY} || {{ sleep 2; {PAY}; }}) >/dev/null 2>&1 &"
    done = explore(script, "--json", "--settle", 1, "--replay", "rail.submit#1=drop-after")
    assert [f["check"] for f in json.loads(done.stdout)["findings"]] == ["duplicate-effect"]


def test_background_worker_that_never_ends_is_waited_for_through_a_back_off():
    script = f"(sleep 0.2; {PAY} || {{ sleep 2; {PAY}; }}; sleep 600) >/dev/null 2>&1 &"
    done = explore(script, "--json", "--settle", 1, "--replay", "rail.submit#1=drop-after")
    assert [f["check"] for f in json.loads(done.stdout)["findings"]] == ["duplicate-effect"]
