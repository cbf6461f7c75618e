"""How much sooner a verdict comes than in another version of opsim, side by side.

    python benchmarks/sooner.py OTHER_PYTHON [SCENARIO...]

OTHER_PYTHON has the other version installed. The programs are the same for both, and run on this
Python. Each time is from a command's start to its exit. The exit status is 1 if a target is missed.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from scoreboard import ratios, run_scenarios
from search import DOCUMENT, client

ROOT = Path(__file__).resolve().parent.parent
PAY = "--api", f"pay={ROOT / 'tests/interception/pay.yaml'}"
TEN_TEXTS = """
from twilio.rest import Client

client = Client("AC1", "dummy")
client.api.base_url = "https://api.pay.test"
for n in range(10):
    client.messages.create(to=f"+1500555000{n}", from_="+15005550006", body="Paid")
"""
BACKING_OFF = """
for (const order of [1, 2]) {
  const request = { method: "POST", headers: { "Idempotency-Key": `order-${order}` } };
  for (let attempt = 0; ; attempt++) {
    const reply = await fetch("https://api.pay.test/v1/charges", request).catch(() => null);
    if (reply?.ok && (await reply.json().catch(() => null))) break;
    if (attempt === 3) process.exit(1);
    await new Promise((done) => setTimeout(done, 1000 * 2 ** attempt));
  }
}
"""
SHOP = shlex.join([sys.executable, str(ROOT / "tests/interception/clients/shop.py"), "21846"])
BILLING = ROOT / "examples/billing"

SCENARIOS = {
    "billing": (
        4,
        "--config",
        BILLING / "opsim.yaml",
        "--",
        sys.executable,
        BILLING / "billing.py",
    ),
    "twilio": (3, *PAY, "--", sys.executable, "texts.py"),
    "flask": (
        *(10, *PAY, "--service", SHOP, "--ready", "127.0.0.1:21846/up"),
        *("--", "curl", "-fsS", "127.0.0.1:21846/keyed"),
    ),
    "node": (3, *PAY, "--", "node", "backing-off.mjs"),
    "writes": (2, "--openapi", DOCUMENT, "--key", "headers.idempotency-key", "--", *client(100)),
}


def explore(python, arguments, runs):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "texts.py").write_text(TEN_TEXTS)
        Path(folder, "backing-off.mjs").write_text(BACKING_OFF)
        started_s = time.perf_counter()
        argv = [python, "-m", "opsim", "explore", "--json", *arguments]
        report = json.loads(subprocess.run(argv, capture_output=True, cwd=folder).stdout)
        spent_s = time.perf_counter() - started_s
    assert report["verdict"] == "held", report
    runs.add(report["runs"])
    return spent_s


def compare(board, name, options):
    (target, *arguments), runs = SCENARIOS[name], set()
    pythons = {"this": sys.executable, "other": options.other}
    times = board.interleave(
        {who: partial(explore, python, arguments, runs) for who, python in pythons.items()}
    )
    for who, values in times.items():
        board.show(f"{name}, {who}, {sorted(runs)} schedules", values, "s")
    board.target(f"{name}, times sooner", ratios(times["other"], times["this"]), at_least=target)


def main():
    own = argparse.ArgumentParser(add_help=False)
    own.add_argument("other", metavar="OTHER_PYTHON")
    return run_scenarios(__doc__, SCENARIOS, compare, own)


if __name__ == "__main__":
    sys.exit(main())
