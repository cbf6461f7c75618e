"""Which calls of one run get which faults: `incidents.create#1=error,rail.submit#*=drop-after`."""

import functools
import re
from typing import Self

import attrs

from opsim.faults import KINDS, Phase, Rule
from opsim_contracts.constraints import quote

PROCESS_FAULTS = "crash", "pause"
"""They act on the client's process, and not on its call."""

_STEP = re.compile(r"\s*(.+?)\s*#\s*([1-9][0-9]{0,8}|\*)\s*=\s*([A-Za-z-]+)\s*(?:,|\Z)")
# An operation's name may hold `#` and `,`, so _STEP alone would take a malformed step for a name.
_STARTS_A_STEP = re.compile(r"#\s*[0-9*]*\s*=[^,]*,")


@functools.lru_cache(maxsize=256)
def split_fault(name: str) -> tuple[str, str | None]:
    """Split `drop-after` into a fault and a phase. Raises ValueError if either is not valid."""
    fault, _, phase = name.rpartition("-")
    if phase not in tuple(Phase):
        fault, phase = name, ""
    if fault in KINDS and KINDS[fault].needs_release:
        raise ValueError(
            f"nobody would release a {fault} in the explorer; use pause, with --workers"
        )
    if fault not in PROCESS_FAULTS:
        Rule.parse({"fault": fault, "phase": phase or None})
    return fault, phase or None


@attrs.frozen
class Step:
    """One thing that goes wrong in a run, and the call at which it does."""

    operation: str
    number: int | None
    """Among the run's calls to the operation, whoever makes them, from 1. None stands for all."""
    fault: str

    @property
    def call(self) -> str:
        """As in `rail.submit#2`."""
        return f"{self.operation}#{self.number or '*'}"

    def without_effect(self) -> Self:
        """The step that looks the same to the client, but keeps the call from taking effect."""
        fault, _ = split_fault(self.fault)
        look_alike = KINDS[fault].looks_like if fault in KINDS else None
        return attrs.evolve(self, fault=look_alike or fault)  # with no phase, it acts before

    def __str__(self) -> str:
        return f"{self.call}={self.fault}"


@attrs.frozen
class Schedule:
    steps: tuple[Step, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        steps, position = list[Step](), 0
        if text == "none":
            return cls()
        while text[position:].strip() or not steps:
            found = _STEP.match(text, position)
            if not found or _STARTS_A_STEP.search(found[1]):
                raise ValueError(
                    f"cannot read the schedule at {quote(text[position:])}; "
                    "write it as in rail.submit#1=drop-after,rail.submit#2=error"
                )
            operation, number, fault = found.groups()
            split_fault(fault.lower())
            steps.append(Step(operation, None if number == "*" else int(number), fault.lower()))
            position = found.end()
        return cls(tuple(steps))

    def then(self, step: Step) -> Self:
        return type(self)((*self.steps, step))

    def replacing(self, old: Step, new: Step) -> Self:
        return type(self)(tuple(new if step == old else step for step in self.steps))

    def __str__(self) -> str:
        return ",".join(map(str, self.steps)) or "none"
