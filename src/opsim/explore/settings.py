"""What one search is asked to do."""

import re

import attrs

from opsim.explore.judge import Allowed
from opsim.explore.schedule import PROCESS_FAULTS, Schedule, split_fault
from opsim.journal import DeclaredKeys
from opsim.standin import Config
from opsim_contracts.constraints import between


def parse_shard(text: str) -> tuple[int, int]:
    """Read `I/N`, which means part I of N. Raises ValueError."""
    parts = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text) if isinstance(text, str) else None
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise ValueError(f"a shard must be I/N with I from 1 to N, such as '1/4', not {text!r}")
    return int(parts[1]), int(parts[2])


@attrs.frozen(kw_only=True)
class Settings:
    depth: int = attrs.field(default=2, validator=between(1, 100))
    faults: tuple[str, ...] = ()
    """Faults to try besides the usual ones."""
    allow: Allowed = attrs.field(default=Allowed())
    keys: DeclaredKeys = attrs.field(default=DeclaredKeys())
    config: Config = attrs.field(factory=Config)
    replay: str | None = None
    restart: bool = False
    must_finish: bool = False
    workers: int = attrs.field(default=1, validator=between(1, 16))
    pause_s: float = attrs.field(default=0, validator=between(0, 86_400))
    exhaustive: bool = False
    fail_fast: bool = False
    max_runs: int | None = attrs.field(default=None, validator=between(1, 10**9))
    max_time_s: float | None = attrs.field(default=None, validator=between(0.001, 10**7))
    run_timeout_s: float | None = attrs.field(default=None, validator=between(0.001, 86_400))
    jobs: int | None = None
    """None chooses the number from how the clean runs went."""
    shard: tuple[int, int] = (1, 1)
    """Which part to search, from 1, and how many parts there are."""

    def __attrs_post_init__(self) -> None:
        if process_faults := {split_fault(name)[0] for name in self.faults} & set(PROCESS_FAULTS):
            name = min(process_faults)
            raise ValueError(f"{name} is tried by --restart or --workers, and not by --fault")
        if (self.replays("pause") or self.pause_s) and self.workers == 1:
            raise ValueError("a pause needs --workers 2 or more, which only `opsim explore` has")

    def replays(self, kind: str) -> bool:
        """Whether the schedule to replay has a fault of this kind, in either phase."""
        steps = Schedule.parse(self.replay).steps if self.replay is not None else ()
        return any(split_fault(step.fault)[0] == kind for step in steps)

    @property
    def max_lives(self) -> int:
        """How often a worker may be started: once for each fault, and then twice more."""
        return self.depth + 2 if self.restart else 1
