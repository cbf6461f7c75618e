"""lost-effect: the client claimed success, and something that it was to do is not done."""

import shlex
from collections.abc import Iterable, Iterator

from opsim.explore.baseline import Baseline, Write
from opsim.explore.checks.results import Doubt, Violation, described, with_read_hint
from opsim.explore.comparison import Comparison, MissingWrite, compare
from opsim.explore.differences import Change
from opsim.explore.history import History, is_unclear
from opsim.journal import Entry, Kind
from opsim.journal.timeline import arguments

_CURE = "Report success only after a valid reply, or after reading the effect back."
_RESTART_CURE = (
    "Mark work as done only once it is known to be. After a restart, reconcile the rest."
)
# One more clean run shows whether state that the client keeps is why a write is missing.
_RUNS_TO_RULE_OUT_STATE = 1
# It takes several to show that a write is optional, or that a value is picked from a few.
_RUNS_TO_RULE_OUT_CHANCE = 8


def lost_effect(history: History, baseline: Baseline) -> Iterator[Violation | Doubt]:
    if history.ending.done:
        comparison = compare(history, baseline)
        for missing in comparison.missing:
            yield from _judge_missing(missing, comparison, history)
        if not comparison.missing:
            yield from _no_optional_write_made(history, baseline)
        yield from _overwritten(comparison, baseline)
        yield from _deleted(comparison)


def _judge_missing(
    missing: MissingWrite, comparison: Comparison, history: History
) -> Iterator[Violation | Doubt]:
    intended, substitute = missing.intended.entry, missing.substitute
    warned_about = comparison.warnings.get(substitute) if substitute else None
    # A warning is recognised only by its words. If the client read something first, it may have
    # found the write absent, and sent it again in new words.
    has_read = substitute and warned_about and _reads_between(warned_about, substitute, history)
    if missing.change is Change.MATERIAL or (warned_about and not has_read):
        faulted = [e for e in history.entries if e.operation == intended.operation and e.fault]
        was_taken_over = faulted and _caller(faulted[-1]) != _caller(history.entries[-1])
        fault_explains_it = faulted and (warned_about or not substitute)
        call = _missing_call(missing, comparison)
        cure = _RESTART_CURE if history.restarts or was_taken_over else _CURE
        yield Violation(
            intended.operation,
            f"The client claimed success, but the effect of {described(call)} is missing.",
            with_read_hint(cure, intended),
            clean_runs_wanted=(
                _RUNS_TO_RULE_OUT_STATE if fault_explains_it else _RUNS_TO_RULE_OUT_CHANCE
            ),
            cited=frozenset([substitute.entry.seq] if substitute else []),
            missing=call,
        )
    elif warned_about or missing.change is Change.UNSURE:
        changed = ", ".join(missing.changes)
        yield Doubt(
            intended.operation,
            f"It claimed success with another {changed} than in {described(intended)}",
            f"--allow {shlex.quote(f'lost-effect:{intended.operation}')} if that is as good",
            clean_runs_wanted=_RUNS_TO_RULE_OUT_CHANCE,
        )


def _reads_between(call: Entry, write: Write, history: History) -> bool:
    return any(e.kind is Kind.READ and call.seq < e.seq < write.entry.seq for e in history.entries)


def _caller(entry: Entry) -> tuple[int | None, int | None]:
    return entry.worker, entry.life


def _missing_call(missing: MissingWrite, comparison: Comparison) -> Entry:
    """Writes that differ only in their reference share an identity. Find the absent one."""
    identity = missing.intended.identity
    made = [arguments(write.entry) for write in comparison.groups.get(identity, [])]
    clean = (write.entry for write in comparison.clean_groups.get(identity, []))
    return next((entry for entry in clean if arguments(entry) not in made), missing.intended.entry)


def _no_optional_write_made(history: History, baseline: Baseline) -> Iterator[Doubt]:
    """Two writes may each be optional, and yet every clean run makes one or the other."""
    if not baseline.optional_writes:
        return
    done = {entry.operation for entry in history.entries if entry.effect}
    clean = [{write.entry.operation for write in writes} for writes in baseline.clean_writes]
    failed = {entry.operation for entry in history.entries if is_unclear(entry)} - done
    if not any(done >= operations for operations in clean):
        for operation in sorted(failed & baseline.optional_writes):
            yield Doubt(
                operation,
                "It claimed success after this write failed, with less done than in any clean run.",
                f"--allow {shlex.quote(f'lost-effect:{operation}')} if that is enough",
                clean_runs_wanted=_RUNS_TO_RULE_OUT_CHANCE,
            )


def _overwritten(comparison: Comparison, baseline: Baseline) -> Iterator[Violation]:
    """A resource that was set as it should be, and then set to something else."""
    clean = [write for writes in baseline.clean_writes for write in _last_sets(writes).values()]
    identities = {write.identity for write in clean}
    set_correctly = {
        _target(write): write
        for write in comparison.writes
        if write.is_set and write.identity in identities
    }
    for target, last in _last_sets(comparison.writes).items():
        if last.identity in identities or not (correct := set_correctly.get(target)):
            continue
        # An earlier write of the clean run that lands last is stale, however little it differs.
        is_resend = comparison.is_resend(last) and last.identity not in comparison.clean_groups
        found = comparison.changes(correct, last, is_resend=is_resend).values()
        if last.operation != correct.operation or max(found, default=0) >= Change.UNSURE:
            cure = "Send the same content with every attempt, and let no older write land later."
            yield _undone(correct, last, cure)


def _deleted(comparison: Comparison) -> Iterator[Violation]:
    """A resource that was made as it should be, and then deleted, which the clean run does not."""
    deletions = {
        write.entry.input["path"].rstrip("/").rpartition("/")[2]: write
        for write in comparison.writes
        if write.entry.input["method"] == "DELETE" and write.identity not in comparison.clean_groups
    }
    for identity, group in comparison.groups.items() if deletions else ():
        gone = [write for write in group if not write.is_set and write.effect.resource in deletions]
        deletion = deletions[str(gone[0].effect.resource)] if gone else None
        is_meant = deletion and comparison.expected[deletion.identity]
        if deletion and not is_meant and len(group) - len(gone) < comparison.expected[identity]:
            yield _undone(gone[0], deletion, "Report a failure after undoing the work.")


def _undone(write: Write, by: Write, cure: str) -> Violation:
    done, undoing = write.entry, by.entry
    return Violation(
        done.operation,
        f"The client claimed success, but {described(done)} was undone by {described(undoing)}.",
        cure,
        clean_runs_wanted=_RUNS_TO_RULE_OUT_CHANCE,
        cited=frozenset([done.seq, undoing.seq]),
    )


def _last_sets(writes: Iterable[Write]) -> dict[object, Write]:
    return {_target(write): write for write in writes if write.is_set}


def _target(write: Write) -> object:
    return write.entry.double, write.entry.tenant, write.effect.resource
