"""The results that a check can yield. If it yields none, the run held."""

import attrs

from opsim.explore.schedule import Schedule
from opsim.journal import Entry
from opsim.journal.timeline import arguments
from opsim.views.words import legible_path, pairs


@attrs.frozen
class Violation:
    """Evidence that the client is broken."""

    operation: str
    detail: str
    cure: str = "Decide what the client should do under this schedule."
    repeated: frozenset[int] = frozenset()
    """The `seq` of each call that repeated an earlier effect."""
    clean_runs_wanted: int = 0
    """How many more clean runs to make first, in case the present ones agree only by chance."""
    cited: frozenset[int] = frozenset()
    """The `seq` of each call that `detail` refers to."""
    missing: Entry | None = None
    """The call of a clean run that this run lacks."""


@attrs.frozen
class Doubt:
    """The check cannot decide, so the verdict is `unknown` unless something else is broken."""

    operation: str
    reason: str
    settle: str
    """What the user can do to get a verdict."""
    twin: Schedule | None = None
    """A schedule that would decide it. The search runs that, and then judges the run again."""
    clean_runs_wanted: int = 0


def described(entry: Entry, *repeats: Entry) -> str:
    """Name a call by its operation, and the arguments that it shares with its repeats."""
    asked, others = arguments(entry), list(map(arguments, repeats))
    shared = {name: v for name, v in asked.items() if all(o.get(name) == v for o in others)}
    operation = legible_path(entry.masking.mask(entry.operation))
    return f"{operation} with {pairs(shared or asked)}" if asked else operation


def with_read_hint(cure: str, entry: Entry) -> str:
    """Add how to declare the operation a read, if opsim only guessed that it is a write."""
    hint = entry.declared and entry.declared.read_hint
    return f"{cure} {hint}" if hint else cure
