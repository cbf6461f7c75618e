"""How many schedules the explorer needs, and how long a user waits for its verdict.

    python benchmarks/search.py [--whole] [SCENARIO...]

The exhaustive search of 30 writes takes many minutes. Without --whole, its time is worked out from
that of its first 400 schedules. The exit status is 1 if a target is missed.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from scoreboard import ratios, run_scenarios

from opsim.config import Options
from opsim.run import Command, Confinement, Runner
from opsim.search import Search, Tally, run_search
from opsim.standin import Config
from opsim.testing import sandbox

DOCUMENT = Path(__file__).resolve().with_name("orders.yaml")
CLIENT = """
import json, os, socket, sys, time

count, blind, back_off_s = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
port = int(os.environ["STANDIN_URL"].rpartition(":")[2])
for n in range(count):
    body = json.dumps({"clientRef": f"p-{n}", "amountMinor": 4200, "currency": "EUR"})
    key = "" if n == blind else f"Idempotency-Key: k-{n}\\r\\n"
    head = f"POST /orders HTTP/1.0\\r\\n{key}Content-Type: application/json\\r\\n"
    for attempt in range(3):
        time.sleep(back_off_s * bool(attempt))
        with socket.create_connection(("127.0.0.1", port)) as link:
            link.sendall(f"{head}Content-Length: {len(body)}\\r\\n\\r\\n{body}".encode())
            if b" 201 " in link.makefile("rb").read()[:13]:
                break
    else:
        sys.exit(1)
"""


def client(count, blind=-1, back_off_s=0):
    return [sys.executable, "-S", "-c", CLIENT, str(count), str(blind), str(back_off_s)]


def explore(command, *options):
    """The report, and the seconds that it took."""
    argv = [sys.executable, "-m", "opsim", "explore", "--json", "--openapi", DOCUMENT]
    argv += ["--key", "headers.idempotency-key", *map(str, options), "--", *command]
    started_s = time.perf_counter()
    report = json.loads(subprocess.run(argv, capture_output=True).stdout)
    return report, time.perf_counter() - started_s


def schedules(board, _whole):
    for count, most in (30, 460), (100, 1300):
        report, _ = explore(client(count))
        assert report["verdict"] == "held", report
        board.target(f"schedules for {count} writes", [report["runs"]], at_most=most)
    report, _ = explore(client(30, blind=29), "--fail-fast")
    assert report["verdict"] == "broken", report
    board.target(
        "runs until a blind retry of the last write is found", [report["runs"]], at_most=40
    )


def verdict(board, whole):
    def exhaustive_s():
        options = "--exhaustive", "--jobs", 1, *(() if whole else ("--max-runs", 400))
        report, spent_s = explore(client(30), *options)
        return spent_s / report["runs"] * 11_776

    times = board.interleave({"quick": lambda: explore(client(30))[1], "all": exhaustive_s})
    board.show("the verdict on 30 writes", times["quick"], "s")
    board.target(
        "times sooner than --exhaustive", ratios(times["all"], times["quick"]), at_least=30
    )


def back_off(board, _whole):
    command = client(1, back_off_s=1)
    times = board.interleave(
        {"auto": lambda: explore(command)[1], "one": lambda: explore(command, "--jobs", 1)[1]}
    )
    board.target("times sooner than --jobs 1", ratios(times["one"], times["auto"]), at_least=6)


def overhead(board, _whole):
    """The client runs bare after each schedule, so that the machine's drift meets both alike."""
    command = client(2)
    options = Options(
        openapi=str(DOCUMENT), key=("headers.idempotency-key",), exhaustive=True, jobs=1
    )
    config = Config(options)

    def more_ms(env, confinement):
        bare_runs = []

        def run_bare(*_):
            started_s = time.perf_counter()
            subprocess.run(command, env=env, check=True)
            bare_runs.append((started_s, time.perf_counter()))

        subject = Command(argv=command, ops=False, confinement=confinement)
        search = Search(options, Tally(options, subject), run_bare)
        report = run_search(search, Runner(subject, config))
        assert report.ok, report
        # All that lies between two bare runs is one schedule: its plan, its run and its verdict.
        return 1000 * statistics.mean(
            (start_s - last_end_s) - (end_s - start_s)
            for (_, last_end_s), (start_s, end_s) in itertools.pairwise(bare_runs)
        )

    confinements = {each: Confinement(is_sealed=each, shared=[]) for each in (False, True)}
    confinements[True].set_up()
    assert not confinements[True].why_not_private
    with sandbox() as box:
        env = os.environ | {"STANDIN_URL": box.standin(openapi=DOCUMENT).url}
        rounds = board.interleave({k: partial(more_ms, env, c) for k, c in confinements.items()})
    board.target(
        "ms more for an unsealed schedule than for the bare client", rounds[False], at_most=10
    )
    added = [sealed - plain for plain, sealed in zip(rounds[False], rounds[True], strict=True)]
    board.target("ms that the seal and the room add to that", added, at_most=15)


SCENARIOS = {f.__name__: f for f in (schedules, verdict, back_off, overhead)}


def main():
    own = argparse.ArgumentParser(add_help=False)
    own.add_argument("--whole", action="store_true")
    return run_scenarios(
        __doc__, SCENARIOS, lambda board, name, options: SCENARIOS[name](board, options.whole), own
    )


if __name__ == "__main__":
    sys.exit(main())
