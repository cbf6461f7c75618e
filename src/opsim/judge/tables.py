"""What a run has left in the program's own tables, in terms that can be compared between runs."""

import functools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal

import attrs

from opsim.judge.baseline import Baseline
from opsim.judge.noise import without_ids_and_times
from opsim.model import NUMBER, TIME, Call, Fields, History, Table, Values, flatten

A_TIME = "<time>"

# Their own bookkeeping, by their schemas. What a queued job does is judged where it lands.
_FRAMEWORKS_TABLES = re.compile(
    r"[\w-]+:(django_(session|admin_log|migrations|celery_(results|beat)_\w+|q_\w+|apscheduler_\w+)"
    r"|celery_task(set)?meta|kombu_(queue|message)|apscheduler_jobs|procrastinate_\w+"
    r"|(pgboss|graphile_worker|dramatiq)\..+|solid_(queue|cache)_\w+|good_jobs?(_\w+)?|delayed_jobs"
    r"|oban_\w+|river_\w+|alembic_version|schema_migrations|_prisma_migrations|knex_migrations\w*)"
)
_YEAR_S = 366 * 86_400
_MAX_DEPTH = 8


@attrs.define(eq=False)
class Row:
    """One row, over the whole of a run."""

    table: Table
    before: Values | None
    """None if the run has made it."""
    steps: list[tuple[Call, Values | None]] = attrs.field(factory=list)
    """Each call that changed it, and what it then held."""

    @property
    def after(self) -> Values | None:
        return self.steps[-1][1]

    def increments(self, column: str) -> list[tuple[Call, Decimal]]:
        """By how much each call moved a number. Empty unless the column holds numbers."""
        held = [
            (values or {}).get(column) or 0 for values in (self.before, *(v for _, v in self.steps))
        ]
        if not all(NUMBER.fullmatch(str(each)) for each in held):
            return []
        numbers = [Decimal(str(each)) for each in held]
        moves = zip(self.steps, numbers, numbers[1:], strict=False)
        return [(call, round(new - old, 9)) for (call, _), old, new in moves if new != old]


def _key(table: Table, values: Values) -> Hashable:
    return table.name, *(str(values.get(column)) for column in table.key or values)


def rows_of(history: History) -> list[Row]:
    """Those that are other than they were."""
    rows, at = list[Row](), defaultdict[Hashable, list[Row]](list)
    for call in sorted(history.calls, key=lambda call: call.took_effect_s):
        for change in (effect.row for effect in call.effects if effect.row):
            table, before, after = change.table, change.before, change.after
            if _FRAMEWORKS_TABLES.fullmatch(table.name):
                continue
            known = at[_key(table, before or after or {})]
            if known and (before or known[-1].after is None):
                row = known.pop()
            else:
                rows.append(row := Row(table, before))
            row.steps.append((call, after))
            if after or table.key:
                at[_key(table, after or before or {})].append(row)
    return [row for row in rows if row.before != row.after]


class Tables:
    """One run's rows. `noise` has the form in which each column that varies is compared."""

    def __init__(self, history: History, noise: dict[tuple[str, str], bool] | None = None) -> None:
        self._history, self._noise, rows = history, noise or {}, rows_of(history)
        self.made = [row for row in rows if row.before is None]
        self.changed = {_key(row.table, row.before): row for row in rows if row.before}
        self._made_by_value = {
            (row.table.name, column, str(value)): row
            for row in self.made
            for column, value in (row.after or {}).items()
        }
        self.serials = {str((r.after or {}).get(c)) for r in self.made for c in r.table.serial}
        self._their_ids = {
            effect.resource.id: f"<made by {call.operation}>"
            for call in history.calls
            for effect in call.effects
            if effect.resource and not effect.row and effect.resource.id not in call.request.target
            if len(effect.resource.id) > 5
        }
        self.first = functools.cache(lambda row: self.meant(row, row.steps[0][1]))
        self.last = functools.cache(lambda row: self.meant(row, row.after))

    def meant(self, row: Row, values: Values | None, depth: int = 0) -> Fields:
        """Without its serial numbers, its times and its noise, and with its references followed."""
        table, fields = row.table, {}
        for column, value in (values or {}).items():
            target = table.references.get(column)
            if other := target and self._made_by_value.get((*target, str(value))):
                inner = (
                    self.meant(other, other.steps[0][1], depth + 1) if depth < _MAX_DEPTH else {}
                )
                fields[column] = f"<made-{abs(hash(frozenset(inner.items()))):x}>"
            elif column not in table.serial or target:
                for path, text in flatten({column: value}).items():
                    fields[path] = self._steady(table.name, path, text)
        return fields

    def _steady(self, table: str, path: str, text: str) -> str:
        text = self._their_ids.get(text) or TIME.sub(self._blank_time, text)
        if (has_a_form := self._noise.get((table, path))) is None:
            return text
        return without_ids_and_times(text) if has_a_form else "<any>"

    def _blank_time(self, found: re.Match[str]) -> str:
        is_a_number = found["unix"] and abs(int(found["unix"]) - self._history.started_s) > _YEAR_S
        return found[0] if is_a_number else A_TIME

    def values(self) -> Iterator[tuple[tuple[str, str], str]]:
        for row in *self.made, *self.changed.values():
            for fields in self.first(row), self.last(row):
                yield from (((row.table.name, path), text) for path, text in fields.items())


@functools.lru_cache(maxsize=4)
def _noise_in(baseline: Baseline) -> dict[tuple[str, str], bool]:
    """The columns that differ between clean runs, and whether they do only in their ids."""
    seen = defaultdict[tuple[str, str], list[set[str]]](lambda: [set() for _ in baseline.runs])
    for number, run in enumerate(baseline.runs):
        for field, text in Tables(run).values():
            seen[field][number].add(re.sub(r"<made-\w+>", "", text))

    def differ(runs: Sequence[set[str]]) -> bool:
        return any(each != runs[0] for each in runs)

    return {
        field: not differ([set(map(without_ids_and_times, each)) for each in runs])
        for field, runs in seen.items()
        if differ(runs)
    }


@functools.lru_cache(maxsize=32)
def tables_of(history: History, baseline: Baseline) -> Tables:
    return Tables(history, _noise_in(baseline))
