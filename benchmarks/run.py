"""opsim beside its peers, on loopback. It needs wrk, Java and Node.js, and fetches the peers.

    python benchmarks/run.py [--rounds 5] [--seconds 4] [SCENARIO...]

opsim runs with its defaults: journal, metrics and access log. The exit status is 1 if a target is
missed.
"""

import argparse
import contextlib
import http.client
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import peers
from load import Request, free_port, serving
from scoreboard import Scoreboard, ratios

from opsim.explore import explore
from opsim.postgres import start_server
from opsim.postgres.migrations import connect, migrate
from opsim.testing import sandbox

HERE = Path(__file__).resolve().parent
OPSIM = [sys.executable, "-m", "opsim", "--port", "PORT"]
STANDIN = [sys.executable, "-m", "opsim", "standin", "--port", "PORT"]
RAILSTUB = [sys.executable, "-m", "railstub", "--port", "PORT"]
ACME = {"X-Tenant-Id": "acme"}
INCIDENT = {"title": "Payouts are stuck", "severity": "SEV2", "serviceId": "payment-gateway"}
READ = Request("GET", "/sim/v1/incidents/inc-a003", ACME)
CREATE = Request("POST", "/sim/v1/incidents", ACME | {"Idempotency-Key": "@N"}, INCIDENT)
FIXED = Request("GET", "/orders/ord-1")
SUBMIT = Request(
    "POST", "/submit", body={"clientRef": "@N", "amountMinor": 4200, "currency": "EUR"}
)
GENERATED = Request("POST", "/orders", body=SUBMIT.body)
JVM_WARM_UP_S = 15


def warmed(stack, command, *requests, seconds=2, **options):
    server = stack.enter_context(serving(command, requests[0], **options))
    for request in requests:
        server.load(request, seconds)
    return server


def new_database(stack):
    database = stack.enter_context(start_server()).database()
    migrate(database)
    return database


def database(board, stack):
    servers = {"opsim": warmed(stack, OPSIM, READ, CREATE)}
    for settings in ("default", "tuned"):
        command = [sys.executable, HERE / "bare.py", "PORT", new_database(stack).url(), settings]
        servers[f"bare, {settings} pool"] = warmed(stack, command, READ, CREATE)
    for work, request in {"read": READ, "create": CREATE}.items():
        rates, _ = board.race({f"{work}: {name}": (s, request) for name, s in servers.items()})
        ours, default, tuned = rates.values()
        board.target(f"{work}, of the bare handler", ratios(ours, default), at_least=0.75)
        board.show(f"{work}, of the bare handler with a tuned pool", ratios(ours, tuned))


def fixed(board, stack):
    answer = {"input": {"method": "GET", "path": FIXED.path}, "output": {"body": peers.REPLY}}
    corpus = peers.FOLDER / "corpus.json"
    corpus.write_text(json.dumps({"version": 1, "methods": {f"GET {FIXED.path}": [answer]}}))
    wiremock, tuned = (
        warmed(stack, peers.wiremock(tuned), FIXED, SUBMIT, seconds=JVM_WARM_UP_S)
        for tuned in (False, True)
    )
    bare = warmed(stack, [sys.executable, HERE / "bare.py", "PORT"], FIXED, SUBMIT)
    shared = {"WireMock": wiremock, "WireMock, tuned": tuned, "bare aiohttp": bare}
    gets = {
        "stand-in, OpenAPI example": warmed(
            stack, [*STANDIN, "--openapi", HERE / "orders.yaml"], FIXED
        ),
        "stand-in, corpus entry": warmed(stack, [*STANDIN, "--corpus", corpus], FIXED),
        **shared,
    }
    for best, suffix in [(False, ""), (True, ", tuned")]:
        command = peers.mountebank(port := free_port(), free_port(), best)
        gets[f"mountebank{suffix}"] = warmed(stack, command, FIXED, port=port)
        gets[f"pytest-httpserver{suffix}"] = warmed(stack, peers.httpserver(best), FIXED)
    posts = {"railstub": warmed(stack, RAILSTUB, SUBMIT), **shared}
    for servers, request in [(gets, FIXED), (posts, SUBMIT)]:
        # WireMock's journal has no bound. Emptied, it is spared a heap that only ever grows.
        wiremock.send(Request("DELETE", "/__admin/requests"))
        rates, p99s = board.race({name: (server, request) for name, server in servers.items()})
        board.show("bare aiohttp, over WireMock", ratios(rates["bare aiohttp"], rates["WireMock"]))
        for name in (name for name in servers if name.startswith(("stand-in", "railstub"))):
            share = ratios(rates[name], rates["bare aiohttp"])
            board.target(f"{name}, of the bare handler", share, at_least=0.7)
            board.show(f"{name}, rate over WireMock's", ratios(rates[name], rates["WireMock"]))
            board.show(f"{name}, p99 over WireMock's", ratios(p99s[name], p99s["WireMock"]))
            board.show(
                f"{name}, over tuned WireMock", ratios(rates[name], rates["WireMock, tuned"])
            )


def generated(board, stack):
    document = HERE / "orders.yaml"
    servers = {
        "stand-in": warmed(stack, [*STANDIN, "--openapi", document], GENERATED),
        "Prism": warmed(stack, peers.prism(document), GENERATED, seconds=10),
        "Prism, tuned": warmed(stack, peers.prism(document, tuned=True), GENERATED, seconds=10),
        "Prism, static reply": warmed(
            stack, [w for w in peers.prism(document) if w != "--dynamic"], GENERATED, seconds=10
        ),
    }
    same = Request("POST", GENERATED.path, body=GENERATED.body | {"clientRef": "p-1"})
    contenders = {name: (server, GENERATED) for name, server in servers.items()}
    rates, _ = board.race(contenders | {"stand-in, one POST repeated": (servers["stand-in"], same)})
    board.target(
        "generated reply, over Prism's", ratios(rates["stand-in"], rates["Prism"]), at_least=4
    )
    for ours in ("stand-in", "stand-in, one POST repeated"):
        for name in ("Prism", "Prism, tuned", "Prism, static reply"):
            board.show(f"{ours}, over {name}", ratios(rates[ours], rates[name]))


def start(board, _stack):
    def start_s(command, probe):
        with serving(command, probe) as server:
            return server.start_s

    starts = board.interleave(
        {
            "opsim, with a fresh PostgreSQL": partial(start_s, OPSIM, READ),
            "railstub": partial(start_s, RAILSTUB, SUBMIT),
            "WireMock": partial(start_s, peers.wiremock(), FIXED),
            "WireMock, tuned": partial(start_s, peers.wiremock(tuned=True), FIXED),
        }
    )
    for name, values in starts.items():
        board.show(name, values, "s")
    ours, rail, wiremock, _ = starts.values()
    board.target("opsim's start, over WireMock's", ratios(ours, wiremock), at_most=0.75)
    board.target("railstub's start, over WireMock's", ratios(rail, wiremock), at_most=0.3)


def memory(board, stack):
    large = Request("POST", CREATE.path, CREATE.headers, INCIDENT | {"description": "x" * 400})
    requests = READ, CREATE, large
    server, sizes = warmed(stack, OPSIM, *requests, *requests, seconds=8), []
    for _ in range(board.rounds):
        for request in requests:
            server.load(request, board.seconds * 2)
        sizes.append(server.memory_mb())
    print("  after each round, MB:", *(f"{size:.0f}" for size in sizes))
    board.target("memory with a full journal, MB", [max(sizes)], at_most=150)
    board.target("memory in the last round, over the first", [sizes[-1] / sizes[0]], at_most=1.02)


def latency(board, stack):
    ours, slow = warmed(stack, OPSIM, READ), Request("GET", "/slow")
    ours.send(Request("POST", "/sim/admin/faults/latency?latencyMs=1000"))
    tuned = warmed(stack, peers.wiremock(tuned=True), FIXED, seconds=JVM_WARM_UP_S)
    # In 15 s, a connection can complete at most 14 calls that each take over a second.
    ceiling = 1000 * 14 / 15
    admin_ms = []

    def our_rate():
        with ThreadPoolExecutor() as threads:
            load = threads.submit(ours.load, READ, 15, connections=1000)
            while not load.done():
                admin_ms.append(ours.time_s(Request("GET", "/sim/admin/rules")) * 1000)
                time.sleep(0.1)
            return load.result()[0]

    rates = board.interleave(
        {
            "opsim": our_rate,
            "WireMock, tuned": lambda: tuned.load(slow, 15, connections=1000)[0],
        }
    )
    for name, values in rates.items():
        board.show(name, values, "/s")
    board.show("the admin API meanwhile", admin_ms, "ms")
    board.target("share of the ceiling", [rate / ceiling for rate in rates["opsim"]], at_least=0.95)


def post(url, request, number=0):
    headers, body = request.filled(str(number))
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("POST", request.path, body, headers)
        return json.load(connection.getresponse())["id"]


def harness(board, stack):
    server = warmed(stack, OPSIM, READ)

    def reset_ms():
        times_s = []
        for _ in range(100):
            server.send(CREATE)
            times_s.append(server.time_s(Request("POST", "/sim/admin/reset")))
        return statistics.median(times_s) * 1000

    def sandbox_ms():
        spent_s = 0
        for _ in range(400):
            spent_s -= time.perf_counter()
            with sandbox() as box:
                url = box.env["OPSIM_URL"]
                spent_s += time.perf_counter()
                post(url, CREATE)
                spent_s -= time.perf_counter()
            spent_s += time.perf_counter()
        return spent_s / 400 * 1000

    def workflow(box):
        for number in range(2):
            for _ in range(3):
                with contextlib.suppress(OSError, ValueError, KeyError):
                    post(box.ops.url, CREATE, number)
                    break
            else:
                raise RuntimeError("gave up")

    def schedules_per_s():
        started = time.perf_counter()
        report = explore(workflow)
        assert report.ok, report
        return report.runs / (time.perf_counter() - started)

    def ceiling_per_s():
        """A schedule's usual four calls, with no explorer and no new sandbox."""
        with sandbox() as box:
            url, started = box.ops.url, time.perf_counter()
            for number in range(400):
                post(url, CREATE, number // 2)
            return 100 / (time.perf_counter() - started)

    schedules_per_s()  # starts PostgreSQL
    results = board.interleave(
        {
            "reset": reset_ms,
            "sandbox": sandbox_ms,
            "explorer": schedules_per_s,
            "ceiling": ceiling_per_s,
        }
    )
    board.target("a reset over HTTP, ms", results["reset"], at_most=5)
    board.target("a clean sandbox with both doubles, ms", results["sandbox"], at_most=5)
    board.target("schedules a second", results["explorer"], at_least=150)
    board.show("if only the client's calls took time", results["ceiling"], "/s")


def grown(stack, incidents=100_000, tenants=1000, rules=1000):
    with connect(database := new_database(stack)) as connection:
        connection.execute(
            (HERE / "grow.sql").read_text().format(incidents=incidents, tenants=tenants)
        )
        connection.execute("VACUUM ANALYZE")
    server = warmed(stack, OPSIM, READ, env={"SIM_DB_URL": database.url()})
    for number in range(rules):
        server.send(
            Request("POST", "/sim/admin/rules", body={"fault": "error", "tenant": f"t-{number}"})
        )
    return server


def scale(board, stack):
    servers = {
        "base": grown(stack),
        "1,000,000 incidents": grown(stack, incidents=1_000_000),
        "10,000 tenants": grown(stack, tenants=10_000),
        "10,000 rules": grown(stack, rules=10_000),
    }
    requests = {
        "list": Request("GET", "/sim/v1/incidents", ACME),
        "rare filter": Request("GET", "/sim/v1/incidents?severity=SEV2&status=INVESTIGATING", ACME),
        "get": READ,
        "create": CREATE,
    }
    for work, request in requests.items():
        rates, _ = board.race({f"{work}: {name}": (s, request) for name, s in servers.items()})
        base = rates.pop(f"{work}: base")
        for name, values in rates.items():
            board.target(f"{name}, times slower", ratios(base, values), at_most=1.5)


SCENARIOS = {
    f.__name__: f for f in (database, fixed, generated, start, memory, latency, harness, scale)
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4, help="of load on each server in a round")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario {unknown.pop()!r}; the choices are {', '.join(SCENARIOS)}")
    sys.stdout.reconfigure(line_buffering=True)
    peers.install()
    board = Scoreboard(options.rounds, options.seconds)
    for name in options.scenarios or SCENARIOS:
        print(f"{name}: median (least to most) of {board.rounds} rounds")
        with contextlib.ExitStack() as stack:
            SCENARIOS[name](board, stack)
    return 1 if board.missed else 0


if __name__ == "__main__":
    sys.exit(main())
