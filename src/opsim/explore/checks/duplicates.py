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
    yield from _under_one_name(comparison.writes)
    for identity, group in comparison.groups.items():
        if expected := comparison.expected[identity]:
            yield from _too_many(_without_notices(group, history), expected)
            yield from _one_of_a_batch(group, comparison.usual.get(identity, []))
        else:
            yield from _too_many(_repeated_fallbacks(group, history, comparison), 1)
            yield from _changed_resend(group[0], history, baseline)


def done_more_often(history: History, baseline: Baseline) -> Iterator[Violation]:
    """What one clean run did more often than another, under no other name or a random one."""
    ours = compare(history, baseline)
    for identity, group in ours.groups.items():
        alike = {without_ids(repr((write.effect.reference, write.fields))) for write in group}
        if identity in ours.usual and len(alike) == 1:
            found = _too_many(group, len(ours.usual[identity]))
            yield from (result for result in found if isinstance(result, Violation))


def _under_one_name(writes: list[Write]) -> Iterator[Violation | Doubt]:
    """The client itself called them one act, by a reference or a key. No clean run excuses that."""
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
    certain = group[:1] + [write for write in group[1:] if write.again is not RepeatOutcome.UNKNOWN]
    if len(certain) > expected:
        yield _violation(certain, expected)
    elif len(group) > expected:
        yield _doubt(next(write for write in group if write not in certain))


def _without_notices(group: list[Write], history: History) -> list[Write]:
    """Where the wording varies anyway, a notice looks like the write that it is about.

    A client that gives up although its last write succeeded did not take that one for the job.
    """
    if history.ending.done or len(group) < 2:
        return group
    is_reworded = Change.WORDING in changes(group[-2].fields, group[-1].fields).values()
    return group[:-1] if is_reworded and group[-1].entry.delivered else group


def _one_of_a_batch(group: list[Write], usual: list[Write]) -> Iterator[Violation]:
    """Items with random ids look alike, but one of them that is sent twice is exactly alike."""
    most = max(Counter(_as_sent(write) for write in usual).values(), default=len(group))
    alike = defaultdict(list)
    for write in group:
        alike[_as_sent(write)].append(write)
    for writes in alike.values():
        acted = writes[:1] + [write for write in writes[1:] if write.again is RepeatOutcome.ACTED]
        if len(acted) > most and is_unclear(acted[0].entry):
            yield _violation(acted, most)


def _as_sent(write: Write) -> Hashable:
    return frozenset(write.fields.items())


def _repeated_fallbacks(
    group: list[Write], history: History, comparison: Comparison
) -> list[Write]:
    """Of equal writes that the clean run lacks: the first, and those that only do it again."""
    first, *later = group
    failures = [
        e for e in history.entries if has_failed(e) and e.operation != first.entry.operation
    ]
    # One alert for each failure is no repeat, though one refund for each would be.
    is_message = not (amounts_in(first.fields) or comparison.mentions_made_id(first))
    kept = [first]
    for number, (before, write) in enumerate(zip(group, later, strict=False), 2):
        is_spare = not is_message or number > sum(e.seq < write.entry.seq for e in failures)
        if is_spare and (write.fields == before.fields or follows_unclear(before, write, history)):
            kept.append(write)
    return kept


def _changed_resend(
    write: Write, history: History, baseline: Baseline
) -> Iterator[Violation | Doubt]:
    for first in originals_of(write, history, baseline):
        if isinstance(first, Doubt):
            yield first
            continue
        again = repeat_outcome(first.effect.evidence, write.effect.evidence)
        if again is RepeatOutcome.ACTED or first.operation != write.operation:
            yield _violation([first, write], 1)
        elif again is RepeatOutcome.UNKNOWN:
            yield _doubt(write)


def _violation(writes: list[Write], expected: int) -> Violation:
    entry, *repeats = (write.entry for write in writes)
    times = "twice" if len(writes) == 2 else f"{len(writes)} times"
    usual = f", and not {expected} times" * (expected > 1)
    return Violation(
        entry.operation,
        f"{described(entry, *repeats)} took effect {times}{usual}.",
        with_read_hint(_cure(entry, writes[-1].entry), entry),
        frozenset(write.entry.seq for write in writes[expected:]),
        cited=frozenset(write.entry.seq for write in writes),
    )


def _cure(entry: Entry, again: Entry) -> str:
    operation = entry.declared
    assert operation
    where = " or ".join(operation.key.fields)
    if again.seq < entry.seq and is_unclear(again) and not where:
        return "The first request was still on its way. Reconcile only once it can no longer land."
    if (entry.worker, entry.life) != (again.worker, again.life):
        if where and operation.kind is Kind.ACTION:
            return f"Derive the key in {where} from the job, so that every run and worker has it."
        if entry.worker == again.worker:
            return "Record the intent before the call. After a restart, reconcile it first."
        return (
            "Two workers each did it once. Claim the job before the call, with a claim that "
            "neither runs out nor is given back, and only reconcile one that is claimed."
        )
    if entry.delivered and not where and operation.kind is Kind.ACTION:
        return "The first call had succeeded. Make it once, and repeat only a step that failed."
    if operation.cure:
        return operation.cure
    if operation.kind is Kind.SET:
        return "Send every attempt to the same resource."
    evidence = entry.effect and entry.effect.evidence
    # A key that an upstream was sent, and ignored, is no cure whoever vouches for it.
    if operation.key.fields and not (evidence and evidence.key_honoured and not entry.simulated):
        cure = f"Send one idempotency key with every attempt. It goes in {where}."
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
