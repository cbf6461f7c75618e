"""What a simulated call costs: by the size of the corpus, and beside a `create_autospec` mock.

Run `python benchmarks/simulation.py`. It exits with 1 if a target is missed.
"""

import dataclasses
import gc
import random
import sys
import time
from typing import Protocol
from unittest.mock import create_autospec

from scoreboard import Scoreboard, ratios

from opsim.simulation import KeyLookup, Simulation

CALLS = 2000
ROUNDS = 101
# Two timings of the same work differ by about this much, and a larger table misses more caches.
SAME_COST = 1.25


@dataclasses.dataclass
class Quote:
    amount: int
    currency: str = "EUR"


class Pricing(Protocol):
    def quote(self, plan: str, seats: int = 1) -> Quote: ...


def simulated(size, strategy=None):
    sim = Simulation(profile="")
    pricing = sim.double(Pricing)
    if strategy:
        sim.use("Pricing.quote", strategy)
    corpus = sim.corpus("Pricing.quote")
    for number in range(size):
        corpus.add({"plan": f"plan-{number}"}, Quote(number))
    assert pricing.quote(f"plan-{size - 1}") == Quote(size - 1)
    return pricing, size, sim.journal.clear


def mocked():
    pricing = create_autospec(Pricing, instance=True)
    pricing.quote.return_value = Quote(40)
    return pricing, 100, pricing.reset_mock


def call_us(pricing, size, forget, chance):
    plans = [f"plan-{chance.randrange(size)}" for _ in range(CALLS)]
    forget()
    gc.collect()
    started = time.process_time()
    for plan in plans:
        pricing.quote(plan)
    return (time.process_time() - started) / CALLS * 1e6


def main():
    cases = {
        "100 entries": simulated(100, KeyLookup("plan")),
        "100,000 entries": simulated(100_000, KeyLookup("plan")),
        "default strategy": simulated(100),
        "create_autospec": mocked(),
    }
    # Or whichever case happens to start a full collection pays for the large corpus.
    gc.freeze()
    chance = random.Random(0)
    rounds = [[call_us(*case, chance) for case in cases.values()] for _ in range(ROUNDS)]
    small, large, default, mock = times = list(zip(*rounds, strict=True))
    board = Scoreboard(ROUNDS, 0)
    for name, values in zip(cases, times, strict=True):
        board.show(name, values, "us of CPU a call")
    board.target("100,000 entries, over 100", ratios(large, small), at_most=SAME_COST)
    board.target("by a named key, over the mock", ratios(small, mock), at_most=1)
    board.target("by the whole input, over the mock", ratios(default, mock), at_most=1)
    return 1 if board.missed else 0


if __name__ == "__main__":
    sys.exit(main())
