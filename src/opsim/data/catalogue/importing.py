"""Reads exemplars from CSV and JSON Lines. A file that could mean two things is refused."""

import contextlib
import csv
import io
import json
import math
import os
import re
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from opsim.data.catalogue.envelope import ISO_TIME, MAX_FIELDS, Row
from opsim.documents import DocumentError, errors_of, parse_json, read_text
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


def read_exemplars(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    date_format: str | None = None,
    text: Collection[str] = (),
) -> list[Row]:
    """Read `.jsonl`, `.ndjson` and `.json` as JSON Lines, and any other file as CSV.

    `decimal` is "." or ",", `date_format` is for `strptime`, and the columns in `text` are kept
    as they are written.
    """
    content = read_text(path)
    try:
        if (
            Path(path).suffix.lower() in (".jsonl", ".ndjson", ".json")
            or content.lstrip()[:1] == "{"
        ):
            rows = _with_dates_parsed(_json_lines(content), date_format, text)
        else:
            rows = typed_rows(*_table(content), decimal, date_format, text)
        if not rows:
            raise ValueError("it holds no exemplars")
    except (ValueError, csv.Error) as error:
        raise DocumentError(path, error) from None
    return rows


def read_stored(path: Path) -> list[Row]:
    """A catalogue's own exemplars, whose types were settled when they were imported."""
    with errors_of(path):
        return list(_json_lines(read_text(path)).values())


def _json_lines(content: str) -> dict[int, Row]:
    rows = {}
    for number, line in enumerate(io.StringIO(content, newline=None), 1):
        if line.strip():
            try:
                rows[number] = parse_json(line)
                json.dumps(rows[number], allow_nan=False, ensure_ascii=False).encode()
            except ValueError as error:
                raise ValueError(f"line {number}: {error}; give one JSON object a line") from None
            if not isinstance(rows[number], dict):
                raise ValueError(f"line {number} is not an object; give one JSON object a line")
    return rows


def _with_dates_parsed(
    rows: dict[int, Row], date_format: str | None, text: Collection[str]
) -> list[Row]:
    """JSON has its own types, but measures and dates that came as strings would never be varied."""
    columns: dict[str, list[Cell]] = {}
    for line, row in rows.items():
        for name, value in row.items():
            if isinstance(value, str) and name not in text:
                columns.setdefault(name, []).append(Cell(line, value))
    for name, cells in columns.items():
        if all(is_number(cell.text) for cell in cells) and any("." in c.text for c in cells):
            problem = f"{quote(name)} is the string {quote(cells[0].text)}"
            raise ValueError(f"line {cells[0].line}: {problem}; unquote it, or keep it with --text")
        if not all(ISO_TIME.fullmatch(cell.text) for cell in cells):
            for cell, date in zip(cells, dates_in(cells, date_format) or (), strict=False):
                rows[cell.line][name] = date
    return list(rows.values())


def _records(content: str, separator: str) -> list[list[Cell]]:
    stream = io.StringIO(content, newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        records = [[Cell(reader.line_num, text.strip()) for text in record] for record in reader]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; check its quotes") from None
    return [record for record in records if _count_filled(record)]


def _count_filled(record: list[Cell]) -> int:
    return sum(bool(cell.text) for cell in record)


def _table(content: str) -> tuple[dict[str, list[Cell]], str]:
    """The columns by name, and the separator: the one that splits the most lines alike."""
    lines = [line for line in content[:100_000].splitlines() if line.strip()]

    def regularity(separator: str) -> int:
        widths = Counter(len(record) for record in csv.reader(lines, delimiter=separator))
        return max((count for width, count in widths.items() if width > 1), default=0)

    # The comma comes last, to lose a tie: in a file with another separator it is a decimal mark.
    separator = max("\t;|,", key=regularity) if any(map(regularity, "\t;|,")) else ","
    if not (records := _records(content, separator)):
        return {}, separator
    width = Counter(map(len, reversed(records))).most_common(1)[0][0]
    fullest = max(map(_count_filled, records))
    # Rows above the header are titles and notes: shorter than the table, or mostly empty.
    start = next(
        (n for n, r in enumerate(records) if len(r) >= width and 2 * _count_filled(r) > fullest), 0
    )
    header, *body = records[start:]
    names = [cell.text for cell in header]
    if _count_filled(header) > MAX_FIELDS:
        raise ValueError(f"a pattern has 1 to {MAX_FIELDS} fields, not {_count_filled(header)}")
    if odd := [name for name in names if is_number(name) or ISO_TIME.fullmatch(name)]:
        raise ValueError(
            f"line {header[0].line} should name the columns, but holds {quote(odd[0])}; "
            f"add a header of {width} names, and quote any cell with {separator!r} in it"
        )
    named_width = max(index for index, name in enumerate(names) if name) + 1
    for record in body:
        line = record[0].line
        if len(record) < named_width or _count_filled(record[named_width:]):
            raise ValueError(
                f"line {line} has {len(record)} cells, but the header has {named_width}"
            )
        if [cell.text for cell in record] == names:
            raise ValueError(f"line {line} repeats the header; remove it")
    if body:
        _refuse_footer(body[-1], named_width)
    columns: dict[str, list[Cell]] = {}
    for index, name in enumerate(names[:named_width]):
        cells = [record[index] for record in body]
        if name in columns or (not name and _count_filled(cells)):
            raise ValueError(f"line {header[0].line}: column {index + 1} needs a name of its own")
        if name:
            columns[name] = cells
    return columns, separator


def _refuse_footer(last: list[Cell], width: int) -> None:
    line, text = next(cell for cell in last if cell.text)
    note = width > 2 and _count_filled(last) == 1 and " " in text and not ISO_TIME.fullmatch(text)
    if note or re.fullmatch(r"(grand )?totals?:?|sum|average|mean", text.lower()):
        raise ValueError(f"line {line} looks like a footer ({quote(text)}); remove it")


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


def _given(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.text.lower() not in _MISSING]


def _holds_numbers(name: str, cells: list[Cell]) -> bool:
    given = _given(cells)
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
    given = _given(cells)
    if given and all(cell.text.lower() in _BOOLEANS for cell in given):
        return [_BOOLEANS.get(cell.text.lower()) for cell in cells]
    # Here NA stays, since it may well be North America.
    return dates_in(cells, date_format) or [cell.text or None for cell in cells]


def dates_in(cells: list[Cell], date_format: str | None) -> list[str | None] | None:
    """The cells in ISO 8601, if they are dates. Only one reading may fit the whole column."""
    given = _given(cells)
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
