"""The explorer's report as text."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from opsim.journal import Kind, timeline
from opsim.journal.timeline import counted, printable
from opsim.masking import mask
from opsim.views.diagrams import calls_that_matter

if TYPE_CHECKING:
    from opsim.explore.report import Coverage, Finding, Report, Unknown

_MAX_UNKNOWNS_SHOWN = 8
_MAX_CALLS_SHOWN = 20
_MAX_LINE = 1600


def bounded(text: str, max_lines: int = 30) -> str:
    """The last lines of a client's output or a message, masked."""
    return "\n".join(line[:_MAX_LINE] for line in mask(text).rstrip().splitlines()[-max_lines:])


def indented(text: str, prefix: str = "  ", max_lines: int = 30) -> str:
    """As `bounded`, with each line prefixed and safe for a terminal."""
    lines = bounded(text, max_lines).splitlines()
    return "\n".join(prefix + printable(line.expandtabs()) for line in lines)


def of_report(report: Report, *, with_findings: bool = True) -> str:
    findings = map(of_finding, report.findings) if with_findings else ()
    parts = [*findings, of_unknowns(report), *coverage(report), summary(report)]
    return "\n".join(filter(None, parts))


def summary(report: Report) -> str:
    reach = f"complete to depth {report.depth}" if report.depth else "replayed"
    found = counted(len(report.findings), "finding") if report.findings else "no finding"
    parts = [counted(report.runs, "schedule"), reach if report.complete else "incomplete", found]
    text = ", ".join(parts + limits(report))
    return f"{text}: the verdict is unknown" if report.verdict == "unknown" else text


def limits(report: Report) -> list[str]:
    """What keeps "no finding" from being a full pass."""
    covered, found = report.coverage, []
    if covered.shard != (1, 1):
        found.append("in shard {}/{}".format(*covered.shard))
    if covered.checks_off:
        found.append(f"with {_line(', '.join(covered.checks_off))} off")
    return found


def headline(finding: Finding) -> str:
    doubt = "" if finding.repeats else " (it did not repeat when replayed)"
    faults = counted(finding.faults, "fault")
    return _line(f"{finding.check} in {finding.operation}, with {faults}{doubt}")


def of_finding(finding: Finding) -> str:
    lines = [
        headline(finding),
        *_calls_of(finding),
        indented(finding.detail),
        f"  cure: {_line(finding.cure)}",
        f"  replay: {finding.replay}",
    ]
    return "\n".join(filter(None, lines))


def _calls_of(finding: Finding) -> Iterator[str]:
    """The timeline of its run. Of a long run, only the calls that matter."""
    entries = finding.entries
    shown = calls_that_matter(entries, finding.run.cited) if len(entries) > _MAX_CALLS_SHOWN else ()
    for is_shown, group in itertools.groupby(entries, lambda e: not shown or e.seq in shown):
        calls = list(group)
        left_out = f"  ... {len(calls)} more ..."
        yield timeline(calls, repeated=finding.repeated) if is_shown else left_out


def of_unknowns(report: Report) -> str:
    shown = [_of_unknown(unknown, is_broken=bool(report.findings)) for unknown in report.unknowns]
    if (more := len(shown) - _MAX_UNKNOWNS_SHOWN) > 0:
        # The last one stays, since it says why the search stopped.
        shown[_MAX_UNKNOWNS_SHOWN - 1 : -1] = [f"... {more} more ..."]
    return "\n".join(shown)


def _of_unknown(unknown: Unknown, *, is_broken: bool) -> str:
    if unknown.check:
        title = _line(f"unknown: {unknown.check} in {unknown.operation}, under {unknown.schedule}")
        lines = [title, timeline(unknown.entries), indented(unknown.reason)]
    else:
        label = "incomplete" if is_broken else "unknown"
        lines = [f"{label}: {indented(unknown.reason, '', max_lines=200)}"]
    return "\n".join(filter(None, [*lines, f"  settle: {_line(unknown.settle)}"]))


def coverage(report: Report) -> list[str]:
    """What the verdict rests on, in a few lines."""
    covered = report.coverage
    lines = _writes(covered)
    if report.trials:
        lines = lines or ["write: none, so only reads were tried"]
        recovered = counted(report.recovered, "schedule")
        client = f"client: recovered from {recovered}, gave up on {report.gave_up}"
        broken = len(report.trials) - report.recovered - report.gave_up
        lines += [f"{client}, broke on {broken}" if broken else client, _not_tried(covered)]
    if covered.skipped:
        lines.append(
            f"skipped: {counted(covered.skipped, 'schedule')} as equivalent (--exhaustive)"
        )
    if covered.missed:
        lines.append(f"skipped: {counted(covered.missed, 'schedule')} whose call was not made")
    if covered.left_behind:
        lines.append(f"ended: {covered.left_behind} of its processes, left behind and quiet")
    if covered.shard != (1, 1):
        lines.append("shard: {}/{}, so this is one part of a search".format(*covered.shard))
    if covered.checks_off:
        lines.append(f"off: {', '.join(covered.checks_off)}")
    return list(map(_line, lines))


def _writes(covered: Coverage) -> list[str]:
    """One line for all the writes that have the same kind and the same rule for keys."""
    names_by_rule = defaultdict(list)
    for write in covered.writes:
        needs_no_key = write.kind is Kind.SET and not write.key.fields
        key = "no key needed" if needs_no_key else write.key
        names_by_rule[f"{write.kind}, {key}"].append(write.name)
    return [f"write: {', '.join(names)}: {rule}" for rule, names in names_by_rule.items()]


def _not_tried(covered: Coverage) -> str:
    flag = "--restart" if covered.is_command else "restart=True"
    missing = [] if covered.restart else [f"crashes ({flag})"]
    if not covered.is_command:
        missing.append("races (for commands only)")
    elif covered.workers == 1:
        missing.append("races (--workers N)")
    elif covered.pause_s:
        missing.append(f"leases longer than the pause of {covered.pause_s:g} s")
    else:
        missing.append("leases that run out (--pause S, with S longer than the lease)")
    return f"not tried: {' and '.join(missing)}"


def _line(text: str) -> str:
    return printable(mask(text))
