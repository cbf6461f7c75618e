"""What really happened, for HTTP calls and simulated Python calls alike, and checks on it."""

from opsim.journal.effects import Effect, Kind, Operation
from opsim.journal.entry import Call, Entry, call_numbers
from opsim.journal.journal import Journal
from opsim.journal.keys import DeclaredKeys, KeyRule
from opsim.journal.operations import UnknownOperationError
from opsim.journal.timeline import timeline
from opsim.journal.verifier import Calls, Verifier

__all__ = [
    "Call",
    "Calls",
    "DeclaredKeys",
    "Effect",
    "Entry",
    "Journal",
    "KeyRule",
    "Kind",
    "Operation",
    "UnknownOperationError",
    "Verifier",
    "call_numbers",
    "timeline",
]
