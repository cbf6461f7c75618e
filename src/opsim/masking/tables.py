"""Gives the cells of a table the names of their columns: in CSV, and in a list of rows."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opsim.masking.names import secrecy_of

_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 30
_LINE = re.compile(r"[^\r\n\ufeff]+")
_COLUMN_NAME = re.compile(r"[^\W\d][\w./()*#-]{0,63}+(?: [\w./()*#-]{1,32}+){0,3}")

Span = tuple[int, int]


def cells_in(text: str, is_wanted: Callable[[str], object]) -> Iterator[tuple[str, int, int]]:
    """The column's name, the start and the end of each cell in the wanted columns.

    The csv module would not say where a cell is, and the rest of the text must keep its bytes.
    """
    lines = _LINE.finditer(text) if "\n" in text or "\r" in text else ()
    for line in itertools.islice(lines, _MAX_LINES_ABOVE_HEADER):
        separator = max(_SEPARATORS, key=line[0].count)
        if separator not in line[0] or len(line[0]) > 2**13:
            continue
        rows = _rows(text, line.start(), line.end(), separator)
        names = [text[start:end] for start, end in next(rows, [])]
        wanted = [column for column, name in enumerate(names) if name and is_wanted(name)]
        if wanted and _is_header([name for name in names if name]):
            for row in _rows(text, line.end(), len(text), separator):
                for column in wanted if len(row) > 1 else ():
                    if column < len(row) and text[slice(*row[column])].strip("-:+"):  # not a ruler
                        yield names[column], *row[column]
            return


def column_names(rows: Sequence[Any]) -> Sequence[str]:
    """The first row, if it names a secret's column, as in the values of a spreadsheet."""
    if len(rows) < 2 or not all(type(row) is list and len(row) <= len(rows[0]) for row in rows):
        return ()
    names: list[str] = rows[0]
    is_header = all(type(name) is str for name in names) and _is_header(names)
    # Two columns may as well be a name and its value, as headers are.
    return names if is_header and len(names) > 2 and any(map(secrecy_of, names)) else ()


def _is_header(cells: Sequence[str]) -> bool:
    names = sum(bool(_COLUMN_NAME.fullmatch(cell)) for cell in cells)
    return names >= 2 and names > 0.7 * len(cells)


def _rows(text: str, start: int, end: int, separator: str) -> Iterator[list[Span]]:
    row = []
    for cell in _cell_pattern(separator).finditer(text, start, end):
        if cell["quoted"] is not None:
            row.append(cell.span("quoted"))
        else:
            row.append((cell.start("bare"), cell.start("bare") + len(cell["bare"].rstrip())))
        if cell["end"] != separator:
            yield row
            row = []


@functools.cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    return re.compile(
        rf' *+(?:"(?P<quoted>(?:[^"]|""){{0,8192}}+)" *+|(?P<bare>[^{separator}\r\n]*+))'
        rf"(?P<end>[{separator}]|[\r\n]++|\Z)"
    )
