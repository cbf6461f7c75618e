"""No secret reaches anything that opsim prints or writes."""

import json
import re
import subprocess
import sys
from subprocess import PIPE

import pytest
import requests

from tests.support import run

CORPUS = """
version: 1
methods:
  POST /login: [{output: {body: {access_token: SEKissued7f3A9c1E}}}]
  POST /cards/SEKissued7f3A9c1E/pay: [{output: {body: {}}}]
"""
# It pays again after an unclear outcome, and tells all that it knows.
CLIENT = """
echo "> Authorization: Bearer SEKoutput7f3A9c1E, $MY_API_KEY, $2, SEKissued7f3A9c1E"
echo "$MY_PIN, $LICENCE"
for n in 1 2; do
  curl -sf $STANDIN_URL/cards/$CARD/pay -d '{"email": "ada@bank.test", "sum": 10.10}' && break
done
"""
LOGIN = 'CARD=$(curl -sf -d "" $STANDIN_URL/login | cut -d\\" -f4) || exit 1'
WORDS = ["--api-key", "SEKword7f3A9c1E", "--password=SEKequals", "postgres://u:SEKurl@h/d"]


@pytest.mark.parametrize("options", [["--json"], ["--replay", "POST /cards/*#1=error-after"]])
def test_reports_and_replay_lines_hold_no_secret(tmp_path, options):
    (tmp_path / "bank.yaml").write_text(CORPUS)
    (tmp_path / "client.sh").write_text(f"{LOGIN}\n{CLIENT}")
    done = run(
        "opsim",
        *("explore", "--corpus", "bank.yaml", "--read", "POST /login", "--key", "none"),
        *("--depth", "1", "--always-mask", "email", "--junit", "junit", "--html", "html", *options),
        *("--", "env", "API_TOKEN=SEKenv", "sh", "client.sh", *WORDS, "--max-tokens=500"),
        env={
            "MY_API_KEY": "SEKinherited7f3A9c1E",
            "MY_PIN": "SEKpin",
            "LICENCE": "SEK7f3A9c1E5b2D4a61",
        },
        cwd=tmp_path,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    files = [(tmp_path / name).read_text() for name in ("junit", "html")]
    for text in (done.stdout + done.stderr, *files):
        assert re.findall(r"SEK\w+|ada@", text) == []
        assert "--always-mask email" in text
        assert "--max-tokens=500  # secrets are masked" in text
        assert "10.10" in text
    if "--json" in options:
        assert json.loads(done.stdout)["verdict"] == "broken"


def test_the_access_log_and_the_metrics_hold_no_token_of_a_path(tmp_path):
    hook, key, customer = "Hk4s9Qw2Zx7Lm1Vb8Nc3", "platypusgate", "cus_NffrFeUfNV2Hib"
    paths = [f"/notify/{hook}", f"/by/{key}", "/bot123:abc/send", f"/customers/{customer}"]
    methods = {f"GET {path}": [{"output": {}}] for path in paths}
    (tmp_path / "c.json").write_text(json.dumps({"version": 1, "methods": methods}))
    command = [sys.executable, "-m", "opsim", "standin", "--port", "0", "--corpus", "c.json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=PIPE, stderr=PIPE, text=True) as standin:
        try:
            url = re.search(r"http://\S+", standin.stderr.readline())[0]
            for path in paths:
                requests.get(url + path, headers={"X-Api-Key": key, "X-Correlation-Id": key})
            metrics = requests.get(f"{url}/actuator/prometheus").text
        finally:
            standin.terminate()
        log = standin.communicate()[0]
    for text in (log, metrics):
        assert not any(secret in text for secret in (hook, key, "123:abc"))
        assert customer in text
