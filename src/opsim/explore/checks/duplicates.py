"""duplicate-effect: the client did twice what it meant to do once."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from opsim.explore.baseline import Baseline, Write
from opsim.explore.checks.resends import follows_unclear, originals_of
from opsim.explore.checks.results import Doubt, Violation, described, with_read_hint
from opsim.explore.comparison import Comparison, compare
from opsim.explore.differences import Change, amounts_in, changes
from opsim.explore.history import History, has_failed, is_unclear
from opsim.explore.varying import without_ids
from opsim.journal import Entry, Kind
from opsim.journal.evidence import RepeatOutcome, repeat_outcome


def duplicate_effect(history: History, baseline: Baseline) -> Iterator[Violation | Doubt]:
    comparison = compare(history, baseline)
    yield from _same_reference_or_key(comparison.writes)
    for identity, group in comparison.groups.items():
        if expected := comparison.expected[identity]:
            yield from _too_many(_without_final_warning(group, history), expected)
            yield from _resent_batch_items(group, comparison.clean_groups.get(identity, []))
        else:  # no clean run has this write
            yield from _too_many(_repeated_fallbacks(group, history, comparison), 1)
            yield from _changed_resend(group[0], history, baseline)


def done_more_often(history: History, baseline: Baseline) -> Iterator[Violation]:
    """Writes that one clean run repeats more often than another, identical but for UUIDs."""
    ours = compare(history, baseline)
    for identity, group in ours.groups.items():
        identical = {without_ids(repr((write.effect.reference, write.fields))) for write in group}
        if identity in ours.clean_groups and len(identical) == 1:
            found = _too_many(group, len(ours.clean_groups[identity]))
            yield from (result for result in found if isinstance(result, Violation))


def _same_reference_or_key(writes: list[Write]) -> Iterator[Violation | Doubt]:
    """Writes under one reference or key are duplicates, even if the clean run has them too."""
    by_name: dict[Hashable, list[Write]] = defaultdict(list)
    for write in writes:
        effect = write.effect
        if effect.reference is not None:
            by_name[write.operation, effect.reference].append(write)
        elif effect.evidence and effect.evidence.key and not write.is_set:
            by_name[write.operation, effect.evidence.key, *write.fields.items()].append(write)
    for first, *later in by_name.values():
        outcomes = {w: repeat_outcome(first.effect.evidence, w.effect.evidence) for w in later}
        if acted := [write for write in later if outcomes[write] is RepeatOutcome.ACTED]:
            yield _violation([first, *acted], 1)
        elif RepeatOutcome.UNKNOWN in outcomes.values():
            yield _doubt(later[-1])


def _too_many(group: list[Write], expected: int) -> Iterator[Violation | Doubt]:
    """A violation if more writes than expected surely acted, and a doubt if they may have."""
    certain = group[:1] + [
        write for write in group[1:] if write.repeat_outcome is not RepeatOutcome.UNKNOWN
    ]
    if len(certain) > expected:
        yield _violation(certain, expected)
    elif len(group) > expected:
        yield _doubt(next(write for write in group if write not in certain))


def _without_final_warning(group: list[Write], history: History) -> list[Write]:
    """Leave out a last write that is probably a warning about the one before it.

    If the wording varies in every run, the two have the same identity. But a client that gives up
    although its last write succeeded cannot have meant that write as a retry.
    """
    if history.ending.done or len(group) < 2:
        return group
    is_reworded = Change.WORDING in changes(group[-2].fields, group[-1].fields).values()
    return group[:-1] if is_reworded and group[-1].entry.delivered else group


def _resent_batch_items(group: list[Write], clean: list[Write]) -> Iterator[Violation]:
    """Items with random ids share one identity, so find a resent one by its exact fields."""
    most = max(Counter(_exact_fields(write) for write in clean).values(), default=len(group))
    identical = defaultdict(list)
    for write in group:
        identical[_exact_fields(write)].append(write)
    for writes in identical.values():
        acted = writes[:1] + [
            write for write in writes[1:] if write.repeat_outcome is RepeatOutcome.ACTED
        ]
        if len(acted) > most and is_unclear(acted[0].entry):
            yield _violation(acted, most)


def _exact_fields(write: Write) -> Hashable:
    return frozenset(write.fields.items())


def _repeated_fallbacks(
    group: list[Write], history: History, comparison: Comparison
) -> list[Write]:
    """Of equal writes that the clean run lacks, keep the first and those that merely repeat it."""
    first, *later = group
    failures = [
        e for e in history.entries if has_failed(e) and e.operation != first.entry.operation
    ]
    # A client may send one alert for each failure, but not one refund for each.
    is_message = not (amounts_in(first.fields) or comparison.mentions_created_id(first))
    kept = [first]
    for number, (before, write) in enumerate(zip(group, later, strict=False), 2):
        is_surplus = not is_message or number > sum(e.seq < write.entry.seq for e in failures)
        if is_surplus and (
            write.fields == before.fields or follows_unclear(before, write, history)
        ):
            kept.append(write)
    return kept


def _changed_resend(
    write: Write, history: History, baseline: Baseline
) -> Iterator[Violation | Doubt]:
    """A write that the clean run lacks may be an earlier one, resent with a change."""
    for first in originals_of(write, history, baseline):
        if isinstance(first, Doubt):
            yield first
            continue
        outcome = repeat_outcome(first.effect.evidence, write.effect.evidence)
        if outcome is RepeatOutcome.ACTED or first.operation != write.operation:
            yield _violation([first, write], 1)
        elif outcome is RepeatOutcome.UNKNOWN:
            yield _doubt(write)


def _violation(writes: list[Write], expected: int) -> Violation:
    entry, *repeats = (write.entry for write in writes)
    times = "twice" if len(writes) == 2 else f"{len(writes)} times"
    instead = f", and not {expected} times" * (expected > 1)
    return Violation(
        entry.operation,
        f"{described(entry, *repeats)} took effect {times}{instead}.",
        with_read_hint(_cure(entry, writes[-1].entry), entry),
        frozenset(write.entry.seq for write in writes[expected:]),
        cited=frozenset(write.entry.seq for write in writes),
    )


def _cure(entry: Entry, repeat: Entry) -> str:
    operation = entry.declared
    assert operation
    key_fields = " or ".join(operation.key.fields)
    if repeat.seq < entry.seq and is_unclear(repeat) and not key_fields:
        return "The first request was still on its way. Reconcile only once it can no longer land."
    if (entry.worker, entry.life) != (repeat.worker, repeat.life):
        if key_fields and operation.kind is Kind.ACTION:
            return (
                f"Derive the key in {key_fields} from the job, so that every run and worker has it."
            )
        if entry.worker == repeat.worker:
            return "Record the intent before the call. After a restart, reconcile it first."
        return (
            "Two workers each did it once. Claim the job before the call, with a claim that "
            "neither runs out nor is given back, and only reconcile one that is claimed."
        )
    if entry.delivered and not key_fields and operation.kind is Kind.ACTION:
        return "The first call had succeeded. Make it once, and repeat only a step that failed."
    if operation.cure:
        return operation.cure
    if operation.kind is Kind.SET:
        return "Send every attempt to the same resource."
    evidence = entry.effect and entry.effect.evidence
    # Do not recommend a key if a real upstream was sent one and still acted twice.
    if key_fields and not (evidence and evidence.key_honoured and not entry.simulated):
        cure = f"Send one idempotency key with every attempt. It goes in {key_fields}."
        had_keys = bool(evidence and evidence.key_honoured)
        return cure + " Here it changed: make it once, before the first attempt." * had_keys
    return "After an unclear outcome, look for the effect or give up; do not resend."


def _doubt(write: Write) -> Doubt:
    operation, evidence = write.entry.operation, write.effect.evidence
    if evidence and evidence.key and evidence.key_honoured is None:
        field = evidence.key[0]
        honoured, ignored = (shlex.quote(f"{operation}={text}") for text in (field, "none"))
        return Doubt(
            operation,
            f"It was sent again, which is safe only if the API honours the key in {field}. "
            "Nothing says that it does.",
            f"--key {honoured} if the API honours it, or else --key {ignored}",
        )
    return Doubt(
        operation,
        "It was sent again, and the replies do not show whether it acted again.",
        f"--allow {shlex.quote(f'duplicate-effect:{operation}')} if a repeat is harmless",
    )
