"""The stand-in as a plain HTTP/1.1 server, over one connection."""

import http.client
import json

import pytest

from tests.support import connect, eventually, read_all

ITEM = {"headers": {"X-Name": "Zoë", "Set-Cookie": ["a=1", "b=2"]}, "body": {"city": "Reykjavík"}}


@pytest.fixture
def url(opsim_sandbox, tmp_path):
    methods = {
        "GET /item": [{"output": ITEM}],
        "GET /empty": [{"output": {"status": 204}}],
        "GET /gone": [{"output": {"status": 410, "body": "gone"}}],
        "POST /item": [{"output": {"status": 201}}],
    }
    (corpus := tmp_path / "corpus.json").write_text(json.dumps({"version": 1, "methods": methods}))
    return opsim_sandbox.standin(corpus=corpus).url


@pytest.fixture
def ask(url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=10)

    def ask(path="/item", method="GET", **headers):
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.getheaders(), reply.read()

    yield ask
    connection.close()


def undated(reply):
    status, headers, body = reply
    return status, [pair for pair in headers if pair[0] != "Date"], body


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize("path", ["/item", "/empty", "/gone"])
def test_every_repeat_is_like_the_first_on_the_wire_and_in_the_journal(
    ask, opsim_sandbox, method, path
):
    first, *rest = (undated(ask(path, method)) for _ in range(8))
    assert rest == [first] * 7
    entries = opsim_sandbox.journal.entries()
    for entry in entries:
        del entry.output["headers"]["date"]
    assert [(entry.output, entry.delivered) for entry in entries] == [(entries[0].output, True)] * 8


def test_the_date_moves_on(ask):
    dates = {dict(ask()[1])["Date"] for _ in range(5)}
    assert eventually(lambda: dict(ask()[1])["Date"] not in dates)


@pytest.mark.parametrize("phase", ["before", "after"])
def test_a_fault_meets_one_repeat_and_not_the_next(ask, opsim_sandbox, phase):
    opsim_sandbox.faults.add("error", phase=phase, skip=5, times=1)
    assert [ask()[0] for _ in range(8)] == [200] * 5 + [503, 200, 200]


def test_a_fault_can_cut_a_repeat_short(ask, opsim_sandbox):
    opsim_sandbox.faults.add("truncate", skip=5)
    assert [ask()[0] for _ in range(5)] == [200] * 5
    with pytest.raises(http.client.IncompleteRead):
        ask()


@pytest.mark.parametrize("ending", ["HTTP/1.0", "HTTP/1.1\r\nHost: a\r\nConnection: close"])
def test_a_connection_that_is_to_close_still_closes(url, ending):
    for _ in range(5):
        connection = connect(url)
        connection.sendall(f"GET /item {ending}\r\n\r\n".encode())
        assert read_all(connection).endswith('"Reykjavík"}'.encode())


def test_pipelined_requests_are_all_answered(url):
    connection, request = connect(url), b"GET /item HTTP/1.1\r\nHost: a\r\n"
    connection.sendall((request + b"\r\n") * 20 + request + b"Connection: close\r\n\r\n")
    assert read_all(connection).count(b"HTTP/1.1 200 OK") == 21


def test_a_caller_who_expects_100_continue_gets_it(url):
    with connect(url) as connection:
        head = "POST /item HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2"
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100 Continue")
        connection.sendall(b"{}")
        assert connection.recv(1000).startswith(b"HTTP/1.1 201")
