"""Test data from a schema or a type, from an LLM, or (in `catalogue`) from exemplars."""

from opsim.data.annotations import schema_for
from opsim.data.llm import populate_with_llm
from opsim.data.populate import PopulationError, populate_random, save_corpus
from opsim.data.schemas import GenerationError, SchemaDataGenerator

__all__ = [
    "GenerationError",
    "PopulationError",
    "SchemaDataGenerator",
    "populate_random",
    "populate_with_llm",
    "save_corpus",
    "schema_for",
]
