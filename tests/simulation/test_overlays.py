from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsim.simulation import Random, RecordedReplay, Sequential, Simulation


class Stock:
    def level(self, sku: str) -> int: ...


def stocked(strategy=None):
    sim = Simulation()
    for level, sku in enumerate("aabb"):
        sim.corpus("Stock.level").add({"sku": sku}, level)
    if strategy:
        sim.use("Stock.level", strategy)
    return sim, sim.double(Stock)


def test_an_overlay_shadows_the_base_and_keeps_its_own_journal():
    sim, stock = stocked()
    with sim.overlay() as overlay:
        overlay.corpus("Stock.level").add({"sku": "a"}, 50)
        with sim.overlay():
            sim.corpus("Stock.level").add({"sku": "b"}, 60)
            assert (stock.level("a"), stock.level("b")) == (50, 60)
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(stock.level, "ab")) == [50, 3]
    overlay.verify.method("Stock.level").was_called(2)
    sim.verify.method("Stock.level").was_never_called()
    assert (stock.level("a"), len(sim.corpus("Stock.level"))) == (1, 4)


def test_an_overlay_starts_from_the_bases_cursor_and_is_left_on_an_error_too():
    sim, stock = stocked(Sequential())
    stock.level("a")

    def scenario():
        with sim.overlay():
            raise KeyError(stock.level("a"), stock.level("a"))

    with pytest.raises(KeyError, match="1, 2"):
        scenario()
    assert stock.level("a") == 1


def test_overlays_that_overlap_are_refused():
    sim = Simulation()
    first, second = sim.overlay(), sim.overlay()
    first.__enter__(), second.__enter__()
    with pytest.raises(RuntimeError, match="overlapped"):
        first.__exit__(None, None, None)


class Counting:
    count = 0

    def pick(self, lookup):
        self.count += 1
        return lookup.entries[self.count % len(lookup.entries)]


makers = st.sampled_from(
    [lambda: Sequential("wrap"), Random, lambda: RecordedReplay(at_end="wrap"), Counting]
)
skus = st.text("ab", max_size=6)


@given(makers, st.none() | makers, st.booleans(), skus, skus, skus)
def test_the_base_goes_on_as_if_there_had_been_no_overlay(base, top, add, before, during, after):
    def run(with_overlay):
        sim, stock = stocked(base())
        answers = [stock.level(sku) for sku in before]
        if with_overlay:
            with sim.overlay() as overlay:
                if top:
                    overlay.use("Stock.level", top())
                if add:
                    overlay.corpus("Stock.level").add({"sku": "a"}, 99)
                for sku in during:
                    stock.level(sku)
        return answers + [stock.level(sku) for sku in after], [e.seq for e in sim.journal]

    assert run(True) == run(False)
