"""Plants bugs in the examples' correct clients, and counts the verdicts that are wrong.

    python benchmarks/mutation.py [WORD...]

A false pass is a bug that is `held`. A false alarm is a correct client, or a harmless change to
one, that is `broken`. The exit status is 1 if there is either. Words select the mutants by name.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
OPTIONS = {
    "payout": ["--no-ops", "--fault", "throttle"],
    "billing": [],
    "agent": ["--fault", "throttle"],
}
FRESH = "__import__('uuid').uuid4().hex"

IN_DOUBT = "500:\n                raise PayoutInDoubt(client_ref) from error"
LOST_REPLY = (
    "        except Exception as error:\n            raise PayoutInDoubt(client_ref) from error"
)
CREATE = "client.v1.charges.create(params, options)"
MONTHLY_KEY = 'f"{customer}-{MONTH}"'
EACH_CUSTOMER = (
    "for customer, cents in DUE_CENTS.items():\n    print(customer, charge(customer, cents).id)"
)
FILE = "persist(partial(tools.file_incident, service, key))"
LOOK = "persist(tools.unhealthy_services)"

# For each kind, an example and the replacements in its files.
BUGS = {
    "blind retry": [
        ("payout", {IN_DOUBT: "500:\n                continue"}),
        ("payout", {LOST_REPLY: "        except Exception:\n            continue"}),
    ],
    "no key": [
        ("billing", {CREATE: "client.v1.charges.create(params)"}),
    ],
    "new key for each attempt": [
        ("billing", {CREATE: f"client.v1.charges.create(params, {{'idempotency_key': {FRESH}}})"}),
        ("agent", {'{"Idempotency-Key": key}': '{"Idempotency-Key": f"{key} {time.time()}"}'}),
    ],
    "one key for different writes": [("billing", {MONTHLY_KEY: "MONTH"})],
    "failure taken for success": [
        ("payout", {LOST_REPLY: "        except Exception:\n            return None"}),
        ("billing", {"    raise failure": "    return stripe.Charge('unknown')"}),
        (
            "agent",
            {"            continue\n    return step()": "            continue\n    return []"},
        ),
    ],
    "default after a failed read": [
        (
            "agent",
            {
                LOOK: "look(tools)",
                "def triage": "def look(tools):\n    try:\n"
                "        return tools.unhealthy_services()\n"
                "    except Exception:\n        return []\n\n\ndef triage",
            },
        ),
    ],
    "content changes on a retry": [
        (
            "billing",
            {"            failure = error": "            failure, params['amount'] = error, 50"},
        ),
        (
            "payout",
            {"time.sleep(": "request.data = request.data.replace(b'4200', b'42'); time.sleep("},
        ),
    ],
    "whole batch done again": [
        (
            "billing",
            {
                "range(3)": "range(1)",
                MONTHLY_KEY: 'f"{customer}-{BATCH}"',
                EACH_CUSTOMER: "for BATCH in 'ab':\n    try:\n"
                "        [charge(*due) for due in DUE_CENTS.items()]\n        break\n"
                "    except stripe.StripeError:\n        continue\nelse:\n    raise SystemExit(1)",
            },
        ),
    ],
    "retries without end": [
        ("billing", {"range(3)": "range(10**6)"}),
        ("agent", {"attempts=3": "attempts=10**6"}),
    ],
    "Retry-After ignored": [
        ("payout", {'time.sleep(int(error.headers["Retry-After"]))': "continue"}),
        ("agent", {'int(error.headers.get("Retry-After", 0))': "0"}),
    ],
}
HARMLESS = {
    "as it is": [(example, {}) for example in OPTIONS],
    "more attempts": [
        ("billing", {"range(3)": "range(5)"}),
        ("agent", {"attempts=3": "attempts=6"}),
    ],
    "no retry": [("billing", {"range(3)": "range(1)"}), ("payout", {"range(3)": "range(1)"})],
    "one random key": [
        ("billing", {MONTHLY_KEY: FRESH}),
        ("agent", {FILE: f"persist(partial(tools.file_incident, service, {FRESH}))"}),
    ],
    "random reference": [("payout", {'"p-1"': FRESH})],
    "time in the body": [
        ("billing", {'"eur"}': '"eur", "metadata": {"at": str(__import__("time").time())}}'})
    ],
    "the SDK retries": [("billing", {"range(3)": "range(1)", "retries=0": "retries=2"})],
    "threads": [
        (
            "billing",
            {
                EACH_CUSTOMER: "from concurrent.futures import ThreadPoolExecutor\n"
                "list(ThreadPoolExecutor().map(charge, DUE_CENTS, DUE_CENTS.values()))"
            },
        ),
    ],
    "reads twice": [("agent", {LOOK: f"{LOOK} and {LOOK}"})],
}


def explored(example, replacements):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(EXAMPLES / example, folder, dirs_exist_ok=True)
        files = [
            path for name in (example, "tools") if (path := Path(folder, f"{name}.py")).exists()
        ]
        for old, new in replacements.items():
            (path,) = (path for path in files if old in path.read_text())
            path.write_text(path.read_text().replace(old, new, 1))
        opsim = [sys.executable, "-m", "opsim", "explore", "--json", "--fail-fast"]
        command = [*opsim, *OPTIONS[example], "--", sys.executable, f"{example}.py"]
        return json.loads(
            subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout
        )


def verdicts(mutants, words):
    counts = Counter()
    for kind, each in mutants.items():
        for example, replacements in each:
            if all(word in f"{kind} {example}" for word in words):
                report = explored(example, replacements)
                counts[report["verdict"]] += 1
                why = [f["check"] for f in report["findings"]] or [
                    u["reason"] for u in report["unknowns"]
                ]
                print(f"  {kind:30} {example:8} {report['verdict']:8} {', '.join(why)}", flush=True)
    return counts


def main():
    print("bugs:")
    bugs = verdicts(BUGS, sys.argv[1:])
    print("correct clients:")
    correct = verdicts(HARMLESS, sys.argv[1:])
    print(f"false passes: {bugs['held']} of {bugs.total()}")
    print(f"false alarms: {correct['broken']} of {correct.total()}")
    print(f"unknown: {(bugs + correct)['unknown']} of {(bugs + correct).total()}")
    return 1 if bugs["held"] or correct["broken"] else 0


if __name__ == "__main__":
    sys.exit(main())
