"""Exploring a Python function."""

from collections.abc import Callable, Collection

from opsim.explore.report import Report
from opsim.explore.runs import Runner
from opsim.explore.search import Search
from opsim.explore.settings import Settings
from opsim.explore.workflows import Workflow
from opsim.testing import Sandbox


def explore(
    workflow: Callable[[Sandbox], object],
    check: Callable[[Sandbox], object] | None = None,
    depth: int = 2,
    *,
    faults: Collection[str] = (),
    allow: Collection[str] = (),
    replay: str | None = None,
    max_runs: int | None = None,
    run_timeout_s: float = 120,
    idempotency_header: str = "Idempotency-Key",
) -> Report:
    """Run `workflow(box)`, sync or async, in a clean sandbox under each schedule of faults.

    Returning means "all done", and raising means "I gave up". An AssertionError, there or in
    `check(box)`, which runs after it, is a finding. ExploreError means that nothing was learnt.
    """
    settings = Settings(
        depth=depth,
        faults=faults,
        allow=allow,
        replay=replay,
        max_runs=max_runs,
        run_timeout_s=run_timeout_s,
        idempotency_header=idempotency_header,
    )
    return Search(Runner(Workflow(workflow, check), settings), settings).run()
