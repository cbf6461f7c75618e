"""When faults fire: rules, modes and gates."""

from opsim.faults.gates import WAIT_S, Gate
from opsim.faults.modes import MODES, current_modes, set_mode
from opsim.faults.registry import ActiveRule, Callers, Faults, InjectedError, Injection
from opsim.faults.rules import RULE_FAULTS, Rule

__all__ = [
    "MODES",
    "RULE_FAULTS",
    "WAIT_S",
    "ActiveRule",
    "Callers",
    "Faults",
    "Gate",
    "InjectedError",
    "Injection",
    "Rule",
    "current_modes",
    "set_mode",
]
