"""Judging a run against the clean one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import attrs

from opsim.explore.effects import acted_twice, effect_fields, is_ours
from opsim.explore.runs import STORM_CALLS, Run
from opsim.explore.settings import Settings
from opsim.explore.varying import Key, Varying
from opsim.journal import Entry
from opsim.journal.sameness import Fields, request_fields
from opsim.journal.timeline import line

_CLOCK_SLACK_S = 0.05
_STANDIN_HINT = " If the operation changes nothing, mark it with --read."
_CURES = {
    "duplicate-effect": "Send one idempotency key with every attempt.",
    "lost-effect": "Report success only after a valid reply, or after reading the effect back.",
    "retry-storm": "Bound the attempts, and back off between them.",
    "no-end": "Give each call a timeout, and the whole task a deadline.",
    "ignored-retry-after": "Wait for as long as Retry-After says before trying again.",
}
_RAIL_CURE = "The rail pays every request. After an unclear outcome, reconcile; do not resend."


@attrs.frozen
class Violation:
    check: str
    operation: str
    detail: str
    cure: str = "Decide what the client should do under this schedule."
    repeated: frozenset[int] = frozenset()
    """The `seq` of each call that did again what had been done."""
    doubtful: bool = False
    """For a lost effect: the run did something else instead, which may be the same, reworded."""


def _violation(check: str, operation: str, detail: str) -> Violation:
    return Violation(check, operation, detail, _CURES[check])


class Baseline:
    """What the client does when nothing goes wrong."""

    def __init__(self, clean: Run, settings: Settings) -> None:
        self.clean = clean
        self._settings = settings
        self._varying = Varying()
        self._usual = self._effects(clean)

    def learn(self, another_clean: Run) -> None:
        def fields(run: Run) -> list[tuple[str, Fields]]:
            requests = [(e.operation, request_fields(e.input, e.tenant)) for e in run.entries]
            return requests + [(f"{e.operation}!", its) for e, its in effect_fields(run.entries)]

        self._varying.learn(fields(self.clean), fields(another_clean))
        self._usual = self._effects(self.clean)

    def judge(self, run: Run) -> list[Violation]:
        """At most one violation for each check and operation."""
        usual, actual = self._usual, self._effects(run)
        found = [
            *self._duplicates(run, usual, actual),
            *(self._losses(usual, actual) if run.ending.done else ()),
            *self._storms(run),
            *self._hasty_retries(run),
            *self._complaints(run),
        ]
        first = {(v.check, v.operation): v for v in reversed(found)}
        return [v for v in reversed(first.values()) if v.check not in self._settings.allow]

    def _effects(self, run: Run) -> dict[tuple[str, Key], list[Entry]]:
        """The calls that each did a thing, by that thing."""
        doers: dict[tuple[str, Key], list[Entry]] = defaultdict(list)
        for entry, fields in effect_fields(run.entries):
            earlier = doers[entry.operation, self._varying.key(f"{entry.operation}!", fields)]
            if is_ours(entry) or not any(self._replays(entry, first) for first in earlier):
                earlier.append(entry)
        return dict(doers)

    def _replays(self, entry: Entry, first: Entry) -> bool:
        """Whether an idempotency key excuses a stand-in's repeat."""
        header = self._settings.idempotency_header.lower()
        keys = [call.input["headers"].get(header) for call in (first, entry)]
        replies = [(call.effect or {}).get("reply") for call in (first, entry)]
        return bool(keys[0]) and keys[0] == keys[1] and not acted_twice(*replies)

    def _duplicates(
        self,
        run: Run,
        usual: dict[tuple[str, Key], list[Entry]],
        actual: dict[tuple[str, Key], list[Entry]],
    ) -> Iterator[Violation]:
        by_reference = defaultdict(list)
        for entry in run.entries:
            if entry.effect and is_ours(entry) and "clientRef" in entry.effect:
                by_reference[entry.effect["clientRef"]].append(entry)
        groups = [(doers, 1) for doers in by_reference.values()]
        groups += [(doers, len(usual.get(thing, ())) or 1) for thing, doers in actual.items()]
        for doers, allowed in groups:
            first = doers[0]
            # A status can only be reached again by way of another, so that is no duplicate.
            if len(doers) > allowed and first.operation != "incidents.set_status":
                cure = _CURES["duplicate-effect"] + ("" if is_ours(first) else _STANDIN_HINT)
                yield Violation(
                    "duplicate-effect",
                    first.operation,
                    f"The same thing was done {len(doers)} times, not {allowed}.",
                    _RAIL_CURE if first.operation == "rail.submit" else cure,
                    frozenset(entry.seq for entry in doers[allowed:]),
                )

    def _losses(
        self, usual: dict[tuple[str, Key], list[Entry]], actual: dict[tuple[str, Key], list[Entry]]
    ) -> Iterator[Violation]:
        # "Paid after 2 attempts" is the note that the clean run wrote as "Paid after 1 attempts".
        reworded: Counter[object] = Counter()
        for thing, doers in actual.items():
            if thing not in usual:
                reworded[_without_numbers_in_prose(thing)] += len(doers)
        for thing, doers in usual.items():
            missing = max(0, len(doers) - len(actual.get(thing, ())))
            reworded[gist := _without_numbers_in_prose(thing)] -= missing
            if missing and reworded[gist] < 0:
                detail = (
                    f"It claimed success without this effect of the clean run: {line(doers[-1])}"
                )
                hint = "" if is_ours(doers[0]) else _STANDIN_HINT
                doubtful = any(other[0] == thing[0] for other in actual.keys() - usual.keys())
                cure = _CURES["lost-effect"] + hint
                yield Violation("lost-effect", thing[0], detail, cure, doubtful=doubtful)

    def _storms(self, run: Run) -> Iterator[Violation]:
        usual = self.clean.counts()
        for operation, count in run.counts().items():
            if count >= usual[operation] + STORM_CALLS:
                detail = f"It made {count} calls where the clean run made {usual[operation]}."
                yield _violation("retry-storm", operation, detail)

    def _hasty_retries(self, run: Run) -> Iterator[Violation]:
        def asked(entry: Entry) -> tuple[str, Key]:
            fields = request_fields(entry.input, entry.tenant)
            fields.pop("body.clientRef", None)  # a fresh reference makes it no less a retry
            return entry.operation, self._varying.key(entry.operation, fields)

        for throttled in (e for e in run.entries if e.fault == "throttle" and e.output):
            wait_s = int(throttled.output["headers"]["retry-after"])
            since_s = {
                seq: at - run.arrivals_s[throttled.seq] for seq, at in run.arrivals_s.items()
            }
            early = [
                entry
                for entry in run.entries
                if asked(entry) == asked(throttled)
                and since_s[entry.seq] < wait_s - _CLOCK_SLACK_S
                and (entry.seq > throttled.seq or not entry.fault)
            ]
            # With fewer, the early ones may be the client's other, equal calls, and no retry.
            intended = sum(asked(entry) == asked(throttled) for entry in self.clean.entries)
            if early and early[-1].seq > throttled.seq and len(early) >= intended:
                waited_s = since_s[early[-1].seq]
                detail = f"It was told to wait {wait_s} s, and tried again after {waited_s:.2f} s."
                yield _violation("ignored-retry-after", throttled.operation, detail)

    def _complaints(self, run: Run) -> Iterator[Violation]:
        """What is about the run as a whole is put down to its last fault."""
        faulted = [entry.operation for entry in run.entries if entry.fault]
        operation = faulted[-1] if faulted else self.clean.entries[0].operation
        if run.cut_short_for == "no-end":
            detail = f"It had not ended after {self._settings.run_timeout_s:g} s."
            yield _violation("no-end", operation, detail)
        if run.ending.failed_assertion:
            yield Violation("assertion", operation, run.ending.failed_assertion)
        if run.failed_check:
            yield Violation("check", operation, run.failed_check)


def _without_numbers_in_prose(thing: tuple[str, Key]) -> object:
    operation, key = thing
    return operation, tuple((name, re.sub(r"\d+", "", v) if " " in v else v) for name, v in key)
