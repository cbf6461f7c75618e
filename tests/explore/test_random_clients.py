"""Clients built at random from retry policies, so that the right verdict is known."""

import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.explore.shop import UNCLEAR, explore_shop, fresh, key, outcome, retry

pytestmark = pytest.mark.once

DUPLICATE, LOST = "duplicate-effect", "lost-effect"
WORDINGS = "Your order has shipped", "We have sent your parcel", "The parcel left our depot"


def once(shop, path, body):
    shop.call("POST", path, body(0))


def once_and_tells(shop, path, body):
    try:
        shop.call("POST", path, body(0))
    except UNCLEAR:
        shop.shrug("POST", "/mail", {"to": "oncall@example.com", "text": f"Look at {path}"})
        raise


def one_key(shop, path, body):
    shop.resend("POST", path, body(0), key(fresh()))


def no_key(shop, path, body):
    shop.resend("POST", path, body(0))


def new_key_each_time(shop, path, body):
    content = body(0)
    retry(lambda _: shop.call("POST", path, content, key(fresh())))


def new_body_each_time(shop, path, body):
    retry(lambda n: shop.call("POST", path, body(n)))


def one_key_and_a_counter(shop, path, body):
    headers, content = key(fresh()), body(0)
    retry(lambda n: shop.call("POST", path, content | {"attempt": n}, headers))


def shrugs(shop, path, body):
    shop.shrug("POST", path, body(0))


def puts_again(shop, path, body):
    shop.resend("PUT", f"/files/{body(0)['name']}", body(0))


def puts_and_shrugs(shop, path, body):
    shop.shrug("PUT", f"/files/{body(0)['name']}", body(0))


# /orders honours Idempotency-Key, /refunds another header, and nobody knows about /mail.
STEPS = [
    *((policy, path, None) for policy in (once, once_and_tells) for path in ("/orders", "/mail")),
    (one_key, "/orders", None),
    (puts_again, "", None),
    (one_key, "/refunds", DUPLICATE),
    (one_key, "/mail", "unknown"),
    (one_key_and_a_counter, "/orders", "reused-key"),
    (no_key, "/orders", DUPLICATE),
    (new_key_each_time, "/orders", DUPLICATE),
    (new_key_each_time, "/mail", DUPLICATE),
    (new_body_each_time, "/mail", DUPLICATE),
    (shrugs, "/orders", LOST),
    (shrugs, "/mail", LOST),
    (puts_and_shrugs, "", LOST),
]
BODIES = {
    "plain": lambda n: {"cents": 4200},
    "random id": lambda n: {"ref": fresh()},
    "counter": lambda n: {"cents": 4200, "metadata": {"attempt": n + 1}},
    "version": lambda n: {"cents": 4200, "version": 7 + n},
    "prose": lambda n: {"text": WORDINGS[n]},
    "clock": lambda n: {"cents": 4200, "sentAt": time.time()},
}

correct = st.sampled_from([step for step in STEPS if step[2] is None])
steps = st.tuples(correct | st.sampled_from(STEPS), st.sampled_from(list(BODIES)))


@settings(max_examples=60)
@given(st.lists(steps, min_size=1, max_size=3), st.booleans())
def test_random_client_gets_no_false_pass_and_no_false_alarm(plan, carries_on):
    def client(shop):
        failures = 0
        for number, ((policy, path, _), shape) in enumerate(plan):
            try:
                policy(shop, path, lambda n: {"name": f"item-{number}", **BODIES[shape](n)})  # noqa: B023
            except UNCLEAR:
                if not carries_on:
                    raise
                failures += 1
        sys.exit(failures)

    flaws = {flaw for (_, _, flaw), _ in plan if flaw}
    right = " ".join(sorted(flaws - {"unknown"})) or ("unknown" if flaws else "held")
    report = explore_shop(client, depth=1)
    assert outcome(report) == right, str(report)
