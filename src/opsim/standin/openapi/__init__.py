"""Answers from an OpenAPI 3 document."""

from opsim.standin.openapi.api import Api, Match

__all__ = ["Api", "Match"]
