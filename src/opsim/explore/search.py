"""The search, which passes schedules from the plan to the runner, and histories to the judge."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

from opsim.clients.ticker import this_ticker
from opsim.errors import ExploreError
from opsim.explore.checks.results import Violation
from opsim.explore.clean_runs import CleanRuns
from opsim.explore.history import History
from opsim.explore.investigator import Investigator
from opsim.explore.jobs import Jobs
from opsim.explore.parallel import DisturbedError, Parallel
from opsim.explore.plan import Plan, Task
from opsim.explore.report import Finding, Report
from opsim.explore.runner import Runner
from opsim.explore.schedule import Schedule
from opsim.explore.settings import Settings
from opsim.explore.tally import Tally
from opsim.journal.operations import UnknownOperationError
from opsim.testing.host import this_host
from opsim_contracts import wire

Progress = Callable[[History, int, int], None]
"""Called with each run, the number of schedules done, and the number planned so far."""


class _StoppedEarlyError(ExploreError):
    """The search reached a limit that the user set. Its findings so far are still reported."""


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
        self._jobs = Jobs(self._run_task, lambda: runner.sleeping)
        self._reads_seen: set[str] = set()

    def run(self) -> Report:
        """Raises ExploreError if an error stopped the search before it had found anything."""
        with this_host().running, this_ticker().running, self._time_limit():
            try:
                self._search()
            except _StoppedEarlyError as stop:
                self.tally.mark_incomplete(f"The search stopped {stop.reason}", stop.settle)
            except ExploreError as error:
                if not self.tally.findings:
                    raise
                self.tally.mark_incomplete(f"The search stopped: {error.reason}", error.settle)
            finally:
                self._runner.abandon(ExploreError("the search is over", ""))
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
        settings, tally = self._settings, self.tally
        self._clean = clean = CleanRuns(self._runner, settings.allow, tally)
        self._investigator = investigator = Investigator(self._runner, settings, clean, tally)
        self._check_globs()
        investigator.judge_and_record(root := clean.baseline.clean)
        if settings.workers > 1 and settings.replay is None:
            # Clean runs have one worker, and faults must be placed on the calls of all of them.
            root = investigator.run_schedule(Schedule())
            if settings.shard[0] == 1:
                tally.add_trial(root, investigator.judge_and_record(root))
        self._parallel = Parallel(self._jobs, self._run_task, investigator, clean, root)
        self._parallel.choose_job_count(self._runner, settings)
        trials_before = len(tally.trials)
        try:
            self._run_rounds(root)
        except DisturbedError:
            # No parallel run that passed can be trusted now, so start again with one job.
            self._jobs.max_running, tally.missed = 1, 0
            del tally.trials[trials_before:]
            self._run_rounds(root)
        if not tally.trials:
            raise _StoppedEarlyError("because this shard is empty", "Use fewer shards.")

    def _run_rounds(self, root: History) -> None:
        self._plan = Plan(root, self._clean.baseline, self._settings)
        tasks = self._plan.first_round()
        while tasks:
            self._run_round(tasks)
            for run in self._clean.baseline.runs[1:]:
                self._plan_new_calls(run)
            tasks = self._plan.next_round()
            self.tally.skipped = self._plan.skipped

    def _run_round(self, tasks: list[Task]) -> None:
        settings, tally = self._settings, self.tally
        planned = len(tally.trials) + sum(task.is_in_shard for task in tasks)
        alone = self._parallel.to_run_alone(tasks)
        for task, history, was_alone in self._jobs.map(self._within_max_runs(tasks), alone):
            if task is alone:
                self._parallel.note_alone(history)
            history = history if was_alone else self._parallel.rerun_if_suspect(task, history)
            if history.unfired and not (history.hits or self._clean.varies or settings.workers > 1):
                # No fault fired, so this is a clean run, and it may show that the client varies.
                self._clean.add_if_clean(history)
                history = self._run_task(task) if self._clean.varies else history
            is_broken = self._judge(task, history)
            self._reads_seen |= history.reads
            if not task.sweep:
                self._plan_new_calls(history)
            if not is_broken:
                self._plan.extend_from(task, history, self._clean.baseline)
            if self._progress and task.is_in_shard:
                self._progress(history, len(tally.trials), planned)
            if settings.fail_fast and tally.findings:
                raise _StoppedEarlyError("at its first finding", "Leave out --fail-fast.")
        if planned > (settings.max_runs or math.inf):
            raise _StoppedEarlyError(f"at --max-runs {settings.max_runs}", "Leave out --max-runs.")

    def _plan_new_calls(self, history: History) -> None:
        sites = self._plan.add_new_calls(history, self._clean.baseline)
        self._investigator.rare_writes |= {site.operation for site in sites} - history.reads

    def _within_max_runs(self, tasks: list[Task]) -> Iterator[Task]:
        runs_left = (self._settings.max_runs or math.inf) - len(self.tally.trials)
        for task in tasks:
            runs_left -= task.is_in_shard
            if runs_left >= 0:
                yield task

    def _run_task(self, task: Task) -> History:
        if task.sweep:
            return self._investigator.run_sweep(task.sweep)
        return self._investigator.run_schedule(task.schedule)

    def _judge(self, task: Task, history: History) -> bool:
        """Record the run if it belongs to this shard. Return whether it broke a check."""
        investigator = self._investigator
        if not task.is_in_shard:
            _, found = investigator.judge_with_twins(history)
            return any(isinstance(result, Violation) for result in found.values())
        if task.sweep:
            found = investigator.judge_and_record_sweep(task.sweep, history)
        elif history.unfired and self._may_miss_its_call(history):
            self.tally.missed += 1
            return bool(investigator.judge_and_record(history.without_unfired()))
        else:
            found = investigator.judge_and_record(history)
            self._report_unfired(history)
        return bool(self.tally.add_trial(history, found, is_sweep=bool(task.sweep)).checks)

    def _may_miss_its_call(self, history: History) -> bool:
        """Whether an unfired fault is to be expected, and so leaves the search complete.

        Any client may skip a read. One that varies may also react to a fault in a different way.
        """
        first = history.schedule.steps[0]
        reads = history.reads | self._clean.baseline.reads | self._reads_seen
        return self._settings.replay is None and (
            any(step.operation in reads for step in history.unfired)
            or (self._parallel.client_varies and first not in history.unfired)
        )

    def _report_unfired(self, history: History) -> None:
        called = self._clean.baseline.clean.counts() + history.counts()
        for step in history.unfired:
            if step.operation in called:
                why = f"the run made {history.counts()[step.operation]} of those calls"
                settle = "Make the client's writes the same in every run with the same faults."
            else:
                why = f"the client never calls it; {wire.suggestion(step.operation, called)}"
                settle = "Name an operation that the client calls."
            reason = f"{step} never fired under {history.schedule}: {why}"
            self.tally.mark_incomplete(reason, settle)
        if history.unfired and self._settings.replay is None:
            self._clean.run_another()  # raises if state that the client keeps is the cause

    def _check_globs(self) -> None:
        """Refuse a misspelt operation in --key or --allow, which would silently do nothing."""
        operations, settings = self._runner.operations, self._settings
        globs = [*settings.keys.globs, *(glob for _, glob in settings.allow.pairs)]
        try:
            for standin in settings.config.standins:  # a workflow may not have started them all
                standin.declare_operations(operations)
            for glob in globs:
                operations.check(glob, before_calls=True)
        except UnknownOperationError as error:
            raise ExploreError(str(error), "Correct the glob in --key or --allow.") from None
