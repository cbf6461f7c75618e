"""How long the explorer needs for a client that sends one large body, and how much memory.

    python benchmarks/bodies.py [SCENARIO...]

Each search has its address space capped at 6 GB. The exit status is 1 if a target is missed.
"""

import json
import os
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scoreboard import run_scenarios

DOCUMENT = Path(__file__).resolve().with_name("uploads.yaml")
ADDRESS_SPACE_BYTES = 6 * 10**9
CLIENT = """
import http.client, os, sys

kind, size = sys.argv[1], int(sys.argv[2]) * 10**6
if kind == "rows":
    row = '{"sku": "item-%07d", "cents": %d, "name": "Blue mug"}'
    rows = ", ".join(row % (n, n % 9000 + 1000) for n in range(size // 60))
    request = "POST", "/imports", '{"rows": [%s]}' % rows, {"Content-Type": "application/json"}
else:
    request = "PUT", "/files/a", bytes(range(250)) * (size // 250)
for attempt in range(3):
    try:
        link = http.client.HTTPConnection(os.environ["STANDIN_URL"].removeprefix("http://"))
        link.request(*request)
        if link.getresponse().status < 400:
            break
    except (OSError, http.client.HTTPException):
        pass
else:
    sys.exit(1)
"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    """Of the largest process."""


def start(kind, size_mb):
    argv = [sys.executable, "-m", "opsim", "explore", "--json", "--openapi", DOCUMENT]
    argv += ["--", sys.executable, "-S", "-c", CLIENT, kind, str(size_mb)]
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES,) * 2)
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=cap)


def cost_of(kind, size_mb, verdict):
    started_s = time.perf_counter()
    with start(kind, size_mb) as search:
        report = json.load(search.stdout)
        *_, usage = os.wait4(search.pid, 0)
    assert report["verdict"] == verdict, report
    return Cost(time.perf_counter() - started_s, usage.ru_maxrss / 1000)


def search_at_sizes(board, kind, verdict):
    costs = board.interleave({mb: partial(cost_of, kind, mb, verdict) for mb in (5, 50)})
    for size_mb, rounds in costs.items():
        seconds, peaks_mb = zip(*rounds, strict=True)
        board.target(f"s to the verdict on {size_mb} MB of {kind}", seconds, at_most=3 * size_mb)
        board.target("MB of memory for that", peaks_mb, at_most=100 * size_mb)


def rows(board):
    search_at_sizes(board, "rows", "broken")


def binary(board):
    search_at_sizes(board, "bytes", "held")


def too_large(board):
    seconds = [cost_of("bytes", 200, "unknown").seconds for _ in range(board.rounds)]
    board.target("s until 200 MB are refused", seconds, at_most=5)


def signal(board):
    def seconds_to_end(after_s):
        with start("rows", 50) as search:
            time.sleep(after_s)
            search.terminate()
            signalled_s = time.perf_counter()
            assert json.load(search.stdout)["verdict"] != "held"
        return time.perf_counter() - signalled_s

    seconds = [seconds_to_end(after_s) for after_s in (2, 3, 5, 8, 13)]
    board.target("s from SIGTERM to the end, at worst", [max(seconds)], at_most=5)


SCENARIOS = {f.__name__: f for f in (rows, binary, too_large, signal)}


def main():
    return run_scenarios(__doc__, SCENARIOS, lambda board, name, _: SCENARIOS[name](board))


if __name__ == "__main__":
    sys.exit(main())
