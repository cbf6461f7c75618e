"""An update relative to the current value, such as an increment, is an action and not a `set`."""

import re
from typing import Any

from aiohttp import web

from opsim.model import Kind
from opsim.standin.dialects.dialect import Dialect, Reading, json_objects

_OPERATOR = re.compile(r"\$(inc|mul|push|pop)|[$_]?(increment|decrement|multiply|append|prepend)")
_RELATIVE_OP = re.compile(r"incr?|increment|decrement|append", re.IGNORECASE)
_LIST_POSITION = re.compile(r"/(-|\d+)$")
_MAY_BE_RELATIVE = re.compile(rb'"op"|crement"|pend"|multiply"|"\$')


class Relative(Dialect):
    def read(self, request: web.Request, body: bytes) -> Reading | None:
        if request.method not in ("PATCH", "PUT", "POST") or not _MAY_BE_RELATIVE.search(body):
            return None
        values: list[Any] = [*json_objects(body)]
        for value in values:
            if isinstance(value, dict) and _is_relative(value):
                return Reading(self, None, Kind.ACTION)
            if isinstance(value, dict | list):
                values += value.values() if isinstance(value, dict) else value
        return None


def _is_relative(value: dict[str, Any]) -> bool:
    """Such as `{"increment": 5}`, or a step of a JSON Patch that shifts a list's elements."""
    op = str(value.get("op"))
    if op in ("add", "remove", "move", "copy"):
        return bool(_LIST_POSITION.search(str(value.get("path"))))
    is_operator = len(value) == 1 and _OPERATOR.fullmatch(next(iter(value)))
    return bool(is_operator or _RELATIVE_OP.fullmatch(op))
