"""What really happened, for HTTP calls and simulated Python calls alike, and checks on it."""

from opsim.journal.journal import Journal, Record, Source
from opsim.journal.verifier import Calls, MethodName, Verifier, operation_name
from opsim.model import Effect, UnknownOperationError

__all__ = [
    "Calls",
    "Effect",
    "Journal",
    "MethodName",
    "Record",
    "Source",
    "UnknownOperationError",
    "Verifier",
    "operation_name",
]
