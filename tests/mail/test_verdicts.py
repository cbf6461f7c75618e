"""Searches on clients that send mail."""

import json
import smtplib
import sys
from concurrent.futures import ThreadPoolExecutor
from email.utils import make_msgid

import pytest

from opsim.explore import explore
from tests.support import run

TEAM = ["ann@example.com", "bob@example.com", "cy@example.com"]


def send(box, to, message_id=None):
    """Returns the recipients that were refused."""
    text = f"Message-ID: {message_id or make_msgid(domain='a.test')}\r\nSubject: Rota\r\n\r\nMonday"
    with smtplib.SMTP(box.mail.host, box.mail.port, "client.test", 20) as link:
        return list(link.sendmail("desk@example.com", to, text))


def careful(box, left=TEAM):
    for _ in range(3):
        try:
            left = send(box, left)
        except smtplib.SMTPDataError:
            continue
        if not left:
            return
    raise RuntimeError("gave up")


def careful_at_once(box):
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda n: careful(box, [f"{n}{to}" for to in TEAM]), range(3)))


def resends_to_all(box):
    if send(box, TEAM):
        assert not send(box, TEAM)


def ignores_the_refusal(box):
    send(box, TEAM)


def resends_after_a_drop(message_id):
    def workflow(box):
        try:
            send(box, TEAM[:1], message_id)
        except smtplib.SMTPServerDisconnected:
            send(box, TEAM[:1], message_id)

    return workflow


@pytest.mark.parametrize("workflow", [careful, careful_at_once])
def test_client_that_resends_only_what_was_refused_holds(workflow):
    assert (report := explore(workflow)).verdict == "held", str(report)


@pytest.mark.parametrize(
    ("workflow", "check", "fault"),
    [
        (resends_to_all, "duplicate-effect", "refuse-recipient"),
        (ignores_the_refusal, "lost-effect", "refuse-recipient"),
        (resends_after_a_drop(None), "duplicate-effect", "drop-after"),
        (resends_after_a_drop("<1@a.test>"), "duplicate-effect", "drop-after"),
    ],
)
def test_finding_shows_sender_recipients_and_subject(workflow, check, fault):
    (finding,) = explore(workflow, depth=1).findings
    assert (finding.check, finding.schedule) == (check, f"smtp:send#1={fault}")
    assert f"from=desk@example.com subject=Rota to={TEAM[0]}" in str(finding)


@pytest.mark.parametrize(("to", "more"), [(TEAM[:1], set()), (TEAM, {"refuse-recipient"})])
def test_only_the_faults_that_suit_a_message_are_tried(to, more):
    report = explore(lambda box: send(box, to), depth=1, faults=["truncate", "error-after"])
    tried = {str(trial.schedule).partition("=")[2] for trial in report.trials} - {""}
    assert tried == {"error", "drop", "drop-after", *more}


SEND_ONCE = """
import os, pathlib, smtplib
sent = pathlib.Path(os.environ["OPSIM_STATE_DIR"], "sent")
if not sent.exists():
    link = smtplib.SMTP(os.environ["SMTP_URL"].removeprefix("smtp://"), local_hostname="a.test")
    link.sendmail("desk@example.com", ["ann@example.com"], "Subject: Rota\\r\\n\\r\\nMonday")
    sent.touch()
"""


def search(*flags, cwd):
    return run(
        "opsim", "explore", "--no-ops", *flags, "--", sys.executable, "-c", SEND_ONCE, cwd=cwd
    )


@pytest.mark.parametrize(
    ("flags", "fault"),
    [(["--restart"], "crash-after"), (["--workers", "2", "--pause", "0.1"], "pause")],
)
def test_crash_or_pause_at_a_message_shows_a_duplicate(tmp_path, flags, fault):
    reports = "--json", "--html", "report.html", "--junit", "report.xml"
    done = search(*flags, *reports, "--replay", f"smtp:send#1={fault}", cwd=tmp_path)
    assert [each["check"] for each in json.loads(done.stdout)["findings"]] == ["duplicate-effect"]
    assert all("ann@example.com" in file.read_text() for file in tmp_path.glob("report.*"))


def test_check_gets_the_messages(tmp_path):
    done = search("--replay", "none", "--check", "cat; exit 1", cwd=tmp_path)
    assert '"mail":[{"sender":"desk@example.com","recipients":["ann@' in done.stdout + done.stderr


def test_schedule_with_a_fault_that_does_not_suit_mail_is_refused(tmp_path):
    done = search("--replay", "smtp:send#1=error-after", cwd=tmp_path)
    assert "error (after) means nothing" in done.stderr
    assert "Traceback" not in done.stderr


SERVICE = """
import os, smtplib
address = os.environ["SMTP_URL"].removeprefix("smtp://")
while True:
    open("jobs").read()
    with open("answers", "w") as answer:
        for _ in range(2):
            try:
                with smtplib.SMTP(address, local_hostname="a.test") as link:
                    link.sendmail("desk@example.com", ["ann@example.com"], "Subject: Rota")
                answer.write("sent")
                break
            except smtplib.SMTPException:
                pass
"""


def test_service_keeps_its_address_from_run_to_run(tmp_path):
    (tmp_path / "service.py").write_text(SERVICE)
    service = f"rm -f jobs answers; mkfifo jobs answers; {sys.executable} service.py"
    flags = "--no-ops", "--json", "--depth", "1", "--settle", "0.3", "--service", service
    trigger = "until [ -p answers ]; do sleep 0.01; done; echo > jobs; grep -q sent answers"
    done = run("opsim", "explore", *flags, "--", "sh", "-c", trigger, cwd=tmp_path)
    findings = json.loads(done.stdout)["findings"]
    assert [each["schedule"] for each in findings] == ["smtp:send#1=drop-after"]
