"""Fault kinds, the rules that fire them, and modes."""

from opsim.faults.gates import Gate
from opsim.faults.kinds import KINDS, Fault, InjectedError, Phase
from opsim.faults.modes import MODES, set_mode
from opsim.faults.registry import ActiveRule, Faults
from opsim.faults.rules import Rule

__all__ = [
    "KINDS",
    "MODES",
    "ActiveRule",
    "Fault",
    "Faults",
    "Gate",
    "InjectedError",
    "Phase",
    "Rule",
    "set_mode",
]
