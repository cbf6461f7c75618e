"""Exploring a Python function."""

from collections.abc import Callable, Collection
from typing import Any

from opsim.clients import Workflow
from opsim.corpus.files import StrPath
from opsim.explore.judge import Allowed
from opsim.explore.report import Report
from opsim.explore.runner import Runner
from opsim.explore.search import Search
from opsim.explore.settings import Settings, parse_shard
from opsim.journal import DeclaredKeys
from opsim.standin import Config
from opsim.standin.overrides import as_texts
from opsim.testing import Sandbox


def explore(
    workflow: Callable[[Sandbox], object],
    check: Callable[[Sandbox], object] | None = None,
    depth: int | None = None,
    *,
    faults: Collection[str] = (),
    allow: Collection[str] = (),
    replay: str | None = None,
    max_runs: int | None = None,
    run_timeout_s: float | None = None,
    key: Collection[str] = (),
    idempotency_header: Collection[str] = (),
    restart: bool | None = None,
    must_finish: bool | None = None,
    exhaustive: bool | None = None,
    fail_fast: bool | None = None,
    max_time_s: float | None = None,
    shard: str = "1/1",
    real_writes: bool | None = None,
    config: StrPath | None = None,
) -> Report:
    """Run `workflow(box)`, sync or async, in a clean sandbox under each schedule of faults.

    Returning means "all done", and raising means "I gave up". An AssertionError, there or in
    `check(box)`, which runs after it, is a finding. Raises ExploreError if it cannot search.
    An argument that is left out comes from `config`, or from opsim.yaml in the working directory.
    `shard="2/4"` searches only the second of four parts.
    """
    file = Config.find(config)

    def or_configured(value: Any, name: str, default: Any = None) -> Any:
        return file.options.get(name, default) if value is None else value

    settings = Settings(
        config=file if real_writes is None else file.with_flags({"real_writes": real_writes}),
        depth=or_configured(depth, "depth", 2),
        faults=(*file.options.get("fault", ()), *as_texts(faults, "faults")),
        allow=Allowed.parse((*file.options.get("allow", ()), *as_texts(allow, "allow"))),
        keys=DeclaredKeys.parse(key, idempotency_header),
        replay=replay,
        restart=or_configured(restart, "restart", False),
        must_finish=or_configured(must_finish, "must_finish", False),
        exhaustive=or_configured(exhaustive, "exhaustive", False),
        fail_fast=or_configured(fail_fast, "fail_fast", False),
        max_runs=or_configured(max_runs, "max_runs"),
        max_time_s=or_configured(max_time_s, "max_time"),
        run_timeout_s=or_configured(run_timeout_s, "run_timeout"),
        # Never from the file, where it would silently cut down every test's search.
        shard=parse_shard(shard),
    )
    replay_arguments = {
        # The depth limits the restarts, and the faults from which a client must recover.
        "depth": (settings.restart or settings.must_finish) and depth,
        "restart": restart,
        "must_finish": must_finish,
        "allow": allow,
        "key": key,
        "idempotency_header": idempotency_header,
        "run_timeout_s": run_timeout_s,
        "real_writes": real_writes,
        "config": config and str(config),
    }
    client = Workflow(workflow, check, {k: v for k, v in replay_arguments.items() if v})
    return Search(Runner(client, settings), settings).run()
