"""Instances of a JSON Schema."""

from opsim.data.schemas.generator import SchemaDataGenerator
from opsim.data.schemas.nodes import APPLIED, GenerationError, Graph
from opsim.data.schemas.patterns import MAX_LENGTH, respelled
from opsim.data.schemas.references import Reference, pointer
from opsim.data.schemas.validation import compile_schema, explain, matcher

__all__ = [
    "APPLIED",
    "MAX_LENGTH",
    "GenerationError",
    "Graph",
    "Reference",
    "SchemaDataGenerator",
    "compile_schema",
    "explain",
    "matcher",
    "pointer",
    "respelled",
]
