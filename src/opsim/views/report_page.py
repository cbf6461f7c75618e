"""What a search found, as one self-contained page."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from opsim.faults import KINDS
from opsim.journal.operations import UNKNOWN
from opsim.journal.timeline import printable
from opsim.masking import mask
from opsim.views import report_text
from opsim.views.diagrams import call_names, diagram_of
from opsim.views.pages import report_page
from opsim.views.words import legible_path

if TYPE_CHECKING:
    from opsim.explore.report import Finding, Report, Trial, Unknown

_MAX_UNKNOWNS = 20


def render_page(report: Report) -> str:
    covered, clean = report.coverage, report.clean_run
    in_grid = [trial.schedule for trial in report.trials if not trial.is_sweep] + report.untried
    faults = {step.fault for schedule in in_grid for step in schedule.steps}
    names = call_names([entry for entry in clean.entries if entry.operation != UNKNOWN])
    data = {
        "verdict": report.verdict.value,
        "depth": report.depth,
        "limits": list(map(legible_path, report_text.limits(report))),
        "isPartial": bool(covered.is_cut_short or covered.shard != (1, 1)),
        "command": report.command or covered.clean_replay,
        "isCommandExact": report.command is not None,
        "options": covered.options,
        "checks": covered.checks,
        "checksOff": list(map(mask, covered.checks_off)),
        "coverage": list(map(legible_path, report_text.coverage(report))),
        "clean": diagram_of(clean),
        "replayed": report.replayed and diagram_of(report.replayed),
        "findings": [_finding(finding, report) for finding in report.findings],
        # Why the search stopped comes last, and must not be among those left out.
        "unknowns": list(map(_unknown, report.unknowns[-_MAX_UNKNOWNS:])),
        "moreUnknowns": len(report.unknowns[:-_MAX_UNKNOWNS]),
        "calls": [] if report.depth is None else list(names.values()),
        "faults": sorted(faults, key=_column_order),
        "trials": [_trial(trial, report) for trial in report.trials],
        "untried": [[_step(s.call, s.fault) for s in each.steps] for each in report.untried],
    }
    return report_page(report.summary, data, report_text.of_report(report))


def _column_order(fault: str) -> tuple[int, str]:
    kind, kinds = fault.removesuffix("-after").removesuffix("-before"), list(KINDS)
    return kinds.index(kind) if kind in kinds else len(kinds), fault


def _finding(finding: Finding, report: Report) -> dict[str, Any]:
    sentence, _, rest = _lines(finding.detail).partition("\n")
    run, clean = finding.run, report.clean_run
    # In the clean run, highlight the call that the check cites or else the one of the same name.
    name = call_names(run.entries).get(min(run.cited, default=0))
    same_name = frozenset(seq for seq, other in call_names(clean.entries).items() if other == name)
    return {
        "headline": legible_path(report_text.headline(finding)),
        "sentence": sentence,
        "detail": rest,
        "schedule": legible_path(mask(finding.schedule)),
        "cure": _lines(finding.cure),
        "replay": finding.replay,
        "run": diagram_of(run, finding.repeated),
        "clean": diagram_of(finding.clean_run or attrs.evolve(clean, cited=same_name)),
    }


def _unknown(unknown: Unknown) -> dict[str, Any]:
    return {
        "title": unknown.check and legible_path(mask(f"{unknown.check} in {unknown.operation}")),
        "schedule": legible_path(mask(unknown.schedule or "")),
        "reason": _lines(unknown.reason),
        "settle": _lines(unknown.settle),
        "run": diagram_of(unknown.run) if unknown.run else None,
    }


def _trial(trial: Trial, report: Report) -> dict[str, Any]:
    findings = enumerate(report.findings)
    return {
        "steps": [_step(step.call, step.fault) for step in trial.schedule.steps],
        "checks": trial.checks,
        "doubts": trial.doubts,
        "fired": trial.fired,
        "isSweep": trial.is_sweep,
        "replay": trial.replay,
        "findings": [n for n, f in findings if (f.check, f.operation) in trial.violated],
    }


def _step(call: str, fault: str) -> tuple[str, str]:
    return legible_path(mask(call)), fault


def _lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in mask(text).splitlines())
