"""Retrying clients under random faults, while opsim and PostgreSQL are killed with SIGKILL.

    python benchmarks/soak.py [--seconds 120] [--seed 0]

Afterwards every acknowledged write must exist exactly once, and railstub's statement must match
what its callers were told. The seed fixes the faults and the kills, though not their timing.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import aiohttp
from load import free_port

CLIENTS = 8
FAULTS = [
    "error",
    "throttle",
    "malformed",
    "drop",
    "rst",
    "hang",
    "truncate",
    "trickle",
    "late",
    "latency",
]
TROUBLE = (aiohttp.ClientError, TimeoutError, ValueError)


class Soak:
    def __init__(self, folder, session, seed):
        self.folder, self.session, self.chance = folder, session, random.Random(seed)
        self.ops_port, self.rail_port = free_port(), free_port()
        self.running = True
        self.incidents, self.payouts = {}, []
        self.counts = Counter()
        self.opsim = self.start_opsim()
        rail = [
            "--rail.stub.failure-rate=0.2",
            "--rail.stub.duplicate-ack-rate=0.5",
            "--rail.stub.latency-ms=5",
        ]
        self.rail = self.start("railstub", "--port", self.rail_port, *rail)

    def start(self, module, *arguments):
        with (
            (self.folder / f"{module}.out").open("a") as out,
            (self.folder / "err").open("a") as err,
        ):
            return subprocess.Popen(
                [sys.executable, "-m", module, *map(str, arguments)], stdout=out, stderr=err
            )

    def start_opsim(self):
        return self.start("opsim", "--port", self.ops_port, "--data-dir", self.folder / "data")

    async def call(self, method, path, body=None, key=None):
        """Retry until there is a real answer."""
        headers = {"X-Tenant-Id": "acme"} | ({"Idempotency-Key": key} if key else {})
        url = f"http://127.0.0.1:{self.ops_port}{path}"
        timeout = aiohttp.ClientTimeout(30 if "/admin/" in path else 0.5)
        while True:
            with contextlib.suppress(*TROUBLE):
                async with self.session.request(
                    method, url, json=body, headers=headers, timeout=timeout
                ) as reply:
                    assert reply.status < 300 or reply.status in (429, 503), await reply.text()
                    if reply.status < 300:
                        return (
                            await reply.json() if reply.content_type == "application/json" else None
                        )
            self.counts["retries"] += 1
            await asyncio.sleep(0.05)

    async def file_incidents(self, client):
        for number in itertools.takewhile(lambda _: self.running, itertools.count()):
            name = f"soak {client} {number}"
            body = {"title": name, "severity": "SEV3", "serviceId": "ledger-core"}
            self.incidents[name] = (await self.call("POST", "/sim/v1/incidents", body, name))["id"]
            path = f"/sim/v1/incidents/{self.incidents[name]}"
            await self.call(
                "POST", f"{path}/notes", {"author": "soak", "body": name}, f"{name} note"
            )
            await self.call("POST", f"{path}/status", {"status": "RESOLVED"}, f"{name} status")

    async def pay(self):
        url = f"http://127.0.0.1:{self.rail_port}/submit"
        for number in itertools.takewhile(lambda _: self.running, itertools.count()):
            # Each reference is sent twice. The amount tells the attempts apart.
            body = {"clientRef": f"p-{number // 2}", "amountMinor": number + 1, "currency": "EUR"}
            patience = aiohttp.ClientTimeout(self.chance.choice([0.003, 0.2, 0.2]))
            try:
                async with self.session.post(url, json=body, timeout=patience) as reply:
                    self.payouts.append((body, reply.status, await reply.json()))
            except TROUBLE:
                self.payouts.append((body, None, None))
                await asyncio.sleep(0.01)

    async def disturb(self, seconds, chance):
        """Faults for a while, and then a kill, until the time is up and each victim has had one."""
        deadline = asyncio.get_running_loop().time() + seconds
        for turn, victims in enumerate(
            itertools.cycle([["PostgreSQL"], ["opsim"], ["PostgreSQL", "opsim"]])
        ):
            await self.call("GET", "/sim/admin/tenants")
            await self.call("POST", "/sim/admin/faults/reset")
            if turn >= 3 and asyncio.get_running_loop().time() > deadline:
                return
            for fault in FAULTS:
                rule = {
                    "fault": fault,
                    "rate": 0.02,
                    "seed": chance.randrange(10**9),
                    "latencyMs": 5,
                }
                either = fault not in ("truncate", "trickle", "late")
                rule |= {"phase": chance.choice(["before", "after"])} if either else {}
                await self.call("POST", "/sim/admin/rules", rule)
            await asyncio.sleep(chance.uniform(0.5, 2))
            self.counts.update(f"kills of {victim}" for victim in victims)
            if "PostgreSQL" in victims:
                pid_file = self.folder / "data/pgdata/postmaster.pid"
                os.kill(int(pid_file.read_text().split()[0]), signal.SIGKILL)
                await asyncio.sleep(0.3)
            if "opsim" in victims:
                self.opsim.kill()
                self.opsim.wait()
                self.opsim = self.start_opsim()

    async def audit(self):
        stored = (await self.call("GET", "/sim/admin/tenants/acme"))["incidents"][3:]
        found = Counter(
            (i["title"], i["id"], i["status"], *(n["body"] for n in i["notes"])) for i in stored
        )
        told = Counter((name, id_, "RESOLVED", name) for name, id_ in self.incidents.items())
        assert told, "no write was acknowledged"
        assert found == told, f"missing: {told - found}; extra: {found - told}"

        statement = [
            json.loads(line) for line in (self.folder / "railstub.out").read_text().splitlines()
        ]
        paid = {line["amountMinor"]: line for line in statement}
        assert len(paid) == len(statement) == len({line["railReference"] for line in statement}) > 0
        for body, status, reply in self.payouts:
            line = paid.pop(body["amountMinor"], None)
            assert status is None or line == (body | reply if status == 200 else None), (
                body,
                status,
                line,
            )
            self.counts["payments that the caller never heard of"] += bool(line) and status is None
        assert not paid, f"payments that nobody asked for: {paid}"
        assert "Traceback" not in (errors := (self.folder / "err").read_text()), errors
        self.counts.update({"acknowledged writes": 3 * len(told), "payments": len(statement)})


async def main(seconds, seed):
    with tempfile.TemporaryDirectory() as folder:
        async with aiohttp.ClientSession() as session, asyncio.timeout(seconds + 180):
            soak = Soak(Path(folder), session, seed)
            try:
                async with asyncio.TaskGroup() as clients:
                    for client in range(CLIENTS):
                        clients.create_task(soak.file_incidents(client))
                    clients.create_task(soak.pay())
                    await soak.disturb(seconds, random.Random(seed))
                    soak.running = False
                await soak.audit()
            finally:
                for process in (soak.opsim, soak.rail):
                    process.terminate()
                    process.wait()
    print("Every acknowledged write exists exactly once, and the statement matches.")
    print(*(f"  {count:,} {name}" for name, count in sorted(soak.counts.items())), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=0)
    asyncio.run(main(**vars(parser.parse_args())))
