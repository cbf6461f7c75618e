"""The races by hand: a gate stops the first worker at the rail, and nothing sleeps."""

from concurrent.futures import ThreadPoolExecutor

import fenced
import lease
import outbox
import payouts
import pytest
from psycopg.errors import LockNotAvailable


@pytest.fixture
def box(opsim_sandbox, monkeypatch):
    opsim_sandbox.postgres()
    for name, value in opsim_sandbox.environment(ops=False).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(lease, "LEASE_S", 0)  # so it has run out whenever another worker looks
    payouts.make_table()
    return opsim_sandbox


@pytest.mark.parametrize("phase", ["before", "after"])
def test_a_lease_alone_pays_again_while_its_holder_stalls(box, phase):
    gate = box.faults.hold("rail.submit", phase=phase)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(payouts.run, lease.work)
        gate.wait()
        assert payouts.run(lease.work)
        gate.release()

    assert first.result()
    assert len(box.rail.payments) == 2


@pytest.mark.parametrize("phase", ["before", "after"])
@pytest.mark.parametrize("worker", [fenced, outbox])
def test_a_lock_keeps_others_out_while_its_holder_stalls(box, worker, phase):
    gate = box.faults.hold("rail.submit", phase=phase)
    with ThreadPoolExecutor() as pool, payouts.connect() as second:
        first = pool.submit(payouts.run, worker.work)
        gate.wait()
        second.execute("SET lock_timeout = '1ms'")
        with pytest.raises(LockNotAvailable):
            worker.work(second, payouts.REF)
        gate.release()

    assert first.result()
    assert payouts.run(worker.work)
    assert len(box.rail.payments) == 1


def test_a_stale_token_never_reaches_the_rail(box):
    with payouts.connect() as db:
        stale = lease.take_lease(db, payouts.REF)
        assert payouts.run(fenced.work)
        fenced.pay_with_token(db, payouts.REF, stale)

    box.verify.method("rail.submit").was_called(1)


@pytest.mark.parametrize("phase", ["before", "after"])
def test_the_outbox_settles_a_doubt_by_the_statement(box, phase):
    box.faults.add("drop", on="rail.submit", phase=phase, times=1)

    assert not payouts.run(outbox.work)
    assert payouts.run(outbox.work)

    assert len(box.rail.payments) == 1
