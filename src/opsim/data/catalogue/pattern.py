import contextlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import attrs

from opsim.corpus import Corpus, CorpusEntry
from opsim.data.catalogue.envelope import CatalogueError, Envelope, Row
from opsim.data.catalogue.synthesis import Mutator, Noise, Synthesis
from opsim.data.populate import PopulationError
from opsim.masking import mask
from opsim_contracts.wire import InvalidInputError

_DEFAULT_SCALES = (0.2, 0.1, 0.03)


@attrs.frozen(kw_only=True)
class Pattern:
    """One kind of situation: an envelope, perhaps its exemplars, and how variants may differ."""

    name: str = "pattern"
    description: str = ""
    envelope: Envelope
    exemplars: tuple[Row, ...] = attrs.field(default=(), repr=False)
    noise: Sequence[Noise] | None = None
    """None means correlated noise, at the largest scale that keeps the correlations."""
    mutators: tuple[Mutator, ...] = attrs.field(default=(), converter=tuple)

    def __attrs_post_init__(self) -> None:
        for noise in self.noise or ():
            noise.check(self.envelope)
        for mutator in self.mutators:
            mutator.check(self.envelope)

    @classmethod
    def from_exemplars(cls, exemplars: Iterable[Mapping[str, Any]], **options: Any) -> Self:
        """Credentials are masked here, before they can reach a file, an envelope or a variant."""
        rows = tuple(map(mask, exemplars))
        if not rows or not all(isinstance(row, dict) for row in rows):
            raise CatalogueError("a pattern needs one exemplar or more, each a mapping")
        return cls(envelope=Envelope.of(rows), exemplars=rows, **options)

    @classmethod
    def from_bounds(cls, bounds: Mapping[str, Sequence[Any]], **options: Any) -> Self:
        """For example `{"latency_ms": (20, 80), "region": ["eu", "us"]}`."""
        return cls(envelope=Envelope.from_bounds(bounds), **options)

    def synthesize(self, count: int, *, seed: int | str = 0) -> list[Row]:
        """Variants, each inside the envelope. For one seed, a larger count only adds more."""
        if count < 0:
            raise CatalogueError(f"count must be 0 or more, not {count}")
        synthesis = Synthesis(self.envelope, self.exemplars, f"{seed}/{self.name}")

        def take(noise: Sequence[Noise]) -> list[Row]:
            return list(itertools.islice(synthesis.variants(noise, self.mutators), count))

        for scale in _DEFAULT_SCALES if self.noise is None else ():
            with contextlib.suppress(CatalogueError):
                return take([Noise(scale=scale)])
        return take(self.noise or ())

    def populate(
        self,
        corpus: Corpus,
        count: int,
        *,
        seed: int | str = 0,
        inputs: Sequence[str] = (),
        tenant: object = None,
    ) -> list[CorpusEntry]:
        """Add variants as outputs, or none. The fields named in `inputs` become the input."""
        pairs = []
        for row in self.synthesize(count, seed=seed):
            if unknown := [name for name in inputs if name not in row]:
                raise PopulationError(f"{self.name} has no field {unknown[0]!r} to use as an input")
            input, output = {name: row.pop(name) for name in inputs}, row
            if method := corpus.method:
                try:
                    input, output = method.fit_input(input), method.fit_output(row, from_file=False)
                except InvalidInputError as error:
                    problem = f"a variant of {self.name} does not fit {corpus.name}: {error}"
                    raise PopulationError(problem) from None
            pairs.append((input, output))
        return [corpus.add(input, output, tenant=tenant) for input, output in pairs]
