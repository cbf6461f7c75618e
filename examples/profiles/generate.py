"""Writes synthetic.yaml, with prices made from the annotations of `Quote`: `python generate.py`."""

from pathlib import Path

from billing import Pricing, Quote, UnknownPlanError

from opsim.data import SchemaDataGenerator, save_corpus, schema_for
from opsim.simulation import Simulation

sim = Simulation()
sim.double(Pricing)
corpus = sim.corpus("Pricing.quote")

quotes = SchemaDataGenerator(schema_for(Quote), seed=7)
for plan in ("gold", "silver"):
    corpus.add({"plan": plan}, quotes.generate())
# No annotation says which plans fail.
corpus.add({"plan": "retired"}, error=UnknownPlanError("there is no plan retired"))

save_corpus(corpus, Path(__file__).with_name("synthetic.yaml"))
