"""The search, which passes schedules from the plan to the runner, and histories to the judge."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

from opsim.errors import ExploreError
from opsim.explore.checks.results import Doubt
from opsim.explore.clean_runs import CleanRuns
from opsim.explore.history import History
from opsim.explore.inquiry import Inquiry
from opsim.explore.jobs import Jobs
from opsim.explore.parallel import DisturbedError, Parallel
from opsim.explore.plan import Plan, Task
from opsim.explore.report import Finding, Report, Unknown
from opsim.explore.runner import Runner
from opsim.explore.schedule import Schedule
from opsim.explore.settings import Settings
from opsim.explore.tally import Tally
from opsim.journal.operations import UnknownOperationError
from opsim.testing.host import this_host
from opsim_contracts import wire

Progress = Callable[[History, int, int], None]
"""Gets each run, how many schedules are done, and how many are known so far."""


class _StoppedEarlyError(ExploreError):
    """As the user asked. What was found so far stands."""


class Search:
    def __init__(
        self,
        runner: Runner,
        settings: Settings,
        progress: Progress | None = None,
        on_finding: Callable[[Finding], object] = lambda _finding: None,
    ) -> None:
        if settings.replays("crash") and not settings.restart:
            # Nothing would run after the crash, so the replay would pass without evidence.
            raise ValueError("a crash needs --restart")
        self._runner, self._settings, self._progress = runner, settings, progress
        self.tally = Tally(settings, runner.client, on_finding)
        self._jobs = Jobs(self._perform, lambda: runner.sleeping)
        self._reads: set[str] = set()

    def run(self) -> Report:
        """Raises ExploreError if the search had to stop before it had found anything."""
        with this_host().running(), self._time_limit():
            try:
                self._search()
            except ExploreError as error:
                if not (self.tally.findings or isinstance(error, _StoppedEarlyError)):
                    raise
                self.tally.stopped(error.reason, error.settle)
            finally:
                self._runner.abandon(ExploreError("it is over", ""))
                self._jobs.close()
        return self.tally.report()

    @contextlib.contextmanager
    def _time_limit(self) -> Iterator[None]:
        if (limit_s := self._settings.max_time_s) is None:
            yield
            return
        why = _StoppedEarlyError(f"at --max-time {limit_s:g}", "Give it more time, or use shards.")
        timer = threading.Timer(limit_s, self._runner.abandon, [why])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _search(self) -> None:
        settings = self._settings
        self._clean = CleanRuns(self._runner, settings.allow, self.tally)
        self._inquiry = Inquiry(self._runner, settings, self._clean, self.tally)
        self._check_globs()
        self._inquiry.judge(root := self._clean.baseline.clean)
        if settings.workers > 1 and settings.replay is None:
            root = self._inquiry.attempt(Schedule())
            if settings.shard[0] == 1:
                self.tally.add_trial(root, self._inquiry.judge(root))
        self._parallel = Parallel(self._jobs, self._perform, self._inquiry, self._clean, root)
        self._parallel.choose_job_count(self._runner, settings)
        tried = len(self.tally.trials)
        try:
            self._rounds(root)
        except DisturbedError:  # so what seemed to hold is worth nothing
            self._jobs.most, self.tally.missed = 1, 0
            del self.tally.trials[tried:]
            self._rounds(root)
        if not self.tally.trials:
            self.tally.stopped("because this shard is empty", "Use fewer shards.")

    def _rounds(self, root: History) -> None:
        self._plan = Plan(root, self._clean.baseline, self._settings)
        tasks = self._plan.first()
        while tasks:
            self._round(tasks)
            for run in self._clean.baseline.runs[1:]:
                self._discover(run)
            tasks = self._plan.next()
            self.tally.skipped = self._plan.skipped

    def _round(self, tasks: list[Task]) -> None:
        settings, tally = self._settings, self.tally
        known = len(tally.trials) + sum(task.is_in_shard for task in tasks)
        for task, history, was_alone in self._jobs.map(self._until_stopped(tasks)):
            history = history if was_alone else self._parallel.rerun_if_suspect(task, history)
            if history.unfired and not (history.hits or self._clean.varies or settings.workers > 1):
                self._clean.adopt(history)
                history = self._perform(task) if self._clean.varies else history
            if task.is_in_shard:
                is_broken = self._try(task, history)
            else:
                found = self._inquiry.with_twins(history)[1]
                is_broken = not all(isinstance(result, Doubt) for result in found.values())
            self._reads |= history.reads
            if not task.sweep:
                self._discover(history)
            if not is_broken:
                self._plan.note(task, history, self._clean.baseline)
            if self._progress and task.is_in_shard:
                self._progress(history, len(tally.trials), known)
            if settings.fail_fast and tally.findings:
                raise _StoppedEarlyError("at its first finding", "Leave out --fail-fast.")
        if known > (settings.max_runs or math.inf):
            raise _StoppedEarlyError(f"at --max-runs {settings.max_runs}", "Leave out --max-runs.")

    def _discover(self, history: History) -> None:
        sites = self._plan.discover(history, self._clean.baseline)
        self._inquiry.rare_writes |= {site.operation for site in sites} - history.reads

    def _until_stopped(self, tasks: list[Task]) -> Iterator[Task]:
        left = (self._settings.max_runs or math.inf) - len(self.tally.trials)
        for task in tasks:
            if (left := left - task.is_in_shard) >= 0:
                yield task

    def _perform(self, task: Task) -> History:
        inquiry = self._inquiry
        return inquiry.sweep(task.sweep) if task.sweep else inquiry.attempt(task.schedule)

    def _try(self, task: Task, history: History) -> bool:
        """Judge and tally a run of ours, and say whether it broke a check."""
        if task.sweep:
            found = self._inquiry.judge_sweep(task.sweep, history)
        elif history.unfired and self._may_miss(history):
            self.tally.missed += 1
            return bool(self._inquiry.judge(history.as_fired()))
        else:
            found = self._inquiry.judge(history)
            self._note_unfired(history)
        return bool(self.tally.add_trial(history, found, is_sweep=bool(task.sweep)).checks)

    def _may_miss(self, history: History) -> bool:
        """Reads may come and go. So may what a client that varies does about a fault."""
        first, baseline = history.schedule.steps[0], self._clean.baseline
        reads = history.reads | baseline.reads | self._reads
        return self._settings.replay is None and (
            any(step.operation in reads for step in history.unfired)
            or (self._parallel.client_varies and first not in history.unfired)
        )

    def _note_unfired(self, history: History) -> None:
        called = self._clean.baseline.clean.counts() + history.counts()
        for step in history.unfired:
            if step.operation in called:
                why = f"the run made {history.counts()[step.operation]} of those calls"
                settle = "Make the client's writes the same in every run with the same faults."
            else:
                why = f"the client never calls it; {wire.suggestion(step.operation, called)}"
                settle = "Name an operation that the client calls."
            reason = f"{step} never fired under {history.schedule}: {why}"
            self.tally.add_unknown(Unknown(reason=reason, settle=settle))
        if history.unfired and self._settings.replay is None:
            self._clean.add()  # raises if the client's own state is the cause

    def _check_globs(self) -> None:
        """A misspelt operation would leave its setting without effect, and unnoticed."""
        operations, settings = self._runner.operations, self._settings
        globs = [*settings.keys.globs, *(glob for _, glob in settings.allow.pairs)]
        try:
            for standin in settings.config.standins:  # which a workflow need not all use
                standin.declare_operations(operations)
            for glob in globs:
                operations.check(glob, before_calls=True)
        except UnknownOperationError as error:
            raise ExploreError(str(error), "Correct the glob in --key or --allow.") from None
