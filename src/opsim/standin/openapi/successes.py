"""Generates a success from a schema that also describes failures, as `{"ok": boolean}` does."""

from collections.abc import Callable
from typing import Any

_TRIES = 12
_SUCCESS_VALUES: dict[str, list[Any]] = {
    "ok": [True],
    "success": [True],
    "jsonrpc": ["2.0"],
    "error": [None, False, ""],
    "errors": [[], None, False, {}],
}


def generate_success(generate: Callable[[str], Any], fits: Callable[[Any], bool], seed: str) -> Any:
    """A generated value that reports no failure, if the schema allows one."""
    first = _without_failure(generate(seed), fits)
    if _is_success(first):
        return first
    others = (_without_failure(generate(f"{seed}/{n}"), fits) for n in range(_TRIES))
    return next(filter(_is_success, others), first)


def _without_failure(value: Any, fits: Callable[[Any], bool]) -> Any:
    for name in list(value) if isinstance(value, dict) else ():
        forms = [value | {name: good} for good in _SUCCESS_VALUES.get(name.lower(), ())]
        if name.lower() in ("error", "errors"):
            forms.insert(0, {other: member for other, member in value.items() if other != name})
        value = next(filter(fits, forms), value)
    return value


def _is_success(value: Any) -> bool:
    if not isinstance(value, dict):
        return True
    has_error = value.get("error") or value.get("errors") or value.get("ok") is False
    return not has_error and ("jsonrpc" not in value or "result" in value)
