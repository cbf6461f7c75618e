"""Instances of a JSON Schema."""

from opsim.data.schemas.generator import SchemaDataGenerator
from opsim.data.schemas.nodes import GenerationError

__all__ = ["GenerationError", "SchemaDataGenerator"]
