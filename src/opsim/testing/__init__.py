"""The sandbox: one test's private doubles, faults and journal."""

from opsim.world import Mail, Ops, Rail, Sandbox, sandbox

__all__ = ["Mail", "Ops", "Rail", "Sandbox", "sandbox"]
