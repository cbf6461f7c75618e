"""An update that counts from what is there, such as an increment, is an action and no `set`."""

import re
from typing import Any

from aiohttp import web

from opsim.journal import Kind
from opsim.standin.dialects.dialect import Dialect, Reading, json_objects

_OPERATOR = re.compile(r"\$(inc|mul|push|pop)|[$_]?(increment|decrement|multiply|append|prepend)")
_STEP = re.compile(r"incr?|increment|decrement|append", re.IGNORECASE)
_IN_A_LIST = re.compile(r"/(-|\d+)$")
_HINT = re.compile(rb'"op"|crement"|pend"|multiply"|"\$')


class Relative(Dialect):
    def read(self, request: web.Request, body: bytes) -> Reading | None:
        if request.method not in ("PATCH", "PUT", "POST") or not _HINT.search(body):
            return None
        values: list[Any] = [*json_objects(body)]
        for value in values:
            if isinstance(value, dict) and _is_relative(value):
                return Reading(self, None, Kind.ACTION)
            if isinstance(value, dict | list):
                values += value.values() if isinstance(value, dict) else value
        return None


def _is_relative(value: dict[str, Any]) -> bool:
    """As `{"increment": 5}` is, and a JSON Patch's step that shifts a list."""
    op = str(value.get("op"))
    if op in ("add", "remove", "move", "copy"):
        return bool(_IN_A_LIST.search(str(value.get("path"))))
    is_operator = len(value) == 1 and _OPERATOR.fullmatch(next(iter(value)))
    return bool(is_operator or _STEP.fullmatch(op))
