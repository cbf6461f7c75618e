"""Makes variants: start from exemplars or the envelope, add noise, mutate, and confine."""

import copy
import hashlib
import math
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any

import attrs
import numpy as np

from opsim.data.catalogue.envelope import (
    PERCENTS,
    CatalogueError,
    Envelope,
    Field,
    Floats,
    Kind,
    Path,
    Row,
    columns_of,
    measure,
    measures_of,
    pearson,
)
from opsim.data.schemas import MAX_LENGTH, SchemaDataGenerator
from opsim_contracts.constraints import between, quote

STRONG = 0.7
TOLERATED_LOSS = 0.15
# Always whole batches: a few variants are then the start of many, and enough to judge by.
_BATCH = 1000

_normal_cdf = np.vectorize(lambda z: (1 + math.erf(z / math.sqrt(2))) / 2, otypes=[float])


class Distribution(StrEnum):
    GAUSSIAN = "gaussian"
    LOG_NORMAL = "log-normal"
    UNIFORM = "uniform"
    CORRELATED = "correlated"


@attrs.frozen
class Noise:
    """Perturbs numeric fields, or all of them. `scale` is in units of a field's own spread;
    for log-normal, it is the sigma of a factor."""

    kind: Distribution = attrs.field(default=Distribution.CORRELATED, converter=Distribution)
    scale: float = attrs.field(default=0.2, validator=between(0, 10))
    fields: tuple[str, ...] = attrs.field(default=(), converter=tuple)

    def check(self, envelope: Envelope) -> None:
        for name in self.fields:
            _need_number(envelope[name])


@attrs.frozen
class Change:
    """`times` and `plus` are ranges, low to high; `to` is a value that the envelope holds."""

    field: str
    times: tuple[float, ...] = attrs.field(default=(), converter=tuple)
    plus: tuple[float, ...] = attrs.field(default=(), converter=tuple)
    to: Any = None

    def __attrs_post_init__(self) -> None:
        given = bool(self.times) + bool(self.plus) + (self.to is not None)
        if given != 1 or len(self.times + self.plus) not in (0, 2):
            raise CatalogueError("needs one of times: [LOW, HIGH], plus: [LOW, HIGH] and to: VALUE")


@attrs.frozen(kw_only=True)
class Mutator:
    """Something that happens in the domain, to a share of the variants.

    One strength is drawn for all its changes, so that they move together.
    """

    name: str
    chance: float = attrs.field(validator=between(0, 1))
    changes: tuple[Change, ...] = attrs.field(converter=tuple)

    def check(self, envelope: Envelope) -> None:
        for change in self.changes:
            field = envelope[change.field]
            if change.to is None:
                _need_number(field)
            elif not field.holds(change.to):
                problem = f"sets {field.name} to {quote(change.to)}, which is outside the envelope"
                raise CatalogueError(f"the mutator {self.name} {problem}; add such an exemplar")


def _need_number(field: Field) -> None:
    if field.kind is not Kind.NUMBER:
        raise CatalogueError(f"only numbers can be varied, and {field.name} is a {field.kind}")


class Synthesis:
    def __init__(self, envelope: Envelope, exemplars: Sequence[Row], seed: str) -> None:
        self._envelope = envelope
        # RandomState, because numpy promises its stream for every release, unlike Generator's.
        digest = hashlib.sha256(seed.encode()).digest()
        self._rng = np.random.RandomState(np.frombuffer(digest, "<u4"))
        self._measures = [field for field in envelope.fields if field.is_measure]
        self._others = [field for field in envelope.fields if not field.is_measure]
        self._index = {field.name: index for index, field in enumerate(self._measures)}
        self._correlations = np.eye(len(self._measures))
        for pair in envelope.correlations:
            a, b = (self._index[name] for name in pair.fields)
            self._correlations[a, b] = self._correlations[b, a] = pair.r
        self._columns = columns_of(exemplars)
        if exemplars:
            measured = [measures_of(self._columns[field.path]) for field in self._measures]
            self._exemplars = np.array(measured).reshape(len(measured), len(exemplars)).T
        else:
            self._mixing = self._calibrated_mixing()

    def variants(self, noise: Sequence[Noise], mutators: Sequence[Mutator]) -> Iterator[Row]:
        first = True
        while True:
            start, others = self._resampled() if self._columns else self._drawn()
            numbers = start.copy()
            for each in noise:
                self._perturb(numbers, each)
            for mutator in mutators:
                self._mutate(numbers, others, mutator)
            columns = others | {
                field.path: [None if math.isnan(n) else field.written(n) for n in column.tolist()]
                for field, column in zip(self._measures, numbers.T, strict=True)
            }
            if first:
                self._check_correlations(start, columns)
                first = False
            for index in range(_BATCH):
                row: Row = {}
                for field in self._envelope.fields:
                    inner = row
                    for key in field.path[:-1]:
                        inner = inner.setdefault(key, {})
                    inner[field.path[-1]] = copy.deepcopy(columns[field.path][index])
                yield row

    def _resampled(self) -> tuple[Floats, dict[Path, list[Any]]]:
        picks = self._rng.randint(len(self._exemplars), size=_BATCH)
        others = {f.path: [self._columns[f.path][pick] for pick in picks] for f in self._others}
        return self._exemplars[picks], others

    def _drawn(self) -> tuple[Floats, dict[Path, list[Any]]]:
        numbers = self._copula(self._normals() @ self._mixing)
        gaps = self._rng.random_sample(numbers.shape) < [field.missing for field in self._measures]
        numbers[gaps] = math.nan
        others = {}
        for field in self._others:
            absent = self._rng.random_sample(_BATCH) < field.missing
            values = self._invented(field)
            others[field.path] = [None if gap else v for gap, v in zip(absent, values, strict=True)]
        return numbers, others

    def _invented(self, field: Field) -> list[Any]:
        if field.kind is Kind.CATEGORY:
            ranks = self._rng.random_sample(_BATCH)
            return _by_share(field, ranks) if field.shares else [None] * _BATCH
        if field.low > MAX_LENGTH:
            raise CatalogueError(f"{field.name} is longer than {MAX_LENGTH:,}; it needs exemplars")
        if field.kind is Kind.LIST:
            return [[None] * int(field.low)] * _BATCH
        text = {"type": "string", "minLength": int(field.low), "maxLength": int(field.high)}
        seed = int(self._rng.randint(2**31))
        generator = SchemaDataGenerator({"properties": {field.name: text}}, seed=seed)
        return [generator.generate()[field.name] for _ in range(_BATCH)]

    def _normals(self) -> Floats:
        return self._rng.standard_normal((_BATCH, len(self._measures)))

    def _copula(self, normals: Floats) -> Floats:
        numbers = _normal_cdf(normals)
        for field, column in zip(self._measures, numbers.T, strict=True):
            if field.shares:
                column[:] = _by_share(field, column)
            else:
                column[:] = np.interp(column * 100, PERCENTS, field.percentiles)
        return np.asarray(numbers)

    def _calibrated_mixing(self) -> Floats:
        """Skewed fields weaken a copula's correlations, so aim higher until they come out right."""
        aim, normals = self._correlations.copy(), self._normals()
        for _ in range(6 if self._envelope.correlations else 0):
            with np.errstate(invalid="ignore", divide="ignore"):
                reached = np.corrcoef(self._copula(normals @ _root(aim)), rowvar=False)
            aim = np.clip(aim + np.nan_to_num(self._correlations - reached), -1, 1)
        return _root(aim)

    def _perturb(self, numbers: Floats, noise: Noise) -> None:
        draws = self._normals()
        if noise.kind is Distribution.CORRELATED:
            draws = draws @ _root(self._correlations)
        elif noise.kind is Distribution.UNIFORM:
            draws = self._rng.uniform(-1, 1, draws.shape)
        for field, column, draw in zip(self._measures, numbers.T, draws.T, strict=True):
            width = field.high - field.low
            # Levels, such as status codes, move only when they are named.
            if not width or not (field.name in noise.fields if noise.fields else not field.shares):
                continue
            if noise.kind is not Distribution.LOG_NORMAL:
                column += draw * noise.scale * _spread(field)
            elif field.kind is Kind.NUMBER:
                column *= np.exp(draw * noise.scale)
            # Reflected at the edges: clipping would pile variants up on the extremes.
            column[:] = field.high - abs((column - field.low) % (2 * width) - width)

    def _mutate(self, numbers: Floats, others: dict[Path, list[Any]], mutator: Mutator) -> None:
        hit = np.flatnonzero(self._rng.random_sample(_BATCH) < mutator.chance)
        strength = self._rng.random_sample(len(hit))
        for change in mutator.changes:
            if (index := self._index.get(change.field)) is None:
                column = others[self._envelope[change.field].path]
                for row in hit:
                    column[row] = change.to
            elif change.times:
                numbers[hit, index] *= np.interp(strength, (0, 1), change.times)
            elif change.plus:
                numbers[hit, index] += np.interp(strength, (0, 1), change.plus)
            else:
                numbers[hit, index] = measure(change.to)

    def _check_correlations(self, start: Floats, columns: dict[Path, list[Any]]) -> None:
        for pair in self._envelope.correlations:
            if abs(pair.r) >= STRONG:
                before = pearson(*(start[:, self._index[name]] for name in pair.fields))
                ends = (measures_of(columns[self._envelope[name].path]) for name in pair.fields)
                after, sign = pearson(*ends) or 0, math.copysign(1, pair.r)
                if sign * after < min(abs(pair.r), sign * (before or 0)) - TOLERATED_LOSS:
                    raise CatalogueError(
                        f"the correlation of {' and '.join(pair.fields)} would fall from "
                        f"{pair.r:.2f} to {after:.2f}; use correlated noise or a smaller scale, "
                        "and let a mutator change both fields"
                    )


def _spread(field: Field) -> float:
    """A standard deviation from the quartiles, which outliers do not inflate."""
    at = dict(zip(PERCENTS, field.percentiles, strict=True))
    return (at[75] - at[25]) / 1.349


def _by_share(field: Field, ranks: Floats) -> list[Any]:
    shares = sorted(field.shares, key=lambda s: s.value) if field.is_measure else field.shares
    edges = np.cumsum([share.share for share in shares])
    return [shares[index].value for index in np.searchsorted(edges[:-1] / edges[-1], ranks)]


def _root(correlations: Floats) -> Floats:
    """A matrix that gives independent normals these correlations, or the nearest possible ones."""
    values, vectors = np.linalg.eigh(correlations)
    root = vectors * np.sqrt(values.clip(0)) @ vectors.T
    return np.asarray(root / np.linalg.norm(root, axis=0))
