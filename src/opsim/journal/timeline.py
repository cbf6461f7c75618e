"""Entries as short, masked lines for people."""

import re
from collections.abc import Container, Sequence
from typing import Any

from opsim.journal.entry import Entry
from opsim.journal.http import HttpInput
from opsim.journal.operations import UNKNOWN
from opsim.json_text import dump_json

_ONE_WORD = re.compile(r"[\w*./:@-]+")
# Controls, line breaks, marks that reorder the text around them, and what UTF-8 or XML cannot hold.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MAX_VALUE = 40
_MAX_ARGUMENTS = 160


def printable(text: str) -> str:
    """One line that is safe in a terminal, a page and XML.

    Wide spaces and joiners stay, though `str.isprintable` refuses them: they are ordinary text in
    Japanese, French and Persian.
    """
    return _UNSAFE.sub(lambda found: _escaped(found[0]), text)


def counted(count: float, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def brief(value: Any, limit: int = _MAX_VALUE) -> str:
    """A value that is already masked, shortened. It is written as JSON unless it is one word."""
    is_word = isinstance(value, str) and _ONE_WORD.fullmatch(value)
    return printable(_shortened(value if is_word else _json(value), limit))


def show(value: Any, limit: int = _MAX_VALUE) -> str:
    """As `brief`, but invisible characters are escaped too. For saying why two values differ."""
    return "".join(char if char.isprintable() else _escaped(char) for char in brief(value, limit))


def _escaped(char: str) -> str:
    return ascii(char)[1:-1]


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _json(value: Any) -> str:
    try:
        return dump_json(value).decode()
    except TypeError:  # a lone surrogate
        return repr(value)


def arguments(entry: Entry) -> dict[str, Any]:
    """What the caller asked, masked: a call's arguments, or a request's query and body fields."""
    asked = entry.masking.mask(entry.input)
    if not isinstance(entry.input, HttpInput):
        return asked if isinstance(asked, dict) else {"input": asked}
    body = asked["body"]
    fields = body if isinstance(body, dict) else {} if body is None else {"body": body}
    # A path of two segments or more can hold an id, which the operation's name does not show.
    has_target = asked["path"].count("/") > 1 or not fields or entry.operation == UNKNOWN
    target = {"path": asked["path"]} if has_target else {}
    key = asked["headers"].get("idempotency-key")
    shown = target | ({"key": key} if key else {})
    for part, values in ("query", asked["query"]), ("body", fields):
        shown |= {f"{part}.{name}" if name in shown else name: v for name, v in values.items()}
    return shown


def _outcome(entry: Entry, *, again: bool = False) -> str:
    """What really happened, then what the caller got: `paid, reply dropped`."""
    if entry.effect is None:
        return _reply(entry)
    return f"{entry.effect.action}{' again' * again}, {_reply(entry)}"


def _reply(entry: Entry) -> str:
    if entry.duration_ms is None:
        return f"in flight ({entry.fault})" if entry.fault else "in flight"
    is_http = isinstance(entry.input, HttpInput)
    if entry.fate and not (is_http and entry.error):
        lost = "reply" if entry.phase == "after" else "request" if is_http else "call"
        return f"{lost} {entry.fate}"
    if entry.error:
        got = f"raised {brief(entry.masking.mask(entry.error), 100)}"
    elif is_http:
        got = str(entry.output["status"]) if entry.output else "no reply"
    else:
        got = f"returned {brief(entry.masked_output())}"
    return f"{got} ({entry.fault} fault)" if entry.fault else got


def _caller(entry: Entry) -> str:
    numbers = {"worker": entry.worker, "life": entry.life}
    return ", ".join(f"{name} {number}" for name, number in numbers.items() if number)


def line(entry: Entry, *, named: bool = True, again: bool = False) -> str:
    """`named` includes the operation. `again` marks the effect as a repeat."""
    asked = " ".join(f"{brief(name)}={brief(value)}" for name, value in arguments(entry).items())
    parts = [
        f"#{entry.seq}",
        f"[{who}]" if (who := _caller(entry)) else "",
        printable(entry.masking.mask(entry.operation)[:80]) if named else "",
        f"[{brief(entry.tenant)}]" if entry.tenant else "",
        _shortened(asked, _MAX_ARGUMENTS),
        _outcome(entry, again=again),
    ]
    return "  ".join(filter(None, parts))


def timeline(
    entries: Sequence[Entry], *, named: bool = True, limit: int = 20, repeated: Container[int] = ()
) -> str:
    """One indented line per entry. Past `limit` the middle is left out, and counted.

    `repeated` holds the `seq` of each entry whose effect had been done before.
    """

    def lines(some: Sequence[Entry]) -> list[str]:
        return [f"  {line(entry, named=named, again=entry.seq in repeated)}" for entry in some]

    if len(entries) <= limit:
        return "\n".join(lines(entries))
    half = limit // 2
    gap = f"  ... {len(entries) - 2 * half} more ..."
    return "\n".join([*lines(entries[:half]), gap, *lines(entries[-half:])])
