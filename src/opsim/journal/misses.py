"""The calls that nearly satisfied a check, each with what ruled it out."""

import contextlib
import difflib
from typing import Any, cast

from opsim.journal.journal import Record
from opsim.journal.selection import Predicate, Selection
from opsim.model import Call, line, matches_any, show
from opsim.values import leaves
from opsim_contracts.wire import camel_case

_MAX_CANDIDATES = 500
_MAX_SHOWN = 5


def nearest_misses(selection: Selection, found: list[Record]) -> str:
    """Ranked by the same operation first, then the fewest differences, then the newest."""
    operation, matched = selection.operation, set(found)
    others = [call for call in selection.journal.records() if call not in matched]
    same_operation = [call for call in others if matches_any(operation, call.names)]
    ranked = []
    for call in (same_operation or others)[-_MAX_CANDIDATES:]:
        entry = call.call()
        if same_operation:
            reasons, closeness = _why_rejected(entry, selection)
        else:
            reasons = [f"operation is {show(entry.masking.mask(entry.operation), 80)}"]
            closeness = difflib.SequenceMatcher(
                None, entry.operation[:100], operation[:100]
            ).ratio()
        ranked.append((len(reasons), -closeness, -entry.seq, entry, reasons))
    lines = [
        f"  {line(entry)}\n      {'; '.join(why)}" for *_, entry, why in sorted(ranked)[:_MAX_SHOWN]
    ]
    return "\n".join(["Nearest misses:", *lines]) if lines else ""


def _why_rejected(entry: Call, selection: Selection) -> tuple[list[str], float]:
    """The reasons, and how many fields the predicates read: more means that it came closer."""
    reasons, fields_read = [], 0
    if selection.tenant not in (None, entry.tenant):
        reasons.append(f"tenant is {show(entry.tenant)}, not {show(selection.tenant)}")
    for predicate in selection.predicates:
        try:
            if predicate(entry):
                continue
        except Exception as error:  # it was not written for another tenant's calls
            reasons.append(f"the predicate raises {type(error).__name__}")
            continue
        read = _fields_read(predicate, entry)
        shown = " ".join(f"{show(name)}={show(value)}" for name, value in read[-_MAX_SHOWN:])
        reasons.append(f"the predicate rejects {shown or 'it'}")
        fields_read += len(read)
    return reasons or ["it had no effect"], fields_read


def _fields_read(predicate: Predicate, entry: Call) -> list[tuple[str, Any]]:
    """The names and masked values of the innermost fields that the predicate looks at."""
    paths: list[tuple[str, ...]] = []
    with contextlib.suppress(Exception):  # it may need a real Call
        predicate(cast(Call, _WatchedEntry(entry, paths)))
    masked, read = entry.to_json(), list[tuple[str, Any]]()
    for path in dict.fromkeys(paths):
        is_innermost = not any(other != path and other[: len(path)] == path for other in paths)
        if is_innermost:
            value: Any = masked
            for step in (camel_case(path[0]), *path[1:]):
                value = value.get(step) if isinstance(value, dict) else value
            read += leaves(value, path[-1])
    return read


def _watched(value: Any, path: tuple[str, ...], paths: list[tuple[str, ...]]) -> Any:
    paths.append(path)
    return _WatchedDict(value, path, paths) if isinstance(value, dict) else value


class _WatchedEntry:
    """Appends to `paths` the path of each field that is read, however deep."""

    def __init__(self, entry: Call, paths: list[tuple[str, ...]]) -> None:
        self._entry, self._paths = entry, paths

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._entry, name)
        return value if callable(value) else _watched(value, (name,), self._paths)


class _WatchedDict(dict[Any, Any]):
    def __init__(self, items: Any, path: tuple[str, ...], paths: list[tuple[str, ...]]) -> None:
        super().__init__(items)
        self._path, self._paths = path, paths

    def __getitem__(self, key: Any) -> Any:
        return _watched(super().__getitem__(key), (*self._path, str(key)), self._paths)

    def get(self, key: Any, default: Any = None) -> Any:
        return _watched(super().get(key, default), (*self._path, str(key)), self._paths)
