"""Stored answers for a Python interface or an HTTP API, and the strategies that choose one."""

from opsim.corpus.capture import Capture
from opsim.corpus.corpus import Corpus, CorpusEntry, CorpusError
from opsim.corpus.encoding import encode_value
from opsim.corpus.files import Choice, FileEntry, issued_in, read_choice, read_corpus_file
from opsim.corpus.gaps import Gap, Outline, fill, outline
from opsim.corpus.keys import ABSENT, Key, at_path
from opsim.corpus.misses import MissError, NoSuchKeyError, UsedUpError
from opsim.corpus.raising import RecordedError, rebuild_error
from opsim.corpus.strategies import (
    Cursors,
    Field,
    KeyLookup,
    Lookup,
    NearestMatch,
    Random,
    RecordedReplay,
    Sequential,
    Strategy,
    fields_of,
    key_of,
)

__all__ = [
    "ABSENT",
    "Capture",
    "Choice",
    "Corpus",
    "CorpusEntry",
    "CorpusError",
    "Cursors",
    "Field",
    "FileEntry",
    "Gap",
    "Key",
    "KeyLookup",
    "Lookup",
    "MissError",
    "NearestMatch",
    "NoSuchKeyError",
    "Outline",
    "Random",
    "RecordedError",
    "RecordedReplay",
    "Sequential",
    "Strategy",
    "UsedUpError",
    "at_path",
    "encode_value",
    "fields_of",
    "fill",
    "issued_in",
    "key_of",
    "outline",
    "read_choice",
    "read_corpus_file",
    "rebuild_error",
]
