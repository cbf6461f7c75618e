"""What a search has found so far."""

from collections.abc import Callable

import attrs

from opsim.clients import Client
from opsim.explore.baseline import Baseline
from opsim.explore.checks.results import Doubt, Violation
from opsim.explore.history import History
from opsim.explore.judge import CHECKS, USER_CHECKS, FindingKey, Judgement
from opsim.explore.plan import Plan
from opsim.explore.report import Coverage, Finding, Report, Run, Trial, Unknown
from opsim.explore.schedule import Schedule
from opsim.explore.settings import Settings
from opsim.journal import Entry, Kind, Operation
from opsim.journal.operations import UNKNOWN
from opsim.views.report_text import bounded, indented


class Tally:
    def __init__(
        self,
        settings: Settings,
        client: Client,
        on_finding: Callable[[Finding], object],
    ) -> None:
        self._settings, self._client, self._on_finding = settings, client, on_finding
        self.skipped = self.missed = 0
        """As in `Coverage`."""
        self.trials: list[Trial] = []
        self.findings: dict[FindingKey, Finding] = {}
        self._doubts: dict[FindingKey, Unknown] = {}
        self._incomplete: list[Unknown] = []
        self._clean: History | None = None
        self._replayed: Run | None = None
        self._writes: dict[tuple[str, str], Operation] = {}
        self._left_behind = 0

    def set_clean_run(self, clean: History) -> None:
        clean.remember_secrets()
        self._clean = clean
        self._add_to_coverage(clean)

    def is_unreported(self, key: FindingKey, result: Violation | Doubt) -> bool:
        """Whether recording it could add to the report. A flaky finding can still be replaced."""
        if finding := self.findings.get(key):
            return isinstance(result, Violation) and not finding.repeats
        return isinstance(result, Violation) or key not in self._doubts

    def add_trial(self, history: History, found: Judgement, *, is_sweep: bool = False) -> Trial:
        def checks(kind: type) -> tuple[str, ...]:
            return tuple(dict.fromkeys(c for (c, _), r in found.items() if isinstance(r, kind)))

        trial = Trial(
            history.schedule,
            checks(Violation),
            checks(Doubt),
            fired=not history.unfired,
            done=history.ending.done,
            is_sweep=is_sweep,
            violated=tuple(key for key, r in found.items() if isinstance(r, Violation)),
            replay=self._client.replay_line(str(history.schedule))
            if found or history.unfired
            else None,
        )
        self.trials.append(trial)
        self._add_to_coverage(history)
        if self._settings.replay is not None:
            self._replayed = self._run_of(history)
        return trial

    def add_finding(
        self, key: FindingKey, violation: Violation, history: History, *, repeats: bool
    ) -> None:
        if key in self.findings and not repeats:
            return
        run = self._run_of(history, violation.cited | violation.repeated)
        self.findings[key] = Finding(
            check=key[0],
            operation=key[1],
            schedule=str(history.schedule),
            faults=len(history.schedule.steps),
            detail=bounded(violation.detail) + _service_output(history),
            cure=violation.cure,
            replay=self._client.replay_line(str(history.schedule)),
            repeats=repeats,
            run=run,
            repeated=violation.repeated,
            clean_run=self._clean_run_with(violation.missing) if violation.missing else None,
        )
        self._on_finding(self.findings[key])

    def add_doubt(self, key: FindingKey, doubt: Doubt, history: History) -> None:
        if key in self._doubts:
            return
        self._doubts[key] = Unknown(
            reason=doubt.reason,
            settle=doubt.settle,
            check=key[0],
            operation=key[1],
            schedule=str(history.schedule),
            run=self._run_of(history),
        )

    def mark_incomplete(self, reason: str, settle: str) -> None:
        """Record why the search did not try everything that it should have."""
        self._incomplete.append(Unknown(reason=reason, settle=settle))

    def report(self) -> Report:
        settings = self._settings
        doubts = [unknown for key, unknown in self._doubts.items() if key not in self.findings]
        if self._left_behind and not self._writes:
            reason = "It made no write, and the processes that it left behind were ended early."
            doubts.append(Unknown(reason=reason, settle="Wait longer for them with --settle S."))
        return Report(
            depth=None if settings.replay is not None else settings.depth,
            clean=self._clean.entries if self._clean else [],
            untried=self._untried(),
            replayed=self._replayed,
            trials=list(self.trials),
            findings=list(self.findings.values()),
            unknowns=doubts + self._incomplete,
            coverage=Coverage(
                writes=list(self._writes.values()),
                shard=settings.shard,
                checks_off=settings.allow.texts,
                left_behind=self._left_behind,
                skipped=self.skipped,
                missed=self.missed,
                is_command=self._client.is_command,
                restart=settings.restart,
                workers=settings.workers,
                pause_s=settings.pause_s,
                checks=_checks_on(settings),
                options=_options(settings),
                clean_replay=self._client.replay_line(str(Schedule())),
                is_cut_short=bool(self._incomplete),
            ),
        )

    def _run_of(self, history: History, cited: frozenset[int] = frozenset()) -> Run:
        history.remember_secrets()
        # Clean runs have one worker, however many the search has.
        has_several = any(entry.worker for entry in history.entries)
        workers = self._settings.workers if has_several else 1
        return Run(history.entries, history.ending.summary, workers, cited, history.landed_after)

    def _clean_run_with(self, call: Entry) -> Run:
        """The first clean run, citing the call. A call from a later clean run is shown alone."""
        first = self._clean.entries if self._clean else []
        entries = first if any(entry is call for entry in first) else [call]
        return Run(entries, cited=frozenset([call.seq]))

    def _untried(self) -> list[Schedule]:
        """The single faults of a whole search that were not run."""
        settings, clean = self._settings, self._clean
        is_partial = self._incomplete or settings.shard != (1, 1)
        if not clean or settings.replay is not None or not is_partial:
            return []
        whole = Plan(clean, Baseline([clean]), attrs.evolve(settings, shard=(1, 1))).first_round()
        tried = {trial.schedule for trial in self.trials}
        return [task.schedule for task in whole if task.schedule not in tried]

    def _add_to_coverage(self, history: History) -> None:
        self._left_behind = max(self._left_behind, history.ending.left_behind)
        for entry in history.entries:
            name = entry.double, entry.operation
            is_write = entry.kind is not Kind.READ and entry.operation != UNKNOWN
            if is_write and entry.declared and name not in self._writes:
                self._writes[name] = attrs.evolve(entry.declared, name=name[1], kind=entry.kind)


def _service_output(history: History) -> str:
    written = indented(history.ending.service_output, "| ", max_lines=20)
    return written and f"\nThe service wrote:\n{written}"


def _checks_on(settings: Settings) -> list[str]:
    off = {*settings.allow.texts, *USER_CHECKS}
    return [c for c in CHECKS if c not in off and (c != "gave-up" or settings.must_finish)]


def _options(settings: Settings) -> list[str]:
    """The settings as command-line options. Those that are off are left out."""
    values = {
        "depth": settings.replay is None and settings.depth,
        "shard": settings.shard != (1, 1) and "{}/{}".format(*settings.shard),
        "restart": settings.restart,
        "must-finish": settings.must_finish,
        "workers": settings.workers > 1 and settings.workers,
        "pause": settings.pause_s,
        "exhaustive": settings.exhaustive,
        "fail-fast": settings.fail_fast,
        "max-runs": settings.max_runs,
        "max-time": settings.max_time_s,
    }
    given = [*values.items(), *(("fault", name) for name in settings.faults)]
    return [f"--{name}" if value is True else f"--{name} {value}" for name, value in given if value]
