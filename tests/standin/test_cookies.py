"""A cookie that the real service sets comes back to the stand-in, which is on loopback."""

import asyncio

import pytest
import requests
from aiohttp import web

from opsim.testing import sandbox

COOKIE = "lang=en; Domain=.shop.test; Secure; SameSite=None; Path=/v1/me; HttpOnly"


def log_in(url):
    """The Set-Cookie header, and the Cookie header that a jar then sends."""
    with requests.Session() as session:
        reply = session.post(f"{url}/login", timeout=10)
        sent = session.prepare_request(requests.Request("GET", f"{url}/me"))
    return reply.headers["Set-Cookie"], sent.headers.get("Cookie")


def recording(tmp_path, cookie):
    (corpus := tmp_path / "shop.yaml").write_text(
        "version: 1\nmethods:\n  POST /login:\n"
        "    - recordedAt: '2026-01-01T00:00:00Z'\n"
        "      input: {method: POST, path: /login}\n"
        f"      output: {{headers: {{Set-Cookie: '{cookie}'}}}}\n"
    )
    return corpus


async def test_a_forwarded_cookie_is_sent_back(start, real):
    real.answer = lambda _: web.Response(headers={"Set-Cookie": COOKIE})
    standin = await start(upstream=f"{real.url}/v1")
    got = await asyncio.to_thread(log_in, standin.url)
    assert got == ("lang=en; Path=/me; HttpOnly", "lang=en")


@pytest.mark.parametrize(
    ("recorded", "replayed", "sent"),
    [
        ("lang=en; domain=shop.test; Path=/", "lang=en; Path=/", "lang=en"),
        ("secure=no;Secure;SameSite=Lax", "secure=no;SameSite=Lax", "secure=no"),
        ("__Host-lang=en; Secure; Path=/", "__Host-lang=en; Secure; Path=/", None),
    ],
)
def test_a_replayed_cookie_is_sent_back(tmp_path, recorded, replayed, sent):
    with sandbox() as box:
        assert log_in(box.standin(corpus=recording(tmp_path, recorded)).url) == (replayed, sent)


def test_a_cookie_stays_as_recorded_at_the_real_address(tmp_path):
    cookie = "lang=en; Domain=shop.test; Secure"
    with sandbox() as box:
        box.standin(corpus=recording(tmp_path, cookie), hosts=["api.shop.test"])
        with box.intercepting():
            assert log_in("https://api.shop.test") == (cookie, "lang=en")
