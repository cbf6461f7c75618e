"""Media types that hold one value after another."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from opsim.json_text import dump_json
from opsim.standin.bodies import bare_type

EVENTS = "text/event-stream"
_LINE_END = re.compile(r"\r\n?|\n")
_EVENT_FIELDS = ("event", "id", "retry", "data")


def is_sequence(media_type: str) -> bool:
    return bare_type(media_type).endswith(("jsonl", "ndjson", "jsonlines", "json-seq", EVENTS))


def write(rows: Iterable[Any], media_type: str, *, are_events: bool) -> bytes:
    """In an event stream, a row is a whole event if `are_events`, and else only an event's data."""
    if bare_type(media_type) == EVENTS:
        events = (row if are_events and isinstance(row, dict) else {"data": row} for row in rows)
        return "".join(line for event in events for line in _event_lines(event)).encode()
    start = b"\x1e" if bare_type(media_type).endswith("json-seq") else b""
    return b"".join(start + dump_json(row) + b"\n" for row in rows)


def read(body: bytes, media_type: str) -> list[Any]:
    """Raises orjson.JSONDecodeError."""
    separator = b"\x1e" if bare_type(media_type).endswith("json-seq") else b"\n"
    return [orjson.loads(row) for row in body.split(separator) if row.strip()]


def _event_lines(event: dict[str, Any]) -> Iterator[str]:
    for name in _EVENT_FIELDS:
        if (value := event.get(name)) is not None:
            text = value if isinstance(value, str) else dump_json(value).decode()
            yield from (f"{name}: {line}\n" for line in _LINE_END.split(text))
    yield "\n"
