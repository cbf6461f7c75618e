"""Clients whose calls come and go, as a model's do."""

import itertools
import json
import random

import pytest

from opsim.explore import ExploreError
from tests.explore.shop import ORDER, explore_shop, fresh, key, outcome, retry
from tests.support import run

pytestmark = pytest.mark.once

TEXTS = "The ledger is slow", "Slow writes on the ledger", "Lagging ledger, please look"


def looks_around(shop, chance):
    for _ in range(chance.randrange(3)):
        shop.resend("GET", "/orders")


def files_once(shop, chance):
    looks_around(shop, chance)
    shop.resend("POST", "/orders", {"ref": chance.choice(TEXTS)}, key(fresh()))


def rewords_and_resends(shop, chance):
    looks_around(shop, chance)
    retry(lambda _: shop.call("POST", "/mail", {"text": chance.choice(TEXTS)}))


def sometimes_mails(shop, chance):
    shop.resend("POST", "/orders", ORDER, key())
    if chance.random() < 0.6:
        shop.call("POST", "/mail", {"text": "Done"})


def sometimes_mails_and_resends(shop, chance):
    if chance.random() < 0.4:
        shop.resend("POST", "/mail", {"text": "Starting"})
    shop.resend("POST", "/orders", ORDER, key())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("client", "right"),
    [
        (files_once, "held"),
        (rewords_and_resends, "duplicate-effect"),
        (sometimes_mails, "held"),
        (sometimes_mails_and_resends, "duplicate-effect"),
    ],
)
def test_client_that_varies_gets_its_verdict(client, right, seed):
    chance = random.Random(seed)
    report = explore_shop(lambda shop: client(shop, chance), depth=1)
    assert outcome(report) == right, str(report)


def test_fault_on_a_read_that_was_not_made_is_skipped_and_counted():
    runs = itertools.count()

    def looks_only_at_first(shop):
        if next(runs) < 2:
            shop.call("GET", "/orders")
        shop.call("POST", "/orders", ORDER)

    report = explore_shop(looks_only_at_first)
    assert (report.verdict, report.runs) == ("held", 6)
    assert "skipped: 4 schedules whose call was not made" in str(report)


def test_write_that_never_comes_back_is_the_clients_state_and_not_optional():
    runs = itertools.count()

    def mails_only_once(shop):
        shop.call("POST", "/orders", ORDER)
        if not next(runs):
            shop.call("POST", "/mail")

    with pytest.raises(ExploreError, match="--before-each"):
        explore_shop(mails_only_once)


def test_explorer_starts_from_the_users_world(tmp_path):
    (world := tmp_path / "world.json").write_text(json.dumps({"services": [{"serviceId": "mine"}]}))
    script = 'curl -sf $OPSIM_URL/sim/v1/services/mine -H "X-Tenant-Id: $OPSIM_TENANT"'
    options = "--tenant", f"shop={world}", "--allow", "no-write"
    done = run("opsim", "explore", *options, "--", "sh", "-c", script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("seed", range(3))
def test_success_with_neither_of_two_alternative_writes_is_no_pass(seed):
    chance = random.Random(seed)
    writes = ("/orders", ORDER), ("/mail", {"text": "Done"})
    assert not explore_shop(lambda shop: shop.shrug("POST", *chance.choice(writes)), depth=1).ok


def test_one_more_write_after_a_settled_retry_is_no_resend():
    runs = itertools.count()

    def client(shop):
        number = next(runs)
        for n in range(1 if number < 4 or number % 3 == 0 else 2):
            shop.resend("POST", "/orders", {"ref": f"o-{n}"}, key(f"k-{n}"))

    assert outcome(explore_shop(client, depth=1)) == "held"
