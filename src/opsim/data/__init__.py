"""Test data from a schema or a type, from an LLM, or (in `catalogue`) from exemplars."""

from opsim.data.annotations import schema_for
from opsim.data.llm import populate_with_llm
from opsim.data.populate import PopulationError, populate_random, save_corpus
from opsim.data.schemas import (
    APPLIED,
    GenerationError,
    Graph,
    Reference,
    SchemaDataGenerator,
    compile_schema,
    explain,
    matcher,
    pointer,
    respelled,
)

__all__ = [
    "APPLIED",
    "GenerationError",
    "Graph",
    "PopulationError",
    "Reference",
    "SchemaDataGenerator",
    "compile_schema",
    "explain",
    "matcher",
    "pointer",
    "populate_random",
    "populate_with_llm",
    "respelled",
    "save_corpus",
    "schema_for",
]
