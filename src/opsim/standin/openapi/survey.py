"""Finds the operations that cannot be served, without compiling any."""

from collections.abc import Iterable, Iterator
from typing import Any

from opsim.standin.openapi.document import Document, members, schema_of
from opsim.standin.openapi.operations import Operation
from opsim.standin.openapi.schemas import Schemas, Use


def unusable(
    document: Document, schemas: Schemas, operations: Iterable[Operation]
) -> dict[str, str]:
    causes = {}
    for operation in operations:
        try:
            errors = (schemas.error_in(*each) for each in _needed(document, operation))
            cause = next(filter(None, errors), None)
        except ValueError as error:
            cause = str(error)
        except RecursionError:
            cause = "it is nested too deeply"
        if cause:
            causes[operation.name] = cause
    return causes


def _needed(document: Document, operation: Operation) -> Iterator[tuple[Any, Use]]:
    """The schemas that an ordinary request and its reply need."""
    if operation.validates:
        body = document.mapping(operation.node.get("requestBody"), "requestBody")
        for owner in (*operation.parameters, body):
            for holder in members(owner, "content").values() or [owner]:
                yield schema_of(document.mapping(holder, "a content"), True), Use.REQUEST
    if (schema := operation.responses.choose().schema) is not None:
        yield schema, Use.EXAMPLE
