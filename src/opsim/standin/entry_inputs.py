"""Reads the `input` of a corpus entry as an HTTP request, and picks the fields to match on."""

from collections.abc import Sequence
from typing import Any

from opsim.corpus.files import FileEntry
from opsim.corpus.keys import ABSENT, at_path
from opsim.standin.dialects.corpora import without_rpc_ids
from opsim.standin.messages import PARTS, texts
from opsim.values import leaves
from opsim_contracts.constraints import quote
from opsim_contracts.wire import fold, suggestion


def check_strategy_fields(fields: Sequence[str]) -> None:
    for field in fields:
        part = field.partition(".")[0]
        if part not in PARTS:
            raise ValueError(f"a request has no {quote(part)} to match; {suggestion(part, PARTS)}")
        if part == "headers" and field != field.lower():
            raise ValueError(f"write the strategy's field {quote(field)} in lower case")


def request_of(entry: FileEntry) -> dict[str, Any]:
    """An entry's input, normalised to the form of a live request. Raises ValueError."""
    if entry.error is not None:
        raise ValueError("HTTP has no `error`; give an output with a status, or use a fault rule")
    if not isinstance(entry.input, dict | None):
        raise ValueError(f"input must be a mapping, not {quote(entry.input)}")
    input = {fold(part): value for part, value in (entry.input or {}).items()}
    if unknown := sorted(input.keys() - PARTS):
        raise ValueError(f"a request has no {quote(unknown[0])}; {suggestion(unknown[0], PARTS)}")
    if "method" in input:
        input["method"] = str(input["method"]).upper()
    if "path" in input:
        path = input["path"]
        if not str(path).startswith("/") or ("?" in path and not entry.recorded_at):
            raise ValueError(f"input.path starts with / and has no query, unlike {quote(path)}")
    if "body" in input:
        input["body"] = without_rpc_ids(input["body"])
    if "query" in input:
        input["query"] = texts(input["query"], "input.query")
    if headers := texts(input.pop("headers", None), "input.headers"):
        input["headers"] = {name.lower(): value for name, value in headers.items()}
    return input


def fields_to_match(input: dict[str, Any], *, recorded: bool) -> tuple[str, ...]:
    """The fields that a request must share with an entry."""
    if recorded:
        # Whole, or the recording of `?page=1` would also answer `?page=1&size=5`. Not the
        # headers, which hold dates, request ids and the version of the client.
        return tuple(part for part in PARTS if part in input and part != "headers")
    return tuple(sorted({_comparable_path(input, path) for path, _ in leaves(input) if path}))


def _comparable_path(input: dict[str, Any], path: str) -> str:
    """Shorten a path until it resolves. Lists, and names with a dot, are compared whole."""
    while at_path(input, path) is ABSENT:
        path = path[: max(path.rfind("."), path.rfind("["))]
    return path
