"""`settle` waits for every call that has been sent, and not for those that keep coming."""

import contextlib
import json
import threading
import time
from pathlib import Path

import pytest
from aiohttp import web

from tests.support import PAYOUT, connect, send

SHOP = Path(__file__).parents[1] / "explore" / "shop.yaml"


@contextlib.contextmanager
def unread(box):
    """What is sent in this block stays unread, as the loop is busy until just after it."""
    is_busy, is_sent = threading.Event(), threading.Event()

    async def keep_the_loop_busy(_request):
        is_busy.set()
        is_sent.wait(10)
        time.sleep(0.05)
        return web.Response()

    app = web.Application()
    app.router.add_post("/", keep_the_loop_busy)
    with send(box.serve(app), "/", {}):
        assert is_busy.wait(10)
        yield
        is_sent.set()


def count_on_settling(box):
    """Counted on the loop, which would otherwise read on while this thread wakes."""
    counts, settle = [], box.rig.settle

    async def settle_and_count(*arguments):
        await settle(*arguments)
        counts.append(sum(call.call().double != "app" for call in box.journal.records()))

    box.rig.settle = settle_and_count
    box.settle()
    return counts[0]


@pytest.mark.parametrize(("unused", "count"), [(0, 1), (0, 12), (100, 1)])
@pytest.mark.parametrize("by_proxy", [False, True])
def test_requests_that_were_sent_and_not_yet_read(opsim_sandbox, unused, count, by_proxy):
    box = opsim_sandbox
    url = box.standin(openapi=SHOP, hosts=["shop.example"]).url
    if by_proxy:
        url = box.interceptor.environment(box.interceptor.hosts)["http_proxy"]
    with unread(box):
        for _ in range(unused):
            connect(url).close()
        for _ in range(count):
            send(url, "http://shop.example/orders" if by_proxy else "/orders", {}).close()
    assert count_on_settling(box) == count


def test_requests_that_wait_behind_one_another_on_a_connection(opsim_sandbox):
    box, body = opsim_sandbox, json.dumps(PAYOUT)
    request = f"POST /submit HTTP/1.1\r\nHost: rail\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    with connect(box.rail.url) as connection:
        with unread(box):
            connection.sendall(request.encode() * 100)
        assert count_on_settling(box) == 100


def test_steady_traffic_is_not_waited_out(opsim_sandbox):
    box, requests = opsim_sandbox, b"GET /none HTTP/1.1\r\nHost: rail\r\n\r\n" * 100

    def keep_sending():
        with contextlib.suppress(OSError):
            while not is_settled.is_set():
                connection.sendall(requests)

    def keep_reading():
        with contextlib.suppress(OSError):
            while not is_settled.is_set():
                connection.recv(65536)

    is_settled = threading.Event()
    with connect(box.rail.url, timeout_s=1) as connection:
        threads = [threading.Thread(target=each) for each in (keep_sending, keep_reading)]
        connection.sendall(requests)
        for thread in threads:
            thread.start()
        try:
            assert count_on_settling(box) >= 100
        finally:
            is_settled.set()
            for thread in threads:
                thread.join()
