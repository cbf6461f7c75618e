"""Dialects in a corpus: a method can have a dialect's name, and JSON-RPC ids are not compared."""

import re
from collections.abc import Sequence
from typing import Any

from opsim.corpus import FileEntry

_ENVELOPE = frozenset({"data", "errors", "result", "error", "jsonrpc"})
_AWS_ACTION = re.compile(r"([A-Z][a-z0-9]+){2,}")


def is_named_by_dialect(name: str, entries: Sequence[FileEntry]) -> bool:
    """Whether a method's name is that of a field, a tool or an action, and not of a path."""
    return bool(entries) and all(_is_dialect_entry(name, entry) for entry in entries)


def _is_dialect_entry(name: str, entry: FileEntry) -> bool:
    """Judge by the entry's recorded request or, if it has none, by its reply and its name."""
    input = entry.input if isinstance(entry.input, dict) else {}
    if "path" in input:
        headers = input.get("headers")
        target = headers.get("x-amz-target") if isinstance(headers, dict) else None
        sent = repr([input.get("body"), input.get("query")])
        is_dialect = target or re.search(r"'(query|jsonrpc|Action)'|^\['(query|mutation|\{)", sent)
        return bool(is_dialect) and all(part in f"{target} {sent}" for part in name.split("+"))
    body = entry.output.get("body") if isinstance(entry.output, dict) else None
    is_enveloped = isinstance(body, dict) and not _ENVELOPE.isdisjoint(body)
    return is_enveloped or bool(_AWS_ACTION.fullmatch(name))


def without_rpc_ids(body: Any) -> Any:
    if isinstance(body, list):
        return [without_rpc_ids(call) if isinstance(call, dict) else call for call in body]
    if not (isinstance(body, dict) and "jsonrpc" in body):
        return body
    call = {name: value for name, value in body.items() if name != "id"}
    if isinstance(params := call.get("params"), dict):  # MCP keeps a token for progress there
        call["params"] = {name: value for name, value in params.items() if name != "_meta"}
    return call
