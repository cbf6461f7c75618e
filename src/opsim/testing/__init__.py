"""The sandbox: one test's private doubles, faults and journal."""

from opsim.world import Ops, Rail, Sandbox, sandbox

__all__ = ["Ops", "Rail", "Sandbox", "sandbox"]
