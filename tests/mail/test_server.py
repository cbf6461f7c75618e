"""The mail stand-in in a sandbox, with smtplib and curl as its clients."""

import asyncio
import contextlib
import smtplib
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

import pytest

from opsim.interception import get_authority
from opsim.judge import repeats_among
from opsim.masking import mask
from opsim.model import line
from opsim.testing import sandbox
from opsim.views.rows import row_of
from opsim.world import this_host
from opsim_contracts import InvalidInputError
from tests.support import eventually, needs

SHOP, ANN, BOB, CY = "shop@example.com", "ann@example.com", "bob@example.com", "cy@example.com"
NOTE = "Subject: Shipped\r\n\r\nIt is on its way.\r\n"


@pytest.fixture
def box(opsim_sandbox):
    return opsim_sandbox


def connect(box, timeout_s=20):
    link = smtplib.SMTP(box.mail.host, box.mail.port, "client.test", timeout_s)
    return contextlib.closing(link)


def send(box, *to, timeout_s=20, tls=False):
    with connect(box, timeout_s) as link:
        if tls:
            link.starttls(context=trusting())
        return link.sendmail(SHOP, to or [ANN], NOTE)


def trusting():
    return ssl.create_default_context(cafile=get_authority().file)


def receipt(encoding="8bit", attached=b"%PDF\x00\xff"):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = SHOP, ANN, "Reçu nº 7"
    message["Message-ID"], message["Date"] = make_msgid(domain="shop.test"), formatdate()
    message.set_content("Merci : 42 €\n.\nÀ bientôt", cte=encoding)
    message.add_alternative("<p>42 €</p>", subtype="html", cte=encoding)
    message.add_attachment(attached, "application", "pdf", filename="7.pdf")
    return message


def test_each_message_on_a_connection_is_one_call_with_an_effect_for_each_recipient(box):
    with connect(box) as link:
        link.sendmail(SHOP, [ANN, BOB, ANN], NOTE)
        link.send_message(receipt(), to_addrs=["zoë@exämple.com"])
    first, second = box.journal
    assert [effect["recipient"] for effect in first.effects] == [ANN, BOB]
    assert (
        line(first) == f"#1  smtp:send  from={SHOP} subject=Shipped to={ANN} to2={BOB}  sent, 250"
    )
    assert second.effect["recipient"] == "zoë@exämple.com"
    taken = box.mail.messages[1]
    assert (taken.subject, taken.text) == ("Reçu nº 7", "Merci : 42 €\n.\nÀ bientôt")
    assert [each["recipients"] for each in box.state()["mail"]] == [[ANN, BOB], ["zoë@exämple.com"]]
    this_host().run(box.mail.reset())
    assert box.mail.messages == []


def test_only_what_is_meant_tells_a_repeat_from_another_mail(box):
    with connect(box) as link:
        for message in receipt(), receipt("base64"), receipt("quoted-printable"):
            link.send_message(message)
        link.send_message(receipt(attached=b"other"))
        link.send_message(receipt(), to_addrs=[BOB])
    assert {seq: each.first for seq, each in repeats_among(box.journal).items()} == {2: 1, 3: 1}


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"no headers, and bare\nline ends\n",
        b"Subject: \xff\xfe =?x?q?=FF?=\r\nContent-Type: text/plain; charset=x\r\n\r\n\xff",
        b"Subject: =?utf-16?b?ANg=?=\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\nnone",
        b"Content-Type: \xff/\xff; name*=\r\nContent-Disposition: attachment; a*\r\n\r\nx",
        b"Subject: long\r\n\r\n" + b"x" * 200_000,
    ],
    ids=range(6),
)
def test_odd_message_is_taken_and_can_be_shown(box, raw):
    with connect(box) as link:
        link.sendmail("", [ANN], raw)
    (call,) = box.journal
    assert call.effects
    assert str([call, row_of(call, None), box.state()]).encode()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
def test_any_login_passes_and_its_password_is_masked(box, host, tls, mechanism):
    with smtplib.SMTP(host, box.mail.port, "client.test", 20) as link:
        if tls:
            link.starttls(context=trusting())
        link.ehlo()
        link.user, link.password = "shop", f"walnut{mechanism}{tls}{len(host)}"
        link.auth(mechanism, getattr(link, f"auth_{mechanism.lower()}"))
        link.sendmail(SHOP, [ANN], NOTE)
    assert len(box.mail.messages) == 1
    assert link.password not in mask(f"it said {link.password}")


def dial(box, host, *, is_tls):
    """A connection that someone else has accepted."""
    with socket.create_server(("127.0.0.1", 0)) as port:
        ours = socket.create_connection(port.getsockname(), 20)
        theirs, _ = port.accept()
    theirs.setblocking(False)
    this_host().run(box.mail.serve_connection(theirs, worker=2, host=host, is_tls=is_tls))
    return ours


@pytest.mark.parametrize(
    ("dialled", "asked"), [("192.0.2.7", "smtp.shop.test"), ("192.0.2.7",) * 2]
)
def test_implicit_tls_has_a_certificate_for_the_name_or_else_the_address(box, dialled, asked):
    with smtplib.SMTP(local_hostname="client.test") as link:
        link.sock = trusting().wrap_socket(dial(box, dialled, is_tls=True), server_hostname=asked)
        assert link.getreply()[0] == 220
        link.sendmail(SHOP, [ANN], NOTE)
        assert not link.has_extn("starttls")
    assert [record.worker for record in box.journal.records()] == [2]


def test_client_that_rejects_the_certificate_is_noted(box):
    with connect(box) as link, pytest.raises(ssl.SSLCertVerificationError):
        link.starttls(context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    assert list(eventually(lambda: box.interceptor.refusals.certificate_rejected)) == ["127.0.0.1"]


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize(
    ("fault", "phase", "seen", "taken"),
    [
        ("error", "before", "451", 0),
        ("throttle", "before", "450", 0),
        ("drop", "before", "unexpectedly closed", 0),
        ("drop", "after", "unexpectedly closed", 1),
        ("rst", "after", "unexpectedly closed", 1),
        ("hang", "before", "timed out", 0),
        ("hang", "after", "timed out", 1),
        ("late", "before", "timed out", 1),
    ],
)
def test_fault_in_smtps_terms(box, fault, phase, seen, taken, tls):
    send(box, BOB, tls=tls)
    box.faults.add(fault, phase=phase, on="smtp:send")
    with pytest.raises(smtplib.SMTPException, match=seen):
        send(box, tls=tls, timeout_s=0.5 if seen == "timed out" else 20)
    box.settle()
    _, call = box.journal
    assert (call.is_unclear, len(call.effects), len(box.mail.messages)) == (True, taken, 1 + taken)


@pytest.mark.parametrize(
    ("fault", "phase", "on"),
    [
        ("error", "after", "smtp:send"),
        ("malformed", "after", "smtp:*"),
        ("refuse-recipient", "before", "rail.submit"),
    ],
)
def test_fault_that_means_nothing_in_a_protocol_is_refused(box, fault, phase, on):
    with pytest.raises(InvalidInputError, match="means nothing"):
        box.faults.add(fault, phase=phase, on=on)
    box.faults.add(fault, phase=phase, optional=True)
    assert send(box) == {}


def test_one_of_several_recipients_is_refused_and_never_the_only_one(box):
    box.faults.add("refuse-recipient", on="smtp:send", skip=1, code=550)
    assert [send(box, ANN, BOB), send(box, BOB)] == [{}, {}]
    assert send(box, ANN, BOB, CY) == {BOB: (550, b"5.2.1 Mailbox unavailable")}
    assert box.mail.messages[-1].recipients == (ANN, CY)
    call = box.journal.entries()[-1]
    assert line(call).endswith(f"sent, 550 for {BOB}, 250 (refuse-recipient fault)")
    assert not row_of(call, None)["lost"]


def test_message_that_is_given_up_is_a_call_with_no_effect_and_rules_count_it(box):
    box.faults.add("error", on="smtp:send", skip=1, times=1)
    with connect(box) as link:
        link.ehlo(), link.mail(SHOP), link.rcpt(ANN), link.rset()
        with pytest.raises(smtplib.SMTPDataError):
            link.sendmail(SHOP, [BOB], NOTE)
        link.sendmail(SHOP, [CY], NOTE)
    calls = [(call.input["recipients"], len(call.effects)) for call in box.journal]
    assert calls == [([ANN], 0), ([BOB], 0), ([CY], 1)]


def test_gate_holds_a_message_and_settle_waits_for_it(box):
    gate = box.faults.hold("smtp:send")
    with ThreadPoolExecutor() as threads:
        sending = threads.submit(send, box)
        gate.wait()
        with pytest.raises(TimeoutError):
            box.settle(0.05)
        assert box.mail.messages == []
        gate.release()
        box.settle()
        assert len(box.mail.messages) == 1
        assert sending.result() == {}


def test_closing_ends_every_connection_and_leaves_no_task():
    async def tasks():
        return len(asyncio.all_tasks())

    with this_host().running, contextlib.ExitStack() as stack:
        before = this_host().run(tasks())
        with sandbox() as box:
            box.faults.add("hang")
            idle, secure, hanging, shaking = (stack.enter_context(connect(box)) for _ in range(4))
            secure.starttls(context=trusting())
            shaking.docmd("STARTTLS")
            hanging.ehlo(), hanging.mail(SHOP), hanging.rcpt(ANN), hanging.docmd("DATA")
            hanging.send(NOTE + ".\r\n")
            silent = stack.enter_context(dial(box, "smtp.shop.test", is_tls=True))
            eventually(lambda: box.journal.entries()[0].fault)
        for link in idle.sock, secure.sock, hanging.sock, shaking.sock, silent:
            assert link.recv(1) == b""
        assert this_host().run(tasks()) == before


def test_each_worker_has_a_port_of_its_own(box):
    first, second = (box.environment(ops=False, worker=n)["SMTP_URL"] for n in (1, 2))
    assert first == box.mail.url == f"smtp://127.0.0.1:{box.mail.port}"
    with smtplib.SMTP(second.removeprefix("smtp://"), timeout=20) as link:
        link.sendmail(SHOP, [ANN], NOTE)
    assert [record.worker for record in box.journal.records()] == [2]


def test_aiosmtpd_is_not_loaded_until_a_connection_comes():
    script = (
        "import sys; from opsim.testing import sandbox\n"
        "with sandbox() as box: box.start_doubles(ops=False)\n"
        "assert 'aiosmtpd' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@needs("curl")
def test_curl_gives_up_the_whole_message_at_a_refused_recipient(box):
    box.faults.add("refuse-recipient", times=1)
    curl = ["curl", "-s", "--noproxy", "*", "--ssl-reqd", "--cacert", get_authority().file, "-T-"]
    curl += ["--mail-from", SHOP, "--mail-rcpt", ANN, "--mail-rcpt", BOB, box.mail.url]
    statuses = [subprocess.run(curl, input=NOTE.encode()).returncode for _ in range(2)]
    assert [bool(status) for status in statuses] == [True, False]
    assert [len(call.effects) for call in box.journal] == [0, 2]
    assert f"450 for {BOB}, abandoned" in line(box.journal.entries()[0])
