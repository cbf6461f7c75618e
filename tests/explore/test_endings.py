"""However a search ends, it ends quietly, and the next one clears up after it."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys

import pytest

from opsim.postgres.migrations import connect
from opsim.testing import sandbox
from opsim.world import this_host
from tests.support import eventually, run

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
PAY = (
    """curl -fs $RAILSTUB_URL/submit -H 'Content-Type: application/json' """
    """-d '{"clientRef": "p", "amountMinor": 1, "currency": "EUR"}'"""
)
# Runs opsim, which signals itself each time that it enters one of the named functions.
SIGNALLED = """
import os, pkgutil, sys
from opsim.cli import main

def signal_in(name):
    owner, _, method = name.rpartition(".")
    usual = getattr(owner := pkgutil.resolve_name(owner), method)
    def signalled(*arguments):
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
        return usual(*arguments)
    setattr(owner, method, signalled)

for name in os.environ["PLACES"].split():
    signal_in(name)
main()
"""
AT_EXIT = "opsim.world.host:Host._close"
IN_SANDBOX = "opsim.world.fleet:Fleet.aclose"


def signalled(number, places, *arguments, cwd):
    env = os.environ | {"SIGNAL": str(int(number)), "PLACES": " ".join(places)}
    command = [sys.executable, "-c", SIGNALLED, *arguments]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr
    assert "Task was destroyed" not in done.stderr
    return done


@pytest.mark.parametrize("number", SIGNALS)
def test_signal_after_the_search_changes_nothing(tmp_path, number):
    places = ["opsim.views.report_json", AT_EXIT]
    flags = "--no-ops", "--json", "--replay", "none"
    done = signalled(number, places, "explore", *flags, "--", "sh", "-c", PAY, cwd=tmp_path)
    assert (done.returncode, '"held"' in done.stdout) == (0, True)


@pytest.mark.parametrize("command", [["explore"], ["eval", "builtin"]], ids=["explore", "eval"])
def test_further_signals_do_not_disturb_the_clean_up_after_the_first(tmp_path, command):
    places = [IN_SANDBOX, "opsim.run:Runner.abandon", AT_EXIT]
    done = signalled(signal.SIGTERM, places, *command, "--", "sh", "-c", PAY, cwd=tmp_path)
    assert (done.returncode, "interrupted before the end" in done.stderr) == (2, True)


def test_signal_in_a_finalizer_still_interrupts():
    program = """
import signal, time
from opsim.cli.verdicts import interruptible
class Signals:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
try:
    with interruptible():
        Signals()
        time.sleep(60)
except KeyboardInterrupt:
    print("interrupted")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")


def test_caller_that_leaves_after_a_refusal_with_its_body_unsent_leaves_no_task():
    async def tasks():
        return asyncio.all_tasks() - {asyncio.current_task()}

    curl = ["curl", "-s", "-H", "Expect:", "--data-binary", "@-", "https://blocked.test/"]
    with this_host().running:
        before = this_host().run(tasks())
        with sandbox() as box, box.intercepting(block=["blocked.test"]):
            refused = subprocess.run(curl, input=bytes(20_000_000), capture_output=True)
        assert b"host_refused" in refused.stdout
        assert this_host().run(tasks()) <= before


def test_task_that_is_left_on_the_loop_is_ended_at_exit():
    program = """
import asyncio
from opsim.world import this_host
with this_host().running:
    this_host().submit(asyncio.sleep(60))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b""


IDLE = """
import socket, sys
if sys.argv[1]:
    socket.gethostname = lambda: sys.argv[1]
from opsim.testing import sandbox
with sandbox() as box:
    print(box.ops.tenants(), flush=True)
sys.stdin.read()
"""


def test_next_search_drops_the_databases_of_a_killed_opsim_and_of_no_living_one(database, tmp_path):
    env = {"SIM_DB_URL": database.url()}

    def idle_opsim(machine):
        process = subprocess.Popen(
            [sys.executable, "-c", IDLE, machine],
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert stack.enter_context(process).stdout.readline()
        return process

    def owners():
        names = server.execute("SELECT datname FROM pg_database WHERE datname ~ '^opsim_sandbox_'")
        return {int(name.split("_")[2]) for (name,) in names}

    def disconnect(where):
        others = f"FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND ({where})"
        eventually(
            lambda: not server.execute(f"SELECT pg_terminate_backend(pid) {others}").rowcount
        )

    with connect(database) as server, contextlib.ExitStack() as stack:
        server.execute(
            f"ALTER DATABASE {database.parameters['dbname']} "
            "SET idle_in_transaction_session_timeout = 100"
        )
        lost_its_lock = idle_opsim("")
        disconnect("datname = current_database()")
        elsewhere, *killed = map(idle_opsim, ["another machine", "", "a third machine"])
        disconnect("datname ~ '^opsim_sandbox_'")
        assert len(owners()) == 4
        for process in killed:
            process.kill()
        done = run(
            "opsim", "explore", "--replay", "none", "--", "sh", "-c", PAY, env=env, cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr
        assert owners() == {lost_its_lock.pid, elsewhere.pid}
