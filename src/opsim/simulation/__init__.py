"""Simulate any Python interface from a corpus of answers, with the real wiring left in place."""

from opsim.corpus.capture import Capture
from opsim.corpus.corpus import Corpus, CorpusEntry, CorpusError
from opsim.corpus.raising import RecordedError
from opsim.corpus.strategies import (
    Field,
    KeyLookup,
    Lookup,
    NearestMatch,
    Random,
    RecordedReplay,
    Sequential,
    Strategy,
)
from opsim.simulation.descriptors import Descriptor, llm_descriptor
from opsim.simulation.doubles import Chained
from opsim.simulation.events import Emitter, TimedSequence
from opsim.simulation.misses import MissError, NoSuchKeyError, UsedUpError
from opsim.simulation.responder import Responder
from opsim.simulation.simulation import Overlay, Simulation
from opsim.values import teach

__all__ = [
    "Capture",
    "Chained",
    "Corpus",
    "CorpusEntry",
    "CorpusError",
    "Descriptor",
    "Emitter",
    "Field",
    "KeyLookup",
    "Lookup",
    "MissError",
    "NearestMatch",
    "NoSuchKeyError",
    "Overlay",
    "Random",
    "RecordedError",
    "RecordedReplay",
    "Responder",
    "Sequential",
    "Simulation",
    "Strategy",
    "TimedSequence",
    "UsedUpError",
    "llm_descriptor",
    "teach",
]
