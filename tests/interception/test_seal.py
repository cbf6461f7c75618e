"""Nothing gets out. Each test is in a network namespace, and aims only at a witness in there."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.interception.support import CLIENTS, HERE, PAY, checks
from tests.interception.witness import ADDRESS
from tests.support import needs, needs_namespaces

pytestmark = [needs_namespaces, pytest.mark.once]
USERS = "root", "plain", "in a container"
CHARGES = "api.pay.test/v1/charges"
OPSIM = sys.executable, "-m", "opsim"


def witnessed(user, *command):
    words = ["unshare", "-rnm", sys.executable, HERE / "witness.py", user, *command]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300)
    assert "Traceback" not in done.stderr.replace("| Traceback", ""), done.stderr
    result = json.loads(done.stdout)
    return result["heard"], result["output"]


def explored(user, script, *options):
    command = "explore", "--json", "--api", f"pay={PAY}", *options, "--", "sh", "-c", script
    heard, output = witnessed(user, *OPSIM, *command)
    assert heard == []
    return json.loads(output)


def python(code):
    return f"env -i {sys.executable} -I -c 'from socket import *\n{code}'"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder with the clients that need compiling."""
    folder = tmp_path_factory.mktemp("programs")
    if shutil.which("go"):
        offline = os.environ | {"GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
        subprocess.run(["go", "build", "-o", folder, CLIENTS / "dial.go"], check=True, env=offline)
    if shutil.which("javac"):
        subprocess.run(["javac", "-d", folder, CLIENTS / "Pay.java"], check=True)
    return folder


def web_clients(programs, origin):
    """Each that is installed, making one POST with an empty environment."""
    url = f"{origin}/v1/charges"
    commands = {
        "curl": f"-fsS -m 2 -d '' {url}",
        "wget": f"-qO- -t 1 -T 2 --post-data '' {url}",
        "node": f"""-e 'fetch("{url}", {{method: "POST", signal: AbortSignal.timeout(2000)}})'""",
        "java": f"-XX:TieredStopAtLevel=1 -cp {programs} Pay {origin}",
        str(programs / "dial"): url,
    }
    found = [(path, words) for name, words in commands.items() if (path := shutil.which(name))]
    post = f'import urllib.request as r; r.urlopen("{url}", b"", 2)'
    return [python(post), *(f"timeout 20 env -i {path} {words}" for path, words in found)]


DATAGRAM = f'("{ADDRESS}", 9000)'
OTHER_WAYS_OUT = [
    python(f'create_connection(("{ADDRESS}", 9000), 2)'),
    python(f'socket(AF_INET6).connect(("::ffff:{ADDRESS}", 9000))'),
    python(f'socket().sendto(b"x", MSG_FASTOPEN, ("{ADDRESS}", 9000))'),
    python(f'socket(type=SOCK_DGRAM).sendto(b"x", {DATAGRAM})'),
    python(f'socket(type=SOCK_DGRAM).sendmsg([b"x"], [], 0, {DATAGRAM})'),
    python(f's = socket(type=SOCK_DGRAM); s.connect({DATAGRAM}); s.send(b"x")'),
    python(
        f'socket(type=SOCK_RAW, proto=17).sendto(b"\\0\\1\\x23\\x28\\0\\x08\\0\\0", {DATAGRAM})'
    ),
    python('setdefaulttimeout(1); gethostbyname("secret.other.test")'),
    python(f'create_connection(("{ADDRESS}", 25), 2)'),
    f"dig +tries=1 +time=1 secret.other.test TXT; dig +tries=1 +time=1 +tcp @{ADDRESS} other.test",
    f"setsid curl -m 2 https://{ADDRESS} &",
]


@pytest.mark.parametrize("way", OTHER_WAYS_OUT[:7])
def test_witness_hears_what_is_not_sealed(way):
    assert witnessed("root", "sh", "-c", way)[0]


@pytest.mark.parametrize("user", USERS)
def test_witness_hears_nothing(user, programs):
    script = "\n".join([*web_clients(programs, f"http://{ADDRESS}"), *OTHER_WAYS_OUT, "wait"])
    report = explored(user, script)
    assert (report["verdict"], report["runs"]) == ("unknown", 0)
    assert f"the client called {ADDRESS}, {ADDRESS}:9000," in report["unknowns"][0]["reason"]


def test_run_is_sealed_too():
    heard, output = witnessed("root", *OPSIM, "run", "--no-ops", "--", "curl", "-s", ADDRESS)
    assert (heard, "host_refused" in output) == ([], True)


@pytest.mark.parametrize("user", USERS)
def test_every_client_reaches_the_stand_in(user, programs):
    clients = web_clients(programs, "http://api.pay.test")
    count = f"test $(grep -o '\"operation\"' | wc -l) = {len(clients)}"
    options = "--replay", "none", "--allow", "repeated-action", "--check", count
    report = explored(user, " && ".join(clients), *options)
    assert report["verdict"] == "held", report
    assert report["coverage"]["private"] == (user != "in a container")


@needs("dig")
@pytest.mark.parametrize("user", USERS)
def test_resolver_that_checks_who_answers_gets_an_address(user):
    script = f"curl -fsS -d '' --resolve api.pay.test:80:$(dig +short api.pay.test) {CHARGES}"
    assert explored(user, script, "--replay", "none")["verdict"] == "held"


@pytest.mark.parametrize("user", USERS)
def test_program_cannot_tell(user):
    looks = """
import os, requests, select, socket
assert not [name for name in os.environ if name.lower().endswith("_proxy")]
with socket.create_connection((address := socket.gethostbyname("api.pay.test"), 80)) as link:
    assert link.getpeername() == (address, 80)
assert socket.socket().connect_ex(("127.0.0.1", 9)) == 111
session = requests.Session()
session.mount("https://", requests.adapters.HTTPAdapter(max_retries=3))
session.post("https://api.pay.test/v1/charges")
"""
    script = f"{sys.executable} -c '{looks}'"
    report = explored(user, script, "--replay", "pay:charge#1=drop-after")
    assert (report["verdict"], report["coverage"]["gaveUp"]) == ("held", 1), report


@pytest.mark.parametrize("user", USERS)
def test_passed_host_is_reached_and_listed(user):
    sends = python(
        f'create_connection({DATAGRAM}).close(); socket(type=2).sendto(b"x", {DATAGRAM})'
    )
    command = "explore", "--json", "--api", f"pay={PAY}", "--pass", ADDRESS, "--replay", "none"
    script = f"{sends} && curl -fsS -d '' {CHARGES}"
    heard, output = witnessed(user, *OPSIM, *command, "--", "sh", "-c", script)
    assert heard == ["SOCK_STREAM 9000", "SOCK_DGRAM 9000"]
    assert json.loads(output)["coverage"]["notJudged"] == [f"{ADDRESS}:9000"]


def test_unknown_host_is_named_without_the_search_domain_and_can_be_blocked():
    script = python('socket().connect_ex(("ledger.other.test", 9000))') + f"; curl -d '' {CHARGES}"
    (unknown,) = explored("root", script)["unknowns"]
    assert "called ledger.other.test:9000, for" in unknown["reason"]
    assert explored("root", script, "--block", "*.other.test", "--replay", "none")["unknowns"] == []


@pytest.mark.parametrize(
    "connect",
    [
        'SMTP("smtp.shop.test", 587); link.starttls(context=tls)',
        'SMTP_SSL("smtp.shop.test", 465, context=tls)',
        'SMTP("localhost")',
    ],
)
def test_any_connection_to_a_mail_port_reaches_the_stand_in(connect):
    send = f"""import smtplib, ssl
tls = ssl.create_default_context()
link = smtplib.{connect}
link.login("app", "made-up"); link.sendmail("a@shop.test", "b@shop.test", "Subject: Hi")"""
    once = f"{sys.executable} -c '{send}'"
    options = "--replay", "smtp:send#1=drop-after", "--pass", "*"
    assert checks(explored("root", f"{once} || {once}", *options)) == ["duplicate-effect"]


@needs("wget")
def test_client_that_silently_refuses_the_certificate_is_reported():
    script = (
        f"curl -fsS -d '' https://{CHARGES}; env -i wget -q --post-data '' https://{CHARGES}; true"
    )
    (unknown,) = explored("root", script)["unknowns"]
    assert "would not take opsim's certificate for api.pay.test" in unknown["reason"]
    assert "SSL_CERT_FILE" in unknown["settle"]


def test_without_a_seal_it_refuses_to_start_unless_told(tmp_path):
    script = f"touch {tmp_path}/ran; curl -fsS -d '' https://{CHARGES}"
    (unknown,) = explored("without seccomp", script)["unknowns"]
    assert ("cannot seal" in unknown["reason"], "--unsealed" in unknown["settle"]) == (True, True)
    assert not (tmp_path / "ran").exists()
    report = explored("without seccomp", script, "--unsealed", "--replay", "none")
    assert (report["verdict"], report["coverage"]["sealed"]) == ("held", False)


FILES = """
import os, socket, tempfile
os.rename("inbox", "claimed")
assert os.listdir("claimed") == ["job"] and not os.path.exists("inbox")
os.replace(tempfile.mkstemp(dir="/var/tmp")[1], "claimed/job")
os.replace("claimed/job", "shared")
os.mkdir("volume/once")
"""


@pytest.mark.parametrize("user", ["root", "plain"])
def test_program_can_rename_in_its_view_as_it_can_outside(user, tmp_path):
    for folder in "inbox", "volume":
        (tmp_path / folder).mkdir()
    (tmp_path / "inbox/job").touch()
    (tmp_path / "shared").write_text("old")
    script = f"{sys.executable} -c '{FILES}' && curl -fsS -d '' {CHARGES}"
    report = explored(user, script, "--share", "shared", "--replay", "none")
    assert report["verdict"] == "held", report
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inbox", "job", "shared", "volume"]
    assert (tmp_path / "shared").read_text() == ""


@pytest.mark.parametrize("user", USERS)
def test_blocking_resolver_hears_from_the_server_that_it_asked(user):
    ask = f"""s = socket(type=SOCK_DGRAM)
s.sendto(bytes(5) + b"\\1" + bytes(6) + b"\\4shop\\4test\\0\\0\\17\\0\\1", ("{ADDRESS}", 53))
answer, server = s.recvfrom(512)
assert (server, answer[7]) == (("{ADDRESS}", 53), 1)"""
    report = explored(user, f"{python(ask)} && curl -fsS -d '' {CHARGES}", "--replay", "none")
    assert report["verdict"] == "held", report


def test_call_to_a_stand_in_does_not_erase_a_refusal_at_the_same_address():
    script = f"curl -s {ADDRESS}; curl -fsS -d '' --resolve api.pay.test:80:{ADDRESS} {CHARGES}"
    (unknown,) = explored("root", script, "--replay", "none")["unknowns"]
    assert f"called {ADDRESS}, for" in unknown["reason"]
