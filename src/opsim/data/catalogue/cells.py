"""Gives a column of text its type: numbers, booleans, dates or words."""

import contextlib
import math
import re
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from opsim.data.catalogue.envelope import ISO_TIME, Row
from opsim_contracts.constraints import quote
from opsim_contracts.dates import readings, with_zone
from opsim_contracts.wire import format_instant, suggestion

_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
_BOOLEANS = {"true": True, "false": False}
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(0|[1-9]\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+|(?=[{mark}]\d))"
        rf"([{mark}]\d+)?([eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans("\u2212\u00a0\u202f\u2019", "-  '")
_WITH_UNIT = re.compile(r"[^\w\s]{0,2} ?\d[\d.,]*( ?[^\w\s]{1,2}|ms|s| [A-Za-z]{1,3})?")
_OTHER_DATE = re.compile(
    r"(\d{1,2}([-/.])\d{1,2}\2\d{4}|\d{1,2}/\d{1,2}/\d\d|\d{4}([-/.])\d{1,2}\3\d{1,2}"
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ,]+\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})([T, ]+\d{1,2}:.*)?"
)
_ISO = "ISO 8601"
_NAMES_A_DATE = re.compile(r"(?i:(^|[_ ])(date|day|at|timestamp))$|[a-z](Date|At)$")


class Cell(NamedTuple):
    line: int
    text: str


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text.translate(_TYPOGRAPHY)) for pattern in _NUMBERS.values())


def typed_rows(
    columns: dict[str, list[Cell]],
    separator: str,
    decimal: str | None,
    date_format: str | None,
    text: Collection[str],
) -> list[Row]:
    if unknown := [name for name in text if name not in columns]:
        raise ValueError(f"it has no column {quote(unknown[0])}; {suggestion(unknown[0], columns)}")
    numeric = {name: cells for name, cells in columns.items() if name not in text}
    numeric = {name: cells for name, cells in numeric.items() if _holds_numbers(name, cells)}
    mark = decimal or _decimal_mark([c for cells in numeric.values() for c in cells], separator)
    typed: list[list[Any]] = []
    for name, cells in columns.items():
        if name in numeric:
            numbers = [_number(cell, mark) for cell in cells]
            whole = all(type(number) is not float for number in numbers)
            typed.append([n if whole or n is None else float(n) for n in numbers])
        elif name in text:
            typed.append([cell.text or None for cell in cells])
        else:
            typed.append(_non_numeric(cells, date_format))
    return [dict(zip(columns, values, strict=True)) for values in zip(*typed, strict=True)]


def _holds_numbers(name: str, cells: list[Cell]) -> bool:
    given = [cell for cell in cells if cell.text.lower() not in _MISSING]
    if any(re.fullmatch(r"0\d+", cell.text) for cell in given):  # codes, such as 00420
        return False
    others = [cell for cell in given if not is_number(cell.text)]
    with_units = sum(
        bool(_WITH_UNIT.fullmatch(cell.text)) and cell.text.count(".") < 2 for cell in others
    )
    if others and 2 * (len(given) - len(others) + with_units) >= len(given):
        line, text = others[0]
        raise ValueError(
            f"line {line}: {quote(text)} in the column {quote(name)} is not a plain number; "
            "correct it, or keep the column as text with --text"
        )
    are_day_numbers = given and all(
        re.fullmatch(r"[34]\d{4}([.,]\d+)?", cell.text) for cell in given
    )
    if are_day_numbers and _NAMES_A_DATE.search(name):
        raise ValueError(
            f"line {given[0].line}: {given[0].text} in the column {quote(name)} looks like a "
            "spreadsheet's day number; save it as a date, or rename the column"
        )
    return bool(given) and not others


def _decimal_mark(cells: list[Cell], separator: str) -> str:
    """The mark that the file's unambiguous numbers use. 1,234 alone could be either."""
    evidence: dict[str, Cell] = {}
    ambiguous = []
    for cell in cells:
        text = cell.text.translate(_TYPOGRAPHY)
        marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text)]
        if len(marks) == 1:
            evidence.setdefault(marks[0], cell)
        elif "," in text or ("." in text and separator != ","):
            ambiguous.append(cell)
    if len(evidence) == 2:
        both = " and ".join(f"{text} on line {line}" for line, text in evidence.values())
        raise ValueError(f"it has both decimal marks, in {both}; keep to one, or use --text")
    if ambiguous and not evidence:
        line, text = ambiguous[0]
        problem = f"{text} could hold a decimal mark or a thousands separator"
        raise ValueError(f"line {line}: {problem}; give --decimal . or --decimal ,")
    return next(iter(evidence), ".")


def _number(cell: Cell, mark: str) -> int | float | None:
    if cell.text.lower() in _MISSING:
        return None
    text = cell.text.translate(_TYPOGRAPHY)
    if _NUMBERS[mark].fullmatch(text):
        text = re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")
        if math.isfinite(float(text)):
            return int(text) if text.lstrip("+-").isdigit() else float(text)
    raise ValueError(f"line {cell.line}: {cell.text} is no number with the decimal mark {mark!r}")


def _non_numeric(cells: list[Cell], date_format: str | None) -> list[Any]:
    given = [cell for cell in cells if cell.text.lower() not in _MISSING]
    if given and all(cell.text.lower() in _BOOLEANS for cell in given):
        return [_BOOLEANS.get(cell.text.lower()) for cell in cells]
    # Here NA stays, since it may well be North America.
    return dates_in(cells, date_format) or [cell.text or None for cell in cells]


def dates_in(cells: list[Cell], date_format: str | None) -> list[str | None] | None:
    """The cells in ISO 8601, if they are dates. Only one reading may fit the whole column."""
    given = [cell for cell in cells if cell.text.lower() not in _MISSING]
    dates = sum(bool(ISO_TIME.fullmatch(c.text) or _OTHER_DATE.fullmatch(c.text)) for c in given)
    if 2 * dates <= len(given):
        return None
    parsed = {cell: _parse_date(cell.text, date_format) for cell in given}
    fitting: set[str] | None = None
    for cell, by_format in parsed.items():
        if _ISO not in by_format:
            fitting = set(by_format) if fitting is None else fitting & set(by_format)
            if not fitting:
                raise _date_error(cell, "cannot be read as a date")
    written = {}
    for cell, by_format in parsed.items():
        possible = {by_format[each] for each in by_format.keys() & {_ISO, *(fitting or ())}}
        if len(possible) > 1:
            raise _date_error(cell, "could have the day or the month first")
        written[cell] = possible.pop()
    return [written.get(cell) for cell in cells]


def _parse_date(text: str, date_format: str | None) -> dict[str, str]:
    """`text` in ISO 8601, under each format that fits it."""
    with contextlib.suppress(ValueError, OverflowError):
        if ISO_TIME.fullmatch(text):
            instants = {_ISO: datetime.fromisoformat(text)}
        elif date_format:
            instants = {date_format: datetime.strptime(text, date_format)}  # noqa: DTZ007
        else:
            instants = readings(text)
        length = None if ":" in text else len("2026-09-01")
        return {name: format_instant(with_zone(at))[:length] for name, at in instants.items()}
    return {}


def _date_error(cell: Cell, problem: str) -> ValueError:
    advice = "give --date-format, such as %d/%m/%Y"
    return ValueError(f"line {cell.line}: {quote(cell.text)} {problem}; {advice}")
