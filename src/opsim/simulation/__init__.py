"""Simulate any Python interface from a corpus of answers, with the real wiring left in place."""

from opsim.corpus import (
    Capture,
    Corpus,
    CorpusEntry,
    CorpusError,
    Field,
    KeyLookup,
    Lookup,
    NearestMatch,
    Random,
    RecordedError,
    RecordedReplay,
    Sequential,
    Strategy,
)
from opsim.simulation.descriptors import Descriptor, llm_descriptor
from opsim.simulation.doubles import Chained
from opsim.simulation.events import Emitter, TimedSequence
from opsim.simulation.interface import Method
from opsim.simulation.misses import MissError, NoSuchKeyError, UsedUpError
from opsim.simulation.responder import Responder
from opsim.simulation.simulation import Overlay, Simulation
from opsim.simulation.structuring import is_record, record_fields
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
    "Method",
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
    "is_record",
    "llm_descriptor",
    "record_fields",
    "teach",
]
