"""Simulate any Python interface from a corpus of answers, with the real wiring left in place."""

from opsim.simulation.corpus import Corpus, CorpusEntry, CorpusError

__all__ = ["Corpus", "CorpusEntry", "CorpusError"]
