"""Which operation a request calls, from its path, its dialect and what the user has said."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
from aiohttp import web

from opsim.model import UNKNOWN, Declarations, Operation, Operations
from opsim.standin.dialects import Dialect, Reading, recognise
from opsim.standin.sources import Plan, Sources
from opsim.wire.http import LARGE_BODY, SENT

_MAX_ROUTES = 1024


@attrs.frozen
class Route:
    operation: Operation
    plan: Plan
    dialect: Dialect
    reply_fields: dict[str, Any] | None
    """The user's values, to lay over the document's reply."""
    soft_error: Any
    """The body of a failure inside a 200, where the user or the vendor gives one."""


ROUTE = web.RequestKey("route", Route)
BODY = web.RequestKey("body", bytes)


@attrs.define(kw_only=True)
class Router:
    _double: str
    _prefix: str
    _sources: Sources
    _declarations: Declarations
    _operations: Operations

    def identify(self, request: web.Request, body: bytes) -> Operation:
        read = functools.partial(recognise, request, body)
        # Each dialect searches the whole body for its signs.
        reading = request[SENT].remembered(recognise, read) if len(body) > LARGE_BODY else read()
        route = self._cached_route(self._sources.plan_for(request, reading), reading)
        request[ROUTE], request[BODY] = route, body
        return route.operation

    @functools.cached_property
    def _cached_route(self) -> Callable[[Plan, Reading | None], Route]:
        return functools.lru_cache(_MAX_ROUTES)(self.route)

    def route(self, plan: Plan, reading: Reading | None = None) -> Route:
        inferred = attrs.evolve(plan.operation, double=self._double)
        if plan.name == UNKNOWN:
            return Route(inferred, plan, Dialect(), None, None)
        bare = inferred.name, *inferred.aliases
        name, *aliases = (self._prefix + each for each in bare)
        names, dialect = (name, *aliases, *bare), reading.dialect if reading else Dialect()
        if reading and reading.name:
            self._operations.add_dialect_name(self._prefix, name)
        soft_error = self._declarations.get("soft_error", names)
        if soft_error is None and plan.vendor:
            soft_error = plan.vendor.soft_error
        operation = attrs.evolve(
            inferred,
            name=name,
            aliases=tuple(aliases),
            unwrap=dialect.meaning if reading else None,
            has_soft_errors=soft_error is not None or dialect.has_soft_errors,
        )
        operation = self._declarations.applied_to(operation, *bare)
        return Route(operation, plan, dialect, self._declarations.get("reply", names), soft_error)
