"""Whether a write that the clean run lacks is an unclear call, sent again with some change."""

import shlex
from collections.abc import Iterator

from opsim.explore.baseline import Baseline, Write
from opsim.explore.checks.results import Doubt
from opsim.explore.comparison import Comparison, compare
from opsim.explore.differences import Change, amounts_in, is_recipient
from opsim.explore.history import History, has_failed, is_unclear
from opsim.explore.varying import ids_in
from opsim.journal import Kind
from opsim.views.diagrams import call_names


def originals_of(write: Write, history: History, baseline: Baseline) -> Iterator[Write | Doubt]:
    """Yield each earlier write that this one resends, or a doubt where that is uncertain."""
    comparison = compare(history, baseline)
    for first in reversed(comparison.writes):
        is_same_target = first.is_set and first.effect.resource == write.effect.resource
        if is_same_target or not follows_unclear(first, write, history):
            continue
        if _was_retried_successfully(first, write, history):
            continue
        if (change := _change_if_similar(first, write, comparison)) is None:
            continue
        is_intended = comparison.expected[first.identity] > 0
        says_nothing_new = change is Change.COUNTER or (change is Change.DETAIL and is_intended)
        if not history.ending.done:
            # The client gave up, so this may be a warning. Only nearly equal content is a resend.
            if says_nothing_new:
                yield first
        elif (is_same := _client_treats_as_same(first, write, history, baseline)) is not False:
            yield first if is_same is True else is_same
        elif first.operation != write.operation and is_intended and amounts_in(write.fields):
            name = call_names(history.entries)[first.entry.seq]
            yield Doubt(
                first.entry.operation,
                f"After the unclear call {name}, it sent the same amount to "
                f"{write.entry.operation} too.",
                f"--read {shlex.quote(write.entry.operation)} if that moves nothing",
            )


def follows_unclear(first: Write, second: Write, history: History) -> bool:
    """Whether the second write can be a reaction to the first one's unclear outcome."""
    if first.entry.seq >= second.entry.seq or not is_unclear(first.entry):
        return False
    has_other_cause = any(
        first.entry.seq < entry.seq < second.entry.seq
        and entry.kind is not Kind.READ
        and entry.operation not in (first.entry.operation, second.entry.operation)
        and has_failed(entry)
        for entry in history.entries
    )
    # If it has an id that the first write lacks, and an earlier call had, it is about that call.
    new_ids = ids_in(second.fields) - ids_in(first.entry.input)
    earlier = (entry for entry in history.entries if entry.seq < first.entry.seq)
    return not (has_other_cause or any(new_ids & ids_in(entry.input) for entry in earlier))


def _was_retried_successfully(first: Write, second: Write, history: History) -> bool:
    """Whether an identical retry of the first write had succeeded before the second write."""
    return any(
        first.entry.seq < entry.seq < second.entry.seq
        and not has_failed(entry)
        and entry.meaning_and_keys == first.entry.meaning_and_keys
        for entry in history.entries
    )


def _change_if_similar(first: Write, second: Write, comparison: Comparison) -> Change | None:
    """The most serious change between them, or None if the second is clearly no resend."""
    if first.operation != second.operation:
        # Another endpoint or provider, with the same content or the same amount.
        ours, theirs = (
            {value for path, value in write.fields.items() if path not in ("method", "path")}
            for write in (first, second)
        )
        is_same = (ours and ours == theirs) or amounts_in(first.fields) & amounts_in(second.fields)
        return Change.MATERIAL if is_same and not second.is_set else None
    found = comparison.changes(first, second, is_resend=True)
    # New wording for another recipient is a warning about the first write.
    is_message = Change.WORDING in found.values() and any(map(is_recipient, found))
    return None if is_message else max(found.values(), default=Change.COUNTER)


def _client_treats_as_same(
    first: Write, second: Write, history: History, baseline: Baseline
) -> bool | Doubt:
    """Whether the client means the second write as a replacement for the first.

    The twin run has the same fault, but before the first write's effect, and the client cannot
    tell the two runs apart. If it claims success there with only the second write, then it treats
    the two writes as the same. The result is a Doubt until that twin has been run.
    """
    ours, operations = compare(history, baseline), (first.operation, second.operation)
    clean_count = sum(
        len(group) for group in ours.clean_groups.values() if group[0].operation in operations
    )
    if ours.count(*operations) <= clean_count or not (step := history.hits.get(first.entry.seq)):
        return False
    schedule = history.schedule.replacing(step, step.without_effect())
    if (twin := history.twins.get(schedule)) is None:
        names = call_names(history.entries)
        reason = f"{names[second.entry.seq]} may be {names[first.entry.seq]}, sent again."
        settle = f"--replay {shlex.quote(str(schedule))}"
        return Doubt(first.entry.operation, reason, settle, schedule)
    theirs = compare(twin, baseline)
    has_substitute = any(
        group[0].operation == second.operation and identity not in theirs.clean_groups
        for identity, group in theirs.groups.items()
    )
    has_fewer = theirs.count(*operations) < ours.count(*operations)
    return twin.ending.done and has_substitute and has_fewer
