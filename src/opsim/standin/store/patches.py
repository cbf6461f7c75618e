"""The `add`, `replace` and `remove` operations of JSON Patch (RFC 6902)."""

import contextlib
import copy
from typing import Any

from opsim.standin.infer import Record


def is_patch(value: Any) -> bool:
    steps = value if isinstance(value, list) else []
    return bool(steps) and all(isinstance(s, dict) and s.keys() >= {"op", "path"} for s in steps)


def apply_patch(record: Record, steps: list[Record]) -> Record:
    """A step with a path that does not exist is skipped, since much of a record is generated."""
    record = copy.deepcopy(record)
    for step in steps:
        names = str(step["path"]).removeprefix("/").split("/")
        *outer, last = (name.replace("~1", "/").replace("~0", "~") for name in names)
        action = str(step["op"]).lower()
        with contextlib.suppress(LookupError, ValueError, TypeError, AttributeError):
            holder: Any = record
            for name in outer:
                holder = (
                    holder[int(name)] if isinstance(holder, list) else holder.setdefault(name, {})
                )
            at: Any = last
            if isinstance(holder, list):
                at = len(holder) if last == "-" else int(last)
            if action == "remove":
                del holder[at]
            elif action == "add" and isinstance(holder, list):
                holder.insert(at, step["value"])
            elif action in ("add", "replace"):
                holder[at] = step["value"]
    return record
