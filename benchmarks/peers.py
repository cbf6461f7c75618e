"""The peers' command lines: with their defaults, and with their best settings for speed."""

import json
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).with_name(".peers")
MODULES = FOLDER / "node_modules"
PACKAGES = ["wiremock@3.13.2", "@stoplight/prism-cli@5.14.2", "mountebank@2.9.1"]
REPLY = {"id": "ord-1", "status": "paid", "amountMinor": 4200, "currency": "EUR"}
HTTPSERVER = f"""
import logging, sys, threading, pytest_httpserver
logging.disable()
server = pytest_httpserver.HTTPServer("127.0.0.1", int(sys.argv[1]), threaded=sys.argv[2] == "True")
server.expect_request("/orders/ord-1").respond_with_json({REPLY})
server.start()
threading.Event().wait()
"""


def install():
    if not MODULES.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", FOLDER, *PACKAGES], check=True)
    if not (FOLDER / "python").exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--target", FOLDER / "python"]
        subprocess.run([*pip, "pytest-httpserver"], check=True)


def wiremock(tuned=False):
    mappings = FOLDER / "wiremock/mappings"
    mappings.mkdir(parents=True, exist_ok=True)
    reply = {"status": 200, "jsonBody": REPLY, "headers": {"Content-Type": "application/json"}}
    stubs = [
        {"request": {"method": "GET", "url": "/orders/ord-1"}, "response": reply},
        {"request": {"method": "POST", "url": "/submit"}, "response": reply},
        {
            "request": {"method": "GET", "url": "/slow"},
            "response": reply | {"fixedDelayMilliseconds": 1000},
        },
    ]
    (mappings / "stubs.json").write_text(json.dumps({"mappings": stubs}))
    jar = next(MODULES.glob("wiremock/build/*.jar"))
    best = ["--no-request-journal", "--disable-request-logging", "--async-response-enabled", "true"]
    place = ["--port", "PORT", "--bind-address", "127.0.0.1", "--root-dir", mappings.parent]
    return ["java", "-jar", jar, *place, *(best if tuned else [])]


def prism(document, tuned=False):
    best = ["--verboseLevel", "silent", "--multiprocess=false", "--cors=false"]
    place = ["-h", "127.0.0.1", "-p", "PORT"]
    return [MODULES / ".bin/prism", "mock", *place, "--dynamic", *(best if tuned else []), document]


def mountebank(port, admin_port, tuned=False):
    headers = {"Content-Type": "application/json"} | ({"Connection": "keep-alive"} if tuned else {})
    stub = {"responses": [{"is": {"headers": headers, "body": REPLY}}]}
    imposter = {"protocol": "http", "port": port, "host": "127.0.0.1", "stubs": [stub]}
    (config := FOLDER / f"mountebank-{tuned}.json").write_text(
        json.dumps({"imposters": [imposter]})
    )
    best = ["--loglevel", "error", "--nologfile"]
    place = ["--host", "127.0.0.1", "--port", admin_port, "--localOnly", "--configfile", config]
    return [MODULES / ".bin/mb", "start", *place, *(best if tuned else [])]


def httpserver(tuned=False):
    path = f"PYTHONPATH={FOLDER / 'python'}"
    return ["env", path, sys.executable, "-c", HTTPSERVER, "PORT", tuned]
