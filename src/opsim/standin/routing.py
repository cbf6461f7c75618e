"""Which operation a request calls, from its path, its dialect and what the user has said."""

from typing import Any

import attrs
from aiohttp import web

from opsim.journal import DeclaredKeys, Kind, Operation
from opsim.journal.operations import UNKNOWN, Operations
from opsim.standin.dialects import Dialect, Reading, recognise
from opsim.standin.overrides import Overrides
from opsim.standin.sources import Plan, Sources

_READ_HINT = "If the operation changes nothing, mark it with --read."
_MAX_ROUTES = 1024


@attrs.frozen
class Route:
    operation: Operation
    plan: Plan
    dialect: Dialect | None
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
    _overrides: Overrides
    _keys: DeclaredKeys
    _operations: Operations
    _routes: dict[Plan, Route] = attrs.field(factory=dict, init=False)

    def identify(self, request: web.Request, body: bytes) -> Operation:
        may_be_dialect = body or request.method != "GET" or request.rel_url.raw_query_string
        reading = recognise(request, body) if may_be_dialect else None
        plan = self._sources.plan_for(request, reading)
        if (route := self._routes.get(plan)) is None:
            if len(self._routes) >= _MAX_ROUTES:
                self._routes.clear()
            route = self._routes[plan] = self._route(plan, reading)
        request[ROUTE], request[BODY] = route, body
        return route.operation

    def _route(self, plan: Plan, reading: Reading | None) -> Route:
        if plan.name == UNKNOWN:
            unknown = Operation(double=self._double, name=UNKNOWN, kind=plan.kind)
            return Route(unknown, plan, None, None, None)
        name, *aliases = (self._prefix + each for each in (plan.name, *plan.aliases))
        names = name, *aliases, plan.name, *plan.aliases
        dialect = reading.dialect if reading else None
        if reading and reading.name:
            self._operations.add_dialect_name(self._prefix, name)
        soft_error = self._overrides.get("soft_error", names)
        if soft_error is None and plan.vendor:
            soft_error = plan.vendor.soft_error
        kind: Kind = self._overrides.get("kind", names) or plan.kind
        operation = Operation(
            double=self._double,
            name=name,
            aliases=tuple(aliases),
            kind=kind,
            key=self._keys.rule_for(*names) or plan.key,
            same=self._overrides.get("same", names) or (),
            unwrap=dialect.meaning if dialect else None,
            has_soft_errors=soft_error is not None or bool(dialect and dialect.has_soft_errors),
            read_hint=_READ_HINT,
        )
        return Route(operation, plan, dialect, self._overrides.get("reply", names), soft_error)
