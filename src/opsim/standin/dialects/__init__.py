"""Protocols that put many operations behind one path, or that have their own format for errors."""

from opsim.standin.dialects.dialect import Dialect, Reading
from opsim.standin.dialects.jsonrpc import without_rpc_ids
from opsim.standin.dialects.recognition import is_named_by_dialect, recognise

__all__ = ["Dialect", "Reading", "is_named_by_dialect", "recognise", "without_rpc_ids"]
