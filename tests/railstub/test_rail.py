import asyncio
import random
import time
from collections import Counter
from datetime import UTC, datetime

import aiohttp
import attrs
import pytest

from railstub import RandomDecider, Settings, chaos, create_app
from railstub.memory import RecentRefs
from tests.support import PAYOUT, eventually, read_all, send


@attrs.frozen
class Always:
    silently: bool

    def fails(self, rate):
        return rate > 0

    def fails_silently(self):
        return self.silently

    def pays_again(self, rate):
        return True


@pytest.fixture
def payments():
    return []


@pytest.fixture
def rail(aiohttp_client, payments):
    def now():
        return datetime(2026, 9, 1, tzinfo=UTC)

    return lambda decider=None, **settings: aiohttp_client(
        create_app(Settings(**settings), decider=decider, on_payment=payments.append, now=now)
    )


async def test_quiet_rail_accepts_and_ignores_extra_fields(rail, payments):
    reply = await (await rail()).post("/submit", json=PAYOUT | {"memo": 1})
    (payment,) = payments
    assert (payment.client_ref, payment.amount_minor, payment.currency) == ("p-1", 4200, "EUR")
    assert reply.status == 200
    assert await reply.json() == {
        "railReference": payment.rail_reference,
        "acceptedAt": "2026-09-01T00:00:00Z",
    }


@pytest.mark.parametrize(
    "header", [None, "X-Fencing-Token", "X-Owner-Id", "X-Idempotency-Key", "Idempotency-Key"]
)
async def test_proof_of_non_idempotence_the_same_request_is_paid_twice(rail, payments, header):
    client, headers = await rail(duplicate_ack_rate=1), {header: "1"} if header else {}
    replies = [await client.post("/submit", json=PAYOUT, headers=headers) for _ in range(2)]
    assert [reply.status for reply in replies] == [200, 200]
    assert len({(await reply.json())["railReference"] for reply in replies}) == len(payments) == 2


async def test_repeat_is_declined_at_rate_0_without_the_first_reference(rail, payments):
    client = await rail()
    first, second = [await client.post("/submit", json=PAYOUT) for _ in range(2)]
    assert (first.status, second.status, len(payments)) == (200, 402, 1)
    assert payments[0].rail_reference not in await second.text()


async def test_failure_rate_1_never_accepts_and_fails_both_ways(rail, payments, monkeypatch):
    monkeypatch.setattr(chaos, "SILENCE_S", 0.01)
    client = await rail(RandomDecider(random.Random(0)), failure_rate=1)
    calls = [client.post("/submit", json=PAYOUT) for _ in range(100)]
    replies = await asyncio.gather(*calls, return_exceptions=True)
    outcomes = Counter(getattr(reply, "status", "dropped") for reply in replies)
    assert set(outcomes) == {503, "dropped"}
    assert 35 <= outcomes[503] <= 65
    assert payments == []


async def test_failed_call_is_not_remembered(rail, payments):
    class FailsOnce(RandomDecider):
        outcomes = iter([True, False])

        def fails(self, rate):
            return next(self.outcomes)

        def fails_silently(self):
            return False

    client = await rail(FailsOnce())
    assert [(await client.post("/submit", json=PAYOUT)).status for _ in range(2)] == [503, 200]


async def test_silent_failure_holds_the_connection_then_sends_no_byte(rail, payments):
    client, started = await rail(Always(silently=True), failure_rate=1), time.monotonic()
    connection = send(str(client.make_url("")), "/submit", PAYOUT)
    assert await asyncio.to_thread(read_all, connection) == b""
    assert time.monotonic() - started >= 0.9
    assert payments == []


@pytest.mark.parametrize(("failure_rate", "status"), [(0, 200), (1, 503)])
async def test_latency_comes_first(rail, failure_rate, status):
    client = await rail(Always(silently=False), latency_ms=250, failure_rate=failure_rate)
    started = time.monotonic()
    assert (await client.post("/submit", json=PAYOUT)).status == status
    assert time.monotonic() - started >= 0.245


async def test_caller_who_left_is_paid(rail, payments):
    client = await rail(latency_ms=400)
    with pytest.raises(TimeoutError):
        await client.post("/submit", json=PAYOUT, timeout=aiohttp.ClientTimeout(total=0.1))
    await asyncio.to_thread(eventually, lambda: payments)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("clientRef", value) for value in ("", 1, None)],
        *[("amountMinor", value) for value in (0, -1, 2**63, 2**70, 1.0, "1", True)],
        *[("currency", value) for value in ("eur", "EURO", "EUR\n", "ÉUR")],
    ],
)
async def test_bad_field_is_named_and_pays_nothing(rail, payments, field, value):
    reply = await (await rail()).post("/submit", json=PAYOUT | {field: value})
    assert (reply.status, payments) == (400, [])
    assert (await reply.json())["message"].startswith(field)


@pytest.mark.parametrize(
    ("method", "path", "size", "status"),
    [
        ("POST", "/submit", 1, 400),
        ("POST", "/submit", 2**20 + 1, 413),
        ("GET", "/submit", 0, 405),
        ("POST", "/", 0, 404),
    ],
)
async def test_every_error_is_an_api_error(rail, method, path, size, status):
    reply = await (await rail()).request(method, path, data="{" * size)
    assert (reply.status, set(await reply.json())) == (status, {"code", "message", "correlationId"})


def test_memory_forgets_the_oldest():
    refs = RecentRefs(capacity=2)
    for ref in "aabc":
        refs.add(ref)
    assert [ref in refs for ref in "abc"] == [False, True, True]
