import sys
import textwrap
from pathlib import Path

from tests.interception.support import PAY, explore

PROGRAMS = Path(__file__).with_name("programs")
LOST_REPLY = "--replay", "pay:charge#1=error-after"
PRELUDE = """\
import os, sys, threading, time, urllib.request, uuid
def pay(key=None, body=b""):
    headers = {"Idempotency-Key": key} if key else {}
    request = urllib.request.Request(os.environ["PAY_URL"] + "/v1/charges", body, headers)
    urllib.request.urlopen(request, timeout=30).read()
def pays(*args):
    try:
        return pay(*args) or True
    except OSError:
        return False
"""


def python(code, name="job.py", prelude=PRELUDE):
    """Save it in the working folder, and give the command that runs it."""
    Path(name).write_text(prelude + textwrap.dedent(code))
    return [sys.executable, name]


def node(code, name="job.mjs"):
    Path(name).write_text(textwrap.dedent(code).lstrip())
    return ["node", name]


def search(command, *options, **keywords):
    return explore("--api", f"pay={PAY}", *options, "--", *command, **keywords)


def outcome(report):
    """The checks that are broken, or else the verdict, with its checks if that is unknown."""
    results = report["findings"] or report["unknowns"]
    names = sorted({each["check"] or each["reason"] for each in results})
    return names if report["findings"] else [report["verdict"], *names]
