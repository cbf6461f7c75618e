"""These tests are the same under every profile: `pytest --opsim-profile replay`."""

import pytest
from billing import Pricing, PricingService, invoice


@pytest.fixture
def pricing(opsim_simulation):
    return opsim_simulation.double(Pricing, real=PricingService())


@pytest.mark.parametrize("plan", ["gold", "silver"])
def test_an_invoice_adds_up_from_one_quote(pricing, opsim_simulation, plan):
    lines = dict(invoice(pricing, plan, seats=3))
    assert lines["total"] == lines["seats"] + lines["setup"]
    opsim_simulation.verify.method("Pricing.quote").was_called(1)


def test_twice_the_seats_cost_twice_as_much(pricing):
    one, two = (dict(invoice(pricing, "gold", seats)) for seats in (1, 2))
    assert two["seats"] == 2 * one["seats"]


def test_a_retired_plan_goes_to_sales(pricing):
    assert invoice(pricing, "retired", seats=1) == [("ask sales", 0)]
