import threading
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from random import Random
from typing import Any

from opsim.data.schemas.builder import MAX_STEPS, Builder, OutOfStepsError, TooLargeError
from opsim.data.schemas.nodes import GenerationError
from opsim.data.schemas.planner import Planner
from opsim.data.schemas.references import pointer
from opsim.data.schemas.validation import Judge, explain

_ROUNDS = 24
# How deep optional parts go. If an instance is too large, the next figure is tried.
_DEPTHS = (16, 4, 2, 1)

Seed = int | str | bytes


class SchemaDataGenerator:
    """Valid instances of a JSON Schema. The same seed gives the same instances everywhere."""

    def __init__(self, schema: Mapping[str, Any] | bool, seed: Seed = 0) -> None:
        self._judge = Judge(schema)
        self._planner = Planner()
        self._rng = Random(repr(seed))
        self._lock = threading.Lock()

    def generate(self, *, seed: Seed | None = None) -> Any:
        """The next instance, or GenerationError.

        With `seed`, the first instance of that seed; the generator's own sequence is untouched.
        """
        with self._lock:
            rng = self._rng if seed is None else Random(repr(seed))
            builder = Builder(self._judge, self._planner, rng)
            try:
                return self._search(builder)
            except OutOfStepsError:
                problem = f"gave up after {MAX_STEPS:,} values"
                if (last := builder.last_error) is None:
                    raise GenerationError("#", f"{problem}; ask for a smaller instance") from None
                raise GenerationError(last.place, f"{last.problem} ({problem})") from None
            except RecursionError:
                raise GenerationError("#", "its references are nested too deeply") from None

    @cached_property
    def _usual_depth(self) -> int:
        """The greatest depth that is not too large. It is found once, with a fixed seed."""
        for fitting, larger in pairwise(reversed(_DEPTHS)):
            try:
                Builder(self._judge, self._planner, Random(0)).build(larger, 0)
            except TooLargeError:
                return fitting
            except (GenerationError, OutOfStepsError):
                break
        return _DEPTHS[0]

    def _search(self, builder: Builder) -> Any:
        depths, round_ = [n for n in _DEPTHS if n <= self._usual_depth], 0
        first_error: GenerationError | None = None
        while round_ < _ROUNDS:
            try:
                value = builder.build(depths[0], round_)
                if self._judge.whole.is_valid(value):
                    return value
            except TooLargeError:
                del depths[0]
                continue
            except GenerationError as error:
                first_error = first_error or error
            round_ += 1
        if first_error:
            raise first_error
        refusal = next(self._judge.whole.iter_errors(value))
        place = "#" + pointer(*refusal.schema_path)
        raise GenerationError(place, f"found no valid instance: {explain(refusal)}")
