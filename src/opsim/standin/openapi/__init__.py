"""Answers from an OpenAPI document."""

from opsim.standin.openapi.api import Api
from opsim.standin.openapi.document import (
    Document,
    Node,
    UnusableError,
    items,
    members,
    properties_of,
)
from opsim.standin.openapi.errors import reword
from opsim.standin.openapi.forms import delimiter_of
from opsim.standin.openapi.operations import Accepted, Match, Operation, Selectors
from opsim.standin.openapi.responses import Response
from opsim.standin.openapi.schemas import Schemas, Use, modernized

__all__ = [
    "Accepted",
    "Api",
    "Document",
    "Match",
    "Node",
    "Operation",
    "Response",
    "Schemas",
    "Selectors",
    "UnusableError",
    "Use",
    "delimiter_of",
    "items",
    "members",
    "modernized",
    "properties_of",
    "reword",
]
