"""Answers from an OpenAPI 3 document."""

from opsim.standin.openapi.api import Api, Marks, Match

__all__ = ["Api", "Marks", "Match"]
