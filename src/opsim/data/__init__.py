"""Test data from a schema or a type, from an LLM, or (in `catalogue`) from exemplars."""

from opsim.data.annotations import schema_for
from opsim.data.schemas import GenerationError, SchemaDataGenerator

__all__ = ["GenerationError", "SchemaDataGenerator", "schema_for"]
