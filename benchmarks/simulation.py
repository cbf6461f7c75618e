"""What a simulated call costs: by the size of the corpus, and beside a `create_autospec` mock.

Run `python benchmarks/simulation.py`. It exits with 1 if a target is missed.
"""

import dataclasses
import gc
import random
import statistics
import sys
import time
from typing import Protocol
from unittest.mock import create_autospec

from opsim.simulation import KeyLookup, Simulation

CALLS = 5000
ROUNDS = 9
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
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    small, large, default, mock = medians
    for name, median in zip(cases, medians, strict=True):
        print(f"{name:>16}: {median:5.1f} us of CPU a call")
    print(f"100,000 entries / 100: {large / small:.2f} (target: at most {SAME_COST})")
    print(f"simulated / mock:      {small / mock:.2f} (target: at most 1)")
    print(f"default / mock:        {default / mock:.2f} (target: at most 1)")
    return 0 if large / small <= SAME_COST and max(small, default) <= mock else 1


if __name__ == "__main__":
    sys.exit(main())
