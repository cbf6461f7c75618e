"""Reads exemplars from CSV and JSON Lines. A file that could mean two things is refused."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from opsim.data.catalogue.cells import Cell, dates_in, is_number, typed_rows
from opsim.data.catalogue.envelope import ISO_TIME, MAX_FIELDS, Row
from opsim.documents import DocumentError, parse_json, read_text
from opsim_contracts.constraints import quote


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
    content = read_text(path)
    try:
        return list(_json_lines(content).values())
    except ValueError as error:
        raise DocumentError(path, error) from None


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
