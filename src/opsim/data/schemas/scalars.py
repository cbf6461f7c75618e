"""Strings and numbers for a shape. `spread` above 0 trades plausibility for variety."""

import math
import sys
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, lru_cache, partial
from random import Random

from opsim.data.schemas import patterns, plausible
from opsim.data.schemas.nodes import GenerationError
from opsim.data.schemas.shapes import Shape

_TRIES = 90
_Grid = tuple[tuple[int, int], int, int]


class Strings:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._low, self._high = shape.span("Length")
        self._patterns = shape.every("pattern")
        self._formats = (*shape.every("format"), *shape.every("contentEncoding"))
        self._maker = lru_cache(maxsize=100)(self._choose_maker)  # invented names would pile up
        if self._low > self._high:
            raise GenerationError(
                shape.place, f"minLength {self._low} is above maxLength {self._high}"
            )
        if self._low > patterns.MAX_LENGTH:
            raise GenerationError(
                shape.place, f"strings are limited to {patterns.MAX_LENGTH:,} characters"
            )

    def draw(self, rng: Random, name: str, spread: int) -> str:
        if not spread and self._shape.accepts(text := self._maker(name)(rng)):
            return text
        for text in self._candidates(rng, name, spread):
            if self._shape.accepts(text):
                return text
        raise _found_no("string", self._shape, "pattern format minLength maxLength")

    def _choose_maker(self, name: str) -> plausible.Maker:
        """Plausible text, unless the pattern has no use for it."""
        make = plausible.text_maker(name, self._formats)
        if self._patterns and not any(self._shape.accepts(make(Random(n))) for n in range(3)):
            make = partial(patterns.matching, self._patterns[0], self._low, self._high, wide=False)
        return make

    def _candidates(self, rng: Random, name: str, spread: int) -> Iterator[str]:
        low, high = self._low, self._high
        make = plausible.text_maker(name, self._formats)
        if spread and not self._patterns:
            yield patterns.matching("[a-z0-9]+" if spread < 9 else ".*", low, high, rng, wide=False)
        for attempt in range(_TRIES):
            if attempt or not self._patterns:
                text = plausible.respell(make(rng), self._formats, rng) if attempt else make(rng)
                if not low <= len(text) <= high:
                    text = plausible.resized(text, self._formats, low, high, rng)
                yield text
            if self._patterns:
                yield self._from_patterns(rng, make, wide=attempt % 3 > 0 or spread > 8)
            elif attempt:
                yield patterns.matching(".*", low, high, rng, wide=True)
        for examples in self._shape.every("examples"):
            yield from (example for example in examples if isinstance(example, str))

    def _from_patterns(self, rng: Random, make: plausible.Maker, *, wide: bool) -> str:
        first, *others = rng.sample(self._patterns, len(self._patterns))
        text = patterns.matching(first, self._low, self._high, rng, wide=wide)
        if not wide or rng.random() < 0.3:
            return text
        if others:  # such as one pattern for the start and one for the end
            return text + "".join(
                patterns.matching(p, 0, self._high, rng, wide=False) for p in others
            )
        if not self._formats:
            return text
        # A pattern often fixes one end of a format, such as "^https://" or "@example\.org$".
        whole = plausible.respell(make(rng), self._formats, rng)
        at_end = first.endswith("$")
        cuts = [index for index, character in enumerate(whole) if not character.isalnum()]
        cut = rng.choice([0, *cuts]) if rng.random() < 0.5 else len(text) * (-1 if at_end else 1)
        return whole[:cut] + text if at_end else text + whole[cut:]


class Numbers:
    """Exact arithmetic on the decimals as written, since 0.3 is no multiple of 0.1 in floats."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._formats = tuple(shape.every("format"))
        self._low = max(self._limits("minimum", "exclusiveMinimum"), default=None)
        self._high = min(self._limits("maximum", "exclusiveMaximum"), default=None)
        self._steps = self._limits("multipleOf")
        self._divisors = [float(step) for step in self._steps if step.denominator > 1]
        self._open = self._limits("exclusiveMinimum", "exclusiveMaximum")
        for part in shape.parts:  # draft 4
            for flag, bound in ("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum"):
                if part.keywords.get(flag) is True:
                    self._open.append(Fraction(str(part.keywords[bound])))
        self._grid = cache(self._find_grid)

    def _limits(self, *keywords: str) -> list[Fraction]:
        values = [value for keyword in keywords for value in self._shape.every(keyword)]
        return [Fraction(str(value)) for value in values if not isinstance(value, bool)]

    def draw(self, rng: Random, name: str, spread: int) -> int | float:
        kinds, usual = self._shape.kinds, plausible.number_range(name, self._formats)
        fallback = None
        for attempt in range(_TRIES):
            widened = min(spread + attempt // 20, 6)
            (numerator, denominator), first, last = self._grid(usual, widened)
            if first > last:
                break
            scaled = rng.randrange(first, last + 1) * numerator
            whole, rest = divmod(scaled, denominator)
            value = scaled / denominator if rest and abs(whole) < 2**53 else whole
            if (rest or "integer" in kinds) and self._shape.accepts(value):
                # Validators that divide floats refuse 0.07 as a multiple of 0.01: avoid those.
                if not self._divisors or all(value / step % 1 == 0 for step in self._divisors):
                    return value
                fallback = value
        if fallback is None:
            what = "number" if "fraction" in kinds else "integer"
            keywords = "minimum exclusiveMinimum maximum exclusiveMaximum multipleOf"
            raise _found_no(what, self._shape, keywords)
        return fallback

    def _find_grid(self, usual: tuple[int, int] | None, spread: int) -> _Grid:
        """A step, and the first and last multiple of it to draw from."""
        low, high = self._low, self._high
        steps = self._steps + [Fraction(1)] * ("fraction" not in self._shape.kinds)
        if steps:
            numerator = math.lcm(*(step.numerator for step in steps))
            step = Fraction(numerator, math.gcd(*(step.denominator for step in steps)))
        else:
            step = Fraction(1, 100 * 10**spread)
            while (
                low is not None and high is not None and low != high and abs(high - low) < 50 * step
            ):
                step /= 10
            if low is not None and low == high:
                step = abs(low) or step
        first = -(sys.maxsize**20) if low is None else math.ceil(low / step)
        last = sys.maxsize**20 if high is None else math.floor(high / step)
        first += first * step == low and low in self._open
        last -= last * step == high and high in self._open
        if usual is None and (last - first) * step <= 10**6:
            return step.as_integer_ratio(), first, last
        start, end = (math.ceil(limit / step) for limit in usual or (1, 1000))
        reach = max(end - start, 20 * (usual is None)) * 10**spread
        # Out here floats are far apart, and a value close to a bound would count as the bound.
        if (distance := abs(min(max(0, first), last))) * step >= 2**53:
            reach += distance // 100
        if not first - reach // 2 <= start <= last - reach // 2:
            start = max(first, min(start, last - reach))
        return step.as_integer_ratio(), max(first, start), min(last, start + reach)


def _found_no(what: str, shape: Shape, keywords: str) -> GenerationError:
    asked = [f"{name} {value!r}" for name in keywords.split() for value in shape.every(name)]
    problem = f"found no {what} with {', '.join(asked) or 'what `not` leaves'}"
    return GenerationError(shape.place, problem)
