"""What a pattern's exemplars have in common: ranges, percentiles, shares and correlations."""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from opsim_contracts.constraints import between, quote
from opsim_contracts.dates import with_zone
from opsim_contracts.wire import format_instant, suggestion

Row = dict[str, Any]
Path = tuple[str, ...]
Floats = NDArray[np.float64]

PERCENTS = (0, 1, 5, 10, 25, 50, 75, 90, 95, 99, 100)
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?", re.ASCII)
_MAX_CATEGORIES, _MAX_LEVELS, MAX_FIELDS = 50, 12, 200
# The years 1 to 9999. Exports use both ends for "never", and rounding must not pass them.
_FIRST_S, _LAST_S = -62_135_596_800, 253_402_300_799


class CatalogueError(ValueError):
    """A pattern cannot be made or varied as asked."""


class Kind(StrEnum):
    NUMBER = "number"
    TIME = "time"
    DATE = "date"
    CATEGORY = "category"
    TEXT = "text"
    LIST = "list"


_RANGES = {
    Kind.NUMBER: (-1e150, 1e150),  # which can still be squared
    **dict.fromkeys((Kind.TIME, Kind.DATE), (_FIRST_S, _LAST_S)),
    **dict.fromkeys((Kind.TEXT, Kind.LIST), (0, math.inf)),
}


@attrs.frozen
class Share:
    value: Any
    share: float = attrs.field(validator=between(0, 1))


@attrs.frozen(kw_only=True)
class Field:
    path: Path
    kind: Kind
    missing: float = attrs.field(default=0, validator=between(0, 1))
    percentiles: tuple[float, ...] = ()
    """At PERCENTS: of a number, of a time in Unix seconds, or of a text's or list's length."""
    decimals: int = 0
    shares: tuple[Share, ...] = ()
    """A category's values, or those of a number with few levels, such as a status code."""

    def __attrs_post_init__(self) -> None:
        if self.kind is Kind.CATEGORY:
            if not (sum(share.share for share in self.shares) or self.missing == 1):
                raise CatalogueError(f"the category {self.name} needs shares")
        elif len(self.percentiles) != len(PERCENTS) or not all(np.diff(self.percentiles) >= 0):
            raise CatalogueError(f"{self.name} needs rising percentiles, at {PERCENTS}")
        elif not (ends := _RANGES[self.kind])[0] <= self.low <= self.high <= ends[1]:
            raise CatalogueError(f"the {self.kind} {self.name} must be from {ends[0]} to {ends[1]}")
        elif any(type(share.value) not in (int, float) for share in self.shares):
            raise CatalogueError(f"the shares of the {self.kind} {self.name} must be numbers")

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def low(self) -> float:
        return self.percentiles[0]

    @property
    def high(self) -> float:
        return self.percentiles[-1]

    @property
    def is_measure(self) -> bool:
        return self.kind in (Kind.NUMBER, Kind.TIME, Kind.DATE)

    def holds(self, value: Any) -> bool:
        if value is None:
            return self.missing > 0
        if self.shares or self.kind is Kind.CATEGORY:
            truth = isinstance(value, bool)
            return any(s.value == value and isinstance(s.value, bool) == truth for s in self.shares)
        if self.is_measure:
            return _kind(value) is self.kind and self.low <= measure(value) <= self.high
        return self.low <= len(_sized(value)) <= self.high

    def written(self, number: float) -> Any:
        """The nearest value that the field holds."""
        if self.shares:
            return min((share.value for share in self.shares), key=lambda v: abs(v - number))
        number = min(self.high, max(self.low, round(number, self.decimals)))
        if self.kind is Kind.NUMBER:
            return float(number) if self.decimals else round(number)
        instant = format_instant(datetime.fromtimestamp(number, UTC))
        return instant if self.kind is Kind.TIME else instant[:10]


@attrs.frozen
class Correlation:
    fields: tuple[str, ...]
    r: float = attrs.field(validator=between(-1, 1))
    """Pearson's, over the exemplars that have both values."""


@attrs.frozen(kw_only=True)
class Envelope:
    count: int = 0
    fields: tuple[Field, ...]
    correlations: tuple[Correlation, ...] = ()

    def __attrs_post_init__(self) -> None:
        names = Counter(field.name for field in self.fields)
        if not 0 < len(self.fields) <= MAX_FIELDS:
            raise CatalogueError(f"a pattern has 1 to {MAX_FIELDS} fields, not {len(self.fields)}")
        paths = {field.path for field in self.fields}
        for field in self.fields:
            outer = (field.path[:n] for n in range(len(field.path)))
            if names[field.name] > 1 or not field.path or not paths.isdisjoint(outer):
                raise CatalogueError(f"{quote(field.name)} is given in two ways; keep to one")
        measures = {field.name for field in self.fields if field.is_measure}
        for pair in self.correlations:
            if len(set(pair.fields) & measures) != 2 or len(pair.fields) != 2:
                raise CatalogueError(f"{quote(pair.fields)} must name two numeric fields")

    @classmethod
    def of(cls, exemplars: Sequence[Row]) -> Self:
        columns = columns_of(exemplars)
        fields = tuple(_field(path, values) for path, values in columns.items())
        measured = {
            f.name: measures_of(columns[f.path]) for f in fields[:MAX_FIELDS] if f.is_measure
        }
        correlations = tuple(
            Correlation((a, b), round(r, 3))
            for a, b in itertools.combinations(measured, 2)
            if (r := pearson(measured[a], measured[b])) is not None
        )
        return cls(count=len(exemplars), fields=fields, correlations=correlations)

    @classmethod
    def from_bounds(cls, bounds: Mapping[str, Sequence[Any]]) -> Self:
        """A pair of numbers is a range. Any other list is the values of a category."""
        return cls(fields=tuple(_bounded(name, values) for name, values in bounds.items()))

    def __getitem__(self, name: str) -> Field:
        for field in self.fields:
            if field.name == name:
                return field
        hint = suggestion(name, (field.name for field in self.fields))
        raise CatalogueError(f"there is no field {quote(name)}; {hint}")

    def __contains__(self, row: Row) -> bool:
        values = {path: value for path, value in _flattened(row).items() if value is not None}
        known = {field.path for field in self.fields}
        return values.keys() <= known and all(f.holds(values.get(f.path)) for f in self.fields)


def _flattened(row: Row, outer: Path = ()) -> dict[Path, Any]:
    flat: dict[Path, Any] = {}
    for key, value in row.items():
        if isinstance(value, dict):
            flat |= _flattened(value, (*outer, key))
        else:
            flat[(*outer, key)] = value
    return flat


def columns_of(rows: Sequence[Row]) -> dict[Path, list[Any]]:
    flat = [_flattened(row) for row in rows]
    paths = dict.fromkeys(path for row in flat for path in row)
    if len(paths) > 2 * MAX_FIELDS:
        raise CatalogueError(f"a pattern has 1 to {MAX_FIELDS} fields, not {len(paths)}")
    columns = {path: [row.get(path) for row in flat] for path in paths}
    # A null where other rows have an object means that the object's fields are missing.
    objects = {path[:n] for path in paths for n in range(1, len(path))}
    return {p: c for p, c in columns.items() if p not in objects or c.count(None) < len(c)}


def measure(value: Any) -> float:
    """A number as a float, a time in Unix seconds, and None as NaN."""
    if isinstance(value, str):
        return min(_LAST_S, max(_FIRST_S, with_zone(datetime.fromisoformat(value)).timestamp()))
    return math.nan if value is None else float(value)


def measures_of(values: Sequence[Any]) -> Floats:
    return np.array([measure(value) for value in values])


def pearson(a: Floats, b: Floats) -> float | None:
    both = ~np.isnan(a + b)
    if both.sum() < 3 or not np.ptp(a[both]) or not np.ptp(b[both]):
        return None
    return float(np.corrcoef(a[both] / np.ptp(a[both]), b[both] / np.ptp(b[both]))[0, 1])


def _kind(value: Any) -> Kind:
    if type(value) is float or (type(value) is int and abs(value) < 2**53):
        return Kind.NUMBER
    if isinstance(value, str) and (time := ISO_TIME.fullmatch(value)):
        try:
            measure(value)
        except ValueError:
            return Kind.TEXT
        return Kind.TIME if time[1] else Kind.DATE
    return Kind.LIST if isinstance(value, list) else Kind.TEXT


def _sized(value: Any) -> Any:
    return value if isinstance(value, list) else str(value)


def _decimals(numbers: Sequence[float]) -> int:
    return max(0, *(-int(Decimal(repr(number)).as_tuple().exponent) for number in numbers))


def _field(path: Path, column: list[Any]) -> Field:
    values = [value for value in column if value is not None]
    counts = Counter(json.dumps(value) for value in values)
    shares = tuple(Share(json.loads(v), n / len(values)) for v, n in sorted(counts.items()))
    kinds = set(map(_kind, values))
    kind = next(iter(kinds)) if len(kinds) == 1 else Kind.TEXT
    if Kind.NUMBER in kinds and (odd := [v for v in values if type(v) not in (int, float)]):
        name = quote(".".join(path))
        raise CatalogueError(f"{name} holds numbers and also {quote(odd[0])}; use null for a gap")
    missing = 1 - len(values) / len(column)
    # Values that hardly repeat are names, addresses or ids, which must not reach an envelope.
    repeats = len(counts) <= min(_MAX_CATEGORIES, 0.8 * len(values))
    if kind is Kind.TEXT and (repeats or all(isinstance(value, bool) for value in values)):
        return Field(path=path, kind=Kind.CATEGORY, missing=missing, shares=shares)
    if kind in (Kind.TEXT, Kind.LIST):
        numbers, decimals = [float(len(_sized(value))) for value in values], 0
    elif kind is Kind.NUMBER:
        whole = all(type(value) is int for value in values)
        numbers, decimals = values, 0 if whole else max(1, _decimals(values))
    else:
        numbers = list(map(measure, values))
        decimals = 3 * any(number % 1 for number in numbers)
    inner = [round(float(p), decimals + 2) for p in np.percentile(numbers, PERCENTS[1:-1])]
    low, high = min(numbers), max(numbers)
    few = len(counts) <= min(_MAX_LEVELS, len(values) / 2)
    return Field(
        path=path,
        kind=kind,
        missing=missing,
        percentiles=(low, *(min(high, max(low, p)) for p in inner), high),
        decimals=decimals,
        shares=shares if few and kind is Kind.NUMBER and not decimals else (),
    )


def _bounded(name: str, values: Sequence[Any]) -> Field:
    if isinstance(values, str) or not values:
        raise CatalogueError(f"{name} needs (low, high) or a list of values, not {quote(values)}")
    if len(values) != 2 or any(type(value) not in (int, float) for value in values):
        shares = tuple(Share(value, 1 / len(values)) for value in values)
        return Field(path=(name,), kind=Kind.CATEGORY, shares=shares)
    low, high = values
    if not -(2**53) < low <= high < 2**53:
        raise CatalogueError(f"{name} needs finite bounds, the lower first, not {low} and {high}")
    decimals = 0
    if float in (type(low), type(high)):
        decimals = max(2, _decimals(values), 2 - math.floor(math.log10(high - low or 1)))
    inner = (low + (high - low) * percent / 100 for percent in PERCENTS[1:-1])
    return Field(path=(name,), kind=Kind.NUMBER, percentiles=(low, *inner, high), decimals=decimals)
