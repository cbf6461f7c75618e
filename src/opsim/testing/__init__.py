"""The sandbox: one test's private doubles, faults and journal."""

from opsim.testing.box import Sandbox, sandbox
from opsim.testing.doubles import Rail
from opsim.testing.ops import Ops

__all__ = ["Ops", "Rail", "Sandbox", "sandbox"]
