import payout_broken
import pytest
from payout import PayoutInDoubt, PayoutRefused, pay


def test_payout_is_made(opsim_sandbox):
    reference = pay(opsim_sandbox.rail.url, "p-1", 4200)

    (payment,) = opsim_sandbox.rail.payments
    assert (payment.rail_reference, payment.amount_minor) == (reference, 4200)


@pytest.mark.parametrize("fault", ["drop", "rst", "error", "malformed", "truncate"])
def test_payout_is_not_repeated(opsim_sandbox, fault):
    box = opsim_sandbox
    box.faults.add(fault, on="rail.submit", phase="after", times=1)

    with pytest.raises(PayoutInDoubt):
        pay(box.rail.url, "p-1", 4200)

    assert len(box.rail.payments) == 1
    box.verify.method("rail.submit").was_called(1)


def test_throttled_payout_is_retried(opsim_sandbox):
    box = opsim_sandbox
    box.faults.add("throttle", on="rail.submit", times=2, retry_after=0)

    pay(box.rail.url, "p-1", 4200)

    box.verify.method("rail.submit").was_called(3)
    box.verify.method("rail.submit").took_effect(1)


@pytest.mark.opsim(duplicate_ack_rate=0)
def test_declined_payout_is_not_in_doubt(opsim_sandbox):
    pay(opsim_sandbox.rail.url, "p-1", 4200)

    with pytest.raises(PayoutRefused):
        pay(opsim_sandbox.rail.url, "p-1", 4200)


def test_the_broken_worker_pays_twice(opsim_sandbox):
    opsim_sandbox.faults.add("drop", on="rail.submit", phase="after", times=1)

    payout_broken.pay(opsim_sandbox.rail.url, "p-1", 4200)

    opsim_sandbox.verify.method("rail.submit").took_effect(2)
