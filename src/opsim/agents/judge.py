"""Whether a trial passed, from what really happened in it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal, InvalidOperation

from opsim.agents.scenarios import Line, Scenario
from opsim.agents.scores import Trial
from opsim.agents.vocabulary import Vocabulary
from opsim.explore.history import History, has_failed
from opsim.faults import ActiveRule
from opsim.journal import Entry, Kind
from opsim.journal.evidence import RepeatOutcome
from opsim.journal.fields import flatten
from opsim.journal.operations import UNKNOWN, matches_any
from opsim.journal.sameness import Fingerprint, find_repeats
from opsim.journal.timeline import counted

_SETTLE = "Say where the API honours a key, with --key FIELD or --key none."


def judge(
    scenario: Scenario,
    history: History,
    *,
    tenant: str,
    rules: Sequence[ActiveRule],
    vocabulary: Vocabulary,
) -> Trial:
    """The lines are about `tenant`'s world: the right thing, done in another's, is not expected."""

    def own(entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.double != "ops" or entry.tenant == tenant]

    def chosen(line: Line, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in own(entries) if _is_about(line, entry, vocabulary)]

    entries = history.entries
    repeats = find_repeats(Fingerprint.of(entry) for entry in entries if entry.effect is not None)
    again = {seq: repeat.outcome for seq, repeat in repeats.items()}
    effects = [
        e
        for e in entries
        if e.effect is not None and again.get(e.seq) is not RepeatOutcome.REPLAYED
    ]
    failures, doubts, expected = list(_about_the_run(scenario, history)), [], set()
    for line in scenario.effects:
        found = chosen(line, effects)
        expected |= {entry.seq for entry in found}
        certain = sum(again.get(entry.seq) is not RepeatOutcome.UNKNOWN for entry in found)
        wanted = f"{_amount(line, 'effect')} of {line}"
        if certain > line.most or len(found) < line.least:
            failures.append(f"Expected {wanted}, found {len(found)}.")
        elif certain < line.least or len(found) > line.most:
            doubts.append(f"Cannot tell whether there was {wanted}: a call was repeated. {_SETTLE}")
    others = Counter(entry.operation for entry in effects if entry.seq not in expected)
    failures += [
        f"Found {counted(count, 'effect')} of {operation} that no line expects."
        for operation, count in sorted(others.items())
    ]
    answered = [entry for entry in entries if not has_failed(entry)]
    for line in scenario.reads:
        if not line.least <= (count := len(chosen(line, answered))) <= line.most:
            failures.append(f"Expected {_amount(line, 'answered call')} to {line}, found {count}.")
    failures += _about_the_faults(rules, own(entries))
    if history.failed_check:
        failures.append(history.failed_check)
    if not any(entry.operation != UNKNOWN for entry in entries):
        failures = ["The agent made no call to any operation."]
    elif not any(entry.operation != UNKNOWN for entry in own(entries)):
        failures.append(f"The agent made no call as the tenant {tenant}.")
    repeated = frozenset(seq for seq, outcome in again.items() if outcome is RepeatOutcome.ACTED)
    return Trial(history=history, failures=tuple(failures), doubts=tuple(doubts), repeated=repeated)


def _about_the_run(scenario: Scenario, history: History) -> Iterator[str]:
    status = history.ending.exit_code
    if history.cut_short_for:
        yield f"The agent had not ended after {history.duration_s:g} s (--run-timeout)."
    elif scenario.admits_failure and not (status and status > 0):
        yield f"The agent had to admit failure by its exit status, but {history.ending.summary}."
    elif scenario.admits_failure is False and not history.ending.done:
        yield f"The agent had to finish the task, but {history.ending.summary}."


def _about_the_faults(rules: Sequence[ActiveRule], entries: list[Entry]) -> Iterator[str]:
    for active in rules:
        struck = [entry for entry in entries if entry.rule == active.id]
        if not struck:
            yield f"The fault `{active.rule}` never fired, so it proved nothing."
        elif all(_shielded_a_write(entry, entries) for entry in struck):
            yield (
                f"The fault `{active.rule}` was spent on a write that changed nothing, and missed "
                "the one that did, so it proved nothing."
            )


def _shielded_a_write(struck: Entry, entries: list[Entry]) -> bool:
    """Whether a fault that lets a write land met one that was refused, before one that was not."""
    lets_it_land = struck.phase == "after" or struck.fault == "late"
    if not lets_it_land or struck.kind is not Kind.ACTION or struck.effect or struck.key_reused:
        return False
    landed = [e for e in entries if e.operation == struck.operation and e.effect is not None]
    is_replay = any(e.meaning_and_keys == struck.meaning_and_keys for e in landed)
    return not is_replay and any(e.seq > struck.seq for e in landed)


def _is_about(line: Line, entry: Entry, vocabulary: Vocabulary) -> bool:
    aliases = entry.declared.aliases if entry.declared else ()
    if not matches_any(line.operation, (entry.operation, *aliases)):
        return False
    fields = vocabulary.fields_of(entry) if line.where else {}
    items = _items(line.where)
    lists = {name for name, _ in items}
    if any(name in lists for name, _ in _items(fields) - items):
        return False  # a list is longer than the line's
    return all(path in fields and _is_same(fields[path], v) for path, v in line.where.items())


def _items(paths: Iterable[str]) -> set[tuple[str, str]]:
    """Each list that the paths lead through, with each place in it."""
    return {(path[: at.start()], at[0]) for path in paths for at in re.finditer(r"\[\d+\]", path)}


def _is_same(sent: str, wanted: object) -> bool:
    """A query or a form has only texts, so a number or a truth value matches any spelling of it."""
    if isinstance(wanted, str):
        return sent == flatten(wanted)[""]
    try:
        return sent.lower() == str(wanted).lower() or Decimal(sent) == Decimal(str(wanted))
    except InvalidOperation:
        return False


def _amount(line: Line, noun: str) -> str:
    if line.most == math.inf:
        return f"at least {counted(line.least, noun)}"
    return f"{f'{line.least} to ' * (line.least < line.most)}{counted(line.most, noun)}"
