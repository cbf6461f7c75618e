import asyncio
import gzip
import socket

import pytest
from aiohttp import web

from opsim.errors import SetupError
from opsim.standin import Standin
from opsim.wire.http import Listener
from tests.support import connect, read_all


async def raw(standin, head):
    def exchange():
        connection = connect(standin.url)
        connection.sendall(head + b"\r\nConnection: close\r\n\r\n")
        return read_all(connection)

    return await asyncio.to_thread(exchange)


async def test_a_request_arrives_as_it_was_sent(start, real):
    standin = await start(upstream=real.url + "/base/")
    headers = [("X-Tag", "a"), ("X-Tag", "b"), ("Connection", "X-Hop"), ("X-Hop", "1")]
    await standin("PUT /a%2Fb/%0A?x=1&x=%7E+", headers=headers, data=b"\xff\x00")
    [(request, body)] = real.seen
    assert (request.raw_path, body) == ("/base/a%2Fb/%0A?x=1&x=%7E+", b"\xff\x00")
    assert request.headers.getall("X-Tag") == ["a", "b"]
    assert f"http://{request.host}" == real.url
    names = {name.lower() for name in request.headers}
    assert names == {"host", "x-tag", "content-type", "content-length", "connection"}


async def test_a_repeated_header_is_kept_whatever_its_case(start, real):
    await raw(await start(upstream=real.url), b"GET / HTTP/1.1\r\nHost: x\r\nTag: a\r\ntag: b")
    assert real.seen[0][0].headers.getall("Tag") == ["a", "b"]


async def test_a_compressed_request_still_fits_its_header(start, real):
    standin = await start(upstream=real.url)
    await standin("POST /", data=gzip.compress(b"hello"), headers={"Content-Encoding": "gzip"})
    [(request, body)] = real.seen
    assert (request.headers["Content-Encoding"], body) == ("gzip", b"hello")


async def test_a_body_above_one_mebibyte_goes_both_ways(start, real):
    real.answer = lambda _: web.Response(body=real.seen[0][1])
    standin = await start(upstream=real.url)
    assert (await standin("POST /", json="x" * 3_000_000)).value == "x" * 3_000_000


async def test_no_redirect_is_followed_and_no_cookie_is_kept(start, real):
    real.answer = lambda _: web.Response(
        status=307, headers={"Location": "/next", "Set-Cookie": "a=b"}
    )
    standin = await start(upstream=real.url.replace("127.0.0.1", "localhost"))
    replies = [await standin("GET /"), await standin("GET /")]
    assert [(reply.status, reply.headers["Set-Cookie"]) for reply in replies] == [(307, "a=b")] * 2
    assert [request.headers.get("Cookie") for request, _ in real.seen] == [None, None]


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
async def test_a_request_that_the_upstream_drops_is_not_sent_again(start, real, method):
    real.answer = lambda request: request.transport.abort() or web.Response()
    standin = await start(upstream=real.url)
    assert (await standin(f"{method} /")).status == 502
    assert len(real.seen) == 1


async def test_an_unreachable_upstream_is_a_502_that_names_it(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        reply = await (await start(upstream=url))("GET /?api_key=hush")
    assert reply.status == 502
    assert reply.value["message"] == f"got no reply from the upstream {url}: Connection refused"


async def test_nothing_goes_to_another_host(start, real, stack, monkeypatch):
    strays = []

    async def stray(request):
        strays.append(request)
        return web.Response()

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", stray)
    other = await Listener().serve(app)
    stack.push_async_callback(other.aclose)
    monkeypatch.setenv("HTTP_PROXY", other.url)
    host = other.url.removeprefix("http://")
    standin = await start(upstream=real.url)
    for target in (f"{other.url}/x", f"//{host}/x", f"/@{host}/x", other.url + "/"):
        await raw(standin, f"GET {target} HTTP/1.1\r\nHost: {host}".encode())
    await raw(standin, f"CONNECT {host} HTTP/1.1\r\nHost: {host}".encode())
    assert [r.raw_path for r, _ in real.seen] == ["/x", f"//{host}/x", f"/@{host}/x", "/"]
    assert not strays


@pytest.mark.parametrize("path", ["/../x", "/a/%2e%2E/x", "/..%2Fx", "/..;/x", "/a/.."])
async def test_a_path_cannot_climb_out_of_the_base_path(start, real, path):
    standin = await start(upstream=real.url + "/base")
    assert (await standin(f"GET {path}")).status == 400
    assert not real.seen


async def test_a_header_that_is_not_utf8_does_not_crash_it(start, real):
    standin = await start(upstream=real.url)
    reply = await raw(standin, b"GET / HTTP/1.1\r\nHost: x\r\nX-Name: caf\xe9")
    assert reply.startswith(b"HTTP/1.1 200")


async def test_a_fault_after_forwards_and_a_fault_before_does_not(start, real):
    standin = await start(upstream=real.url)
    standin.rig.faults.add("error", on="POST /pay", times=1)
    assert (await standin("POST /pay")).status == 503
    standin.rig.faults.add("error", phase="after", on="POST /pay", times=1)
    assert (await standin("POST /pay")).status == 503
    before, after = standin.rig.journal
    assert len(real.seen) == 1
    assert (before.effect, before.simulated, after.simulated) == (None, True, False)
    assert after.effect == {
        "action": "accepted",
        "method": "POST",
        "path": "/pay",
        "reply": {"n": 1},
    }


async def test_an_effect_holds_the_reply_decompressed(start, real):
    packed = gzip.compress(b'{"id": 1}')
    real.answer = lambda _: web.Response(body=packed, headers={"Content-Encoding": "gzip"})
    standin = await start(upstream=real.url, read=["POST /search*"])
    assert (await standin("PATCH /a")).bytes == packed
    await standin("POST /search/all")
    await standin("PUT /a")
    effects = [entry.effect and entry.effect["reply"] for entry in standin.rig.journal]
    assert effects == [{"id": 1}, None, {"id": 1}]


@pytest.mark.parametrize(
    "url", ["localhost:80", "ftp://localhost", "http://", "http://u:hush@localhost", "http://[x"]
)
def test_a_bad_upstream_is_refused_without_its_password(url):
    with pytest.raises(SetupError, match="upstream") as caught:
        Standin(upstream=url)
    assert "hush" not in str(caught.value)
