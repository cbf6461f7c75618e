"""What the explorer needs of a client, whether it is a command or a function."""

from collections.abc import Callable
from typing import Any, Protocol

import attrs

from opsim.clients.watchdog import Watchdog
from opsim.errors import ExploreError
from opsim.masking import mask
from opsim.testing import Sandbox


@attrs.frozen(kw_only=True)
class Ending:
    """How one execution of a client ended."""

    done: bool
    """Whether the client claims success."""
    summary: str
    output: str = ""
    service_output: str = ""
    """What a service wrote during the run, including before any restart."""
    exit_code: int | None = None
    failed_assertion: str | None = None
    left_behind: int = 0
    """How many background processes were killed because they had stopped making calls."""
    cpu_s: float = 0


def check_refusals(box: Sandbox) -> None:
    """Raise if the proxy refused a call: the run then says nothing about that dependency."""
    if refusal := box.interceptor.refusals.explain():
        raise ExploreError(*map(mask, refusal))


class Client(Protocol):
    @property
    def is_command(self) -> bool:
        """Whether it runs in processes of its own."""

    @property
    def must_run_alone(self) -> bool:
        """Whether two of its runs at once would share something."""

    def prepare(self, box: Sandbox) -> None:
        """Set up a run. Calls made here meet no faults, and are dropped from the journal."""

    def run(self, box: Sandbox, watchdog: Watchdog, worker: int) -> Ending:
        """Execute the client once, as this worker. Workers are numbered from 1."""

    def check(self, box: Sandbox, describe_run: Callable[[], dict[str, Any]]) -> str | None:
        """Run the user's own check, if there is one. Return its message if it fails."""

    def replay_line(self, schedule: str) -> str:
        """How to run this schedule again. It holds no secret."""
