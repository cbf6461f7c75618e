"""The runs with no faults, and whether they can serve as a baseline."""

from collections import Counter

from opsim.errors import ExploreError
from opsim.explore.baseline import Baseline
from opsim.explore.checks.duplicates import done_more_often
from opsim.explore.checks.refusals import is_refused
from opsim.explore.checks.results import Violation
from opsim.explore.history import History, status_of
from opsim.explore.judge import Allowed, judge
from opsim.explore.runner import Runner
from opsim.explore.schedule import Schedule
from opsim.explore.tally import Tally
from opsim.journal import Kind, timeline
from opsim.journal.operations import UNKNOWN
from opsim.views.report_text import indented

_RESET_STATE = (
    "If the client keeps state of its own, keep it in OPSIM_STATE_DIR, "
    "or reset it with --before-each COMMAND, or at the start of the workflow."
)
MAX_SAMPLES = 25
"""How many runs it may take to see again something that a client does only sometimes."""
# The checks that a run can break without comparison to another, even if it is no usable baseline.
_NEED_NO_BASELINE = "duplicate-effect", "reused-key"


class CleanRuns:
    def __init__(self, runner: Runner, allowed: Allowed, tally: Tally) -> None:
        self._runner, self._allowed, self._tally = runner, allowed, tally
        first, second = self._run(is_first=True), self._run()
        runner.names.learn(first.counts().keys(), second.counts().keys())
        self.baseline = Baseline([first.with_names(runner.names)])
        tally.set_clean_run(self.baseline.clean)
        self._learn_from(second.with_names(runner.names))

    @property
    def varies(self) -> bool:
        """Whether the clean runs differ in their calls, as those of an LLM agent do."""
        return any(run.counts() != self.baseline.clean.counts() for run in self.baseline.runs)

    def run_another(self) -> None:
        self._learn_from(self._run())

    def add_if_clean(self, run: History) -> None:
        """Add a run to the baseline if none of its faults fired, and it succeeded."""
        if run.ending.done and not (run.hits or run.restarts or run.failed_check):
            self._learn_from(run.without_unfired())

    def matches(self, run: History) -> bool:
        """Whether a run with no faults passed, and had as many effects as some clean run."""
        has_passed = run.ending.done and not judge(run, self.baseline, self._allowed)
        return has_passed and _effect_counts(run) in map(_effect_counts, self.baseline.runs)

    def _run(self, *, is_first: bool = False) -> History:
        run = self._runner.run(Schedule())
        for key, result in judge(run, Baseline([run]), self._allowed).items():
            is_new = key[0] in _NEED_NO_BASELINE and self._tally.is_unreported(key, result)
            if is_new and isinstance(result, Violation):
                again = self._runner.run(Schedule())
                repeats = isinstance(judge(again, Baseline([again])).get(key), Violation)
                self._tally.add_finding(key, result, run, repeats=repeats)
        _check_usable(run, is_first=is_first)
        return run

    def _learn_from(self, later: History) -> None:
        """Add a clean run to the baseline, and explain any difference from the first one.

        If more runs return to the first one's count of a write, that write is optional. If none
        does, the client keeps state between runs, and this raises ExploreError.
        """
        first, first_counts = self.baseline.clean, _effect_counts(self.baseline.clean)
        counts = _effect_counts(later)
        differing = {name for name in first_counts | counts if first_counts[name] != counts[name]}
        sample = later
        for _ in range(MAX_SAMPLES):
            if differing:
                self._report_repeats(first, sample)
            self.baseline = self.baseline.with_run(sample)
            counts = _effect_counts(sample)
            differing = {name for name in differing if first_counts[name] != counts[name]}
            if not differing:
                return
            sample = self._run()
        raise _difference_error(first, later)

    def _report_repeats(self, one: History, other: History) -> None:
        """Report a write that one clean run repeats more than the other, and stop."""
        for run, baseline in (one, Baseline([other])), (other, Baseline([one])):
            for violation in done_more_often(run, baseline):
                if not self._allowed(*(key := ("duplicate-effect", violation.operation))):
                    self._tally.add_finding(key, violation, run, repeats=False)
                    raise _difference_error(one, other)


def _effect_counts(run: History) -> Counter[str]:
    return Counter(entry.operation for entry in run.entries if entry.effect)


def _difference_error(first: History, later: History) -> ExploreError:
    return ExploreError(
        f"two runs with no faults made different calls:\n{timeline(first.entries)}\n"
        f"and then:\n{timeline(later.entries)}",
        _RESET_STATE,
    )


def _check_usable(run: History, *, is_first: bool) -> None:
    """Raise ExploreError if a run with no faults cannot serve as a baseline."""
    writes = [entry for entry in run.entries if entry.kind is not Kind.READ]
    if run.cut_short_for:
        problem = f"had not ended after {run.duration_s:g} s"
        settle = "Give it longer with --run-timeout S."
    elif not run.ending.done:
        problem, settle = run.ending.summary, "Make the client succeed when nothing goes wrong."
    elif run.counts().keys() <= {UNKNOWN}:
        problem = "made no call to any double's operations"
        settle = "Point the client at the doubles' URLs, which are in its environment."
    elif all(map(is_refused, writes or run.entries)) and not _expects_refusal(run):
        problem = "had its writes, or all its calls, refused, so a search would show nothing"
        settle = "Make the client's requests valid."
    elif run.failed_check:
        problem, settle = f"fails the check: {run.failed_check}", "Mend the client or the check."
    else:
        return
    run.remember_secrets()
    name = "the run with no faults" if is_first else "a later run with no faults"
    evidence = [timeline(run.entries), indented(run.ending.output, "  | ")]
    reason = "\n".join([f"{name} {problem}", *filter(None, evidence)])
    raise ExploreError(reason, settle if is_first else _RESET_STATE)


def _expects_refusal(run: History) -> bool:
    """A client may rightly expect a 409, which says that the work is done already."""
    return any(status_of(entry) == 409 for entry in run.entries)
