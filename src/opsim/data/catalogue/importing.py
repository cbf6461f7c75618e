"""Reads exemplars from CSV and JSON Lines. Where a file could mean two things, it says so."""

import csv
import io
import json
import math
import os
import re
from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from contracts.constraints import quote
from contracts.wire import format_instant, suggestion
from opsim.data.catalogue.envelope import ISO_TIME, Row
from opsim.documents import DocumentError, parse_json, read_text

_GAPS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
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


class _Cell(NamedTuple):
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

    For CSV, `decimal` is "." or ",", `date_format` is for `strptime`, and the columns in `text`
    are kept as they are written.
    """
    content = read_text(path)
    try:
        if (
            Path(path).suffix.lower() in (".jsonl", ".ndjson", ".json")
            or content.lstrip()[:1] == "{"
        ):
            rows = _json_lines(content)
        else:
            rows = _typed_rows(*_table(content), decimal, date_format, text)
        if not rows:
            raise ValueError("it holds no exemplars")
    except (ValueError, csv.Error) as error:
        raise DocumentError(path, error) from None
    return rows


def _json_lines(content: str) -> list[Row]:
    rows = []
    for number, line in enumerate(io.StringIO(content, newline=None), 1):
        if line.strip():
            try:
                rows.append(parse_json(line))
                json.dumps(rows[-1], allow_nan=False, ensure_ascii=False).encode()
            except ValueError as error:
                raise ValueError(f"line {number}: {error}; give one JSON object a line") from None
            if not isinstance(rows[-1], dict):
                raise ValueError(f"line {number} is not an object; give one JSON object a line")
    return rows


def _records(content: str, separator: str) -> list[list[_Cell]]:
    stream = io.StringIO(content, newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        records = [[_Cell(reader.line_num, text.strip()) for text in record] for record in reader]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; check its quotes") from None
    return [record for record in records if _filled(record)]


def _filled(record: list[_Cell]) -> int:
    return sum(bool(cell.text) for cell in record)


def _is_number(text: str) -> bool:
    return any(pattern.fullmatch(text.translate(_TYPOGRAPHY)) for pattern in _NUMBERS.values())


def _table(content: str) -> tuple[dict[str, list[_Cell]], str]:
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
    fullest = max(map(_filled, records))
    # Rows above the header are titles and notes: shorter than the table, or mostly empty.
    start = next(
        (n for n, r in enumerate(records) if len(r) >= width and 2 * _filled(r) > fullest), 0
    )
    header, *body = records[start:]
    names = [cell.text for cell in header]
    if odd := [name for name in names if _is_number(name) or ISO_TIME.fullmatch(name)]:
        raise ValueError(
            f"line {header[0].line} should name the columns, but holds {quote(odd[0])}; "
            f"add a header of {width} names, and quote any cell with {separator!r} in it"
        )
    named = max(index for index, name in enumerate(names) if name) + 1
    for record in body:
        line = record[0].line
        if len(record) < named or _filled(record[named:]):
            raise ValueError(f"line {line} has {len(record)} cells, but the header has {named}")
        if [cell.text for cell in record] == names:
            raise ValueError(f"line {line} repeats the header; remove it")
    if body:
        _refuse_footer(body[-1], named)
    columns: dict[str, list[_Cell]] = {}
    for index, name in enumerate(names[:named]):
        cells = [record[index] for record in body]
        if name in columns or (not name and _filled(cells)):
            raise ValueError(f"line {header[0].line}: column {index + 1} needs a name of its own")
        if name:
            columns[name] = cells
    return columns, separator


def _refuse_footer(last: list[_Cell], width: int) -> None:
    line, text = next(cell for cell in last if cell.text)
    note = width > 2 and _filled(last) == 1 and " " in text and not ISO_TIME.fullmatch(text)
    if note or re.fullmatch(r"(grand )?totals?:?|sum|average|mean", text.lower()):
        raise ValueError(f"line {line} looks like a footer ({quote(text)}); remove it")


def _typed_rows(
    columns: dict[str, list[_Cell]],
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
            typed.append(_words(cells, date_format))
    return [dict(zip(columns, values, strict=True)) for values in zip(*typed, strict=True)]


def _holds_numbers(name: str, cells: list[_Cell]) -> bool:
    given = [cell for cell in cells if cell.text.lower() not in _GAPS]
    if any(re.fullmatch(r"0\d+", cell.text) for cell in given):  # codes, such as 00420
        return False
    others = [cell for cell in given if not _is_number(cell.text)]
    dressed = sum(
        bool(_WITH_UNIT.fullmatch(cell.text)) and cell.text.count(".") < 2 for cell in others
    )
    if others and 2 * (len(given) - len(others) + dressed) >= len(given):
        line, text = others[0]
        raise ValueError(
            f"line {line}: {quote(text)} in the column {quote(name)} is not a plain number; "
            "correct it, or keep the column as text with --text"
        )
    return bool(given) and not others


def _decimal_mark(cells: list[_Cell], separator: str) -> str:
    """The mark that the file's unambiguous numbers use. 1,234 alone could be either."""
    evidence: dict[str, _Cell] = {}
    doubtful = []
    for cell in cells:
        text = cell.text.translate(_TYPOGRAPHY)
        marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text)]
        if len(marks) == 1:
            evidence.setdefault(marks[0], cell)
        elif "," in text or ("." in text and separator != ","):
            doubtful.append(cell)
    if len(evidence) == 2:
        both = " and ".join(f"{text} on line {line}" for line, text in evidence.values())
        raise ValueError(f"it has both decimal marks, in {both}; keep to one, or use --text")
    if doubtful and not evidence:
        line, text = doubtful[0]
        problem = f"{text} could hold a decimal mark or a thousands separator"
        raise ValueError(f"line {line}: {problem}; give --decimal . or --decimal ,")
    return next(iter(evidence), ".")


def _number(cell: _Cell, mark: str) -> int | float | None:
    if cell.text.lower() in _GAPS:
        return None
    text = cell.text.translate(_TYPOGRAPHY)
    if _NUMBERS[mark].fullmatch(text):
        text = re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")
        if math.isfinite(float(text)):
            return int(text) if text.lstrip("+-").isdigit() else float(text)
    raise ValueError(f"line {cell.line}: {cell.text} is no number with the decimal mark {mark!r}")


def _words(cells: list[_Cell], date_format: str | None) -> list[Any]:
    given = [cell for cell in cells if cell.text.lower() not in _GAPS]
    if given and all(cell.text.lower() in _BOOLEANS for cell in given):
        return [_BOOLEANS.get(cell.text.lower()) for cell in cells]
    dates = sum(bool(ISO_TIME.fullmatch(c.text) or _OTHER_DATE.fullmatch(c.text)) for c in given)
    if 2 * dates > len(given):
        return [None if c.text.lower() in _GAPS else _time(c, date_format) for c in cells]
    return [cell.text or None for cell in cells]  # here, NA may well be North America


def _time(cell: _Cell, date_format: str | None) -> str:
    try:
        if ISO_TIME.fullmatch(cell.text):
            instant = datetime.fromisoformat(cell.text)
        else:
            instant = datetime.strptime(cell.text, date_format or "")  # noqa: DTZ007
    except ValueError:
        raise ValueError(
            f"line {cell.line}: {quote(cell.text)} is not a date like 2026-09-01; "
            "say how to read it, as in --date-format %d/%m/%Y"
        ) from None
    written = format_instant(instant.replace(tzinfo=instant.tzinfo or UTC))
    return written if ":" in cell.text else written[:10]
