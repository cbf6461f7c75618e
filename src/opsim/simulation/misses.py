"""What a simulated call raises when the corpus has no answer."""

from opsim.corpus import MissError, NoSuchKeyError, UsedUpError

__all__ = ["MissError", "NoSuchKeyError", "UsedUpError"]

# A traceback names the module that users import these from.
MissError.__module__ = NoSuchKeyError.__module__ = UsedUpError.__module__ = __name__
