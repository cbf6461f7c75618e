"""Fills a method's corpus from the method's annotations."""

import os
from collections.abc import Callable
from typing import Any

from opsim.corpus import Capture, Corpus, CorpusEntry, CorpusError
from opsim.data.annotations import Deriver, Schema, object_schema
from opsim.data.schemas import SchemaDataGenerator
from opsim.masking import Placeholders
from opsim.simulation import Method
from opsim.values import freeze
from opsim_contracts.wire import InvalidInputError

_TRIES = 200
_TRIES_FOR_NEW_INPUT = 30


class PopulationError(ValueError):
    """A corpus could not be filled. Nothing was added to it."""


def method_of(corpus: Corpus, count: int) -> Method:
    if count < 0:
        raise PopulationError(f"count must be 0 or more, not {count}")
    if not isinstance(corpus.method, Method):
        raise PopulationError(
            f"the types of {corpus.name} are not known yet; "
            "call sim.double(...) on its interface first"
        )
    return corpus.method


def schemas_of(method: Method, name: str) -> tuple[Schema, Schema]:
    """The schemas of a method's input and of its output."""
    for_input, for_output = Deriver(tag_unions=True), Deriver(tag_unions=True)
    properties = {}
    for parameter, annotation in method.parameters.items():
        try:
            properties[parameter] = for_input.schema(annotation, f"{parameter} of {name}")
        except TypeError:
            if parameter not in method.defaults:
                raise
    required = [parameter for parameter in properties if parameter not in method.defaults]
    output = for_output.schema(method.returns, f"the result of {name}")
    return for_input.finish(object_schema(properties, required)), for_output.finish(output)


def populate_random(
    corpus: Corpus, count: int, *, seed: int = 0, tenant: object = None
) -> list[CorpusEntry]:
    """Add `count` typed entries, or none. Their inputs differ as far as the types allow."""
    method = method_of(corpus, count)
    inputs, outputs = (
        SchemaDataGenerator(schema, seed=f"{seed}/{corpus.name}/{len(corpus)}/{side}")
        for side, schema in enumerate(schemas_of(method, corpus.name))
    )
    seen = {freeze(entry.input) for entry in corpus}
    pairs = []
    for _ in range(count):
        for _ in range(_TRIES_FOR_NEW_INPUT):
            input = _generate_accepted(inputs, method.fit_input, corpus.name)
            if freeze(input) not in seen:
                break
        seen.add(freeze(input))
        output = _generate_accepted(
            outputs, lambda v: method.fit_output(v, from_file=False), corpus.name
        )
        pairs.append((input, output))
    return [corpus.add(input, output, tenant=tenant) for input, output in pairs]


def save_corpus(corpus: Corpus, path: str | os.PathLike[str]) -> None:
    """Write the entries as a capture is written: masked, merged, and never over a curated file."""
    if not len(corpus):
        raise CorpusError(f"{corpus.name} has no entries to save")
    for number, entry in enumerate(corpus, 1):
        if entry.key is not None and not (entry.origin and entry.input):
            raise CorpusError(
                f"{corpus.name}, entry {number}: its key would be lost, so nothing was saved; "
                "give it an input instead"
            )
    # A corpus answers by key any number of times. A capture's own default would use entries up.
    capture = Capture(path, strategy="key-lookup", placeholders=Placeholders(is_made_up=True))
    for entry in corpus:
        capture.record(
            corpus.name,
            entry.input,
            entry.output,
            error=entry.error,
            tenant=entry.tenant,
            awaited=entry.awaited,
            method=corpus.method,
            at=entry.recorded_at,
        )
    capture.save()


def _generate_accepted(generator: SchemaDataGenerator, fit: Callable[[Any], Any], name: str) -> Any:
    """A value that the classes' own code accepts too: no schema can see into a validator."""
    for _ in range(_TRIES):
        try:
            return fit(generator.generate())
        except InvalidInputError as error:
            problem = error
    raise PopulationError(
        f"{name}: {_TRIES} generated values were refused, the last because {problem}; "
        "give the validator a `json_schema` attribute that says what it wants"
    )
