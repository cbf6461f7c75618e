"""Stored answers for a Python interface or an HTTP API, and the strategies that choose one."""

from opsim.corpus.capture import Capture
from opsim.corpus.corpus import Corpus, CorpusEntry, CorpusError
from opsim.corpus.misses import MissError
from opsim.corpus.strategies import KeyLookup, Lookup, RecordedReplay, Strategy

__all__ = [
    "Capture",
    "Corpus",
    "CorpusEntry",
    "CorpusError",
    "KeyLookup",
    "Lookup",
    "MissError",
    "RecordedReplay",
    "Strategy",
]
