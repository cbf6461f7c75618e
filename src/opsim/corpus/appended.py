"""The lines that a capture appends to its file, one for each call, until it is saved."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opsim.documents import MAX_BYTES, decoded, parse_json, read_bytes
from opsim.json_text import dump_json

# In YAML, each is a document of its own. No line of a captured document starts like this.
_MARK = "--- "
_START = f'\n{_MARK}{{"run":'
_LINE = re.compile(r".+")


def as_line(run: str, method: str, strategy: Any, entry: dict[str, Any]) -> str:
    call = {"run": run, "method": method, "strategy": strategy, "entry": entry}
    return f"{_MARK}{dump_json(call).decode()}\n"


def read_line(line: str, *, exact: bool = True) -> dict[str, Any]:
    """Parse a line that `as_line` made. Raises ValueError for any other."""
    call = parse_json(line.removeprefix(_MARK), exact=exact)
    if not isinstance(call, dict) or call.keys() != {"run", "method", "strategy", "entry"}:
        raise ValueError("it is not a call that opsim appended")
    return call


def run_of(line: str) -> str:
    """The id of the capture that appended it, without the cost of parsing it."""
    return line[len(_START) :].partition('"')[0]


def read_parts(path: str | os.PathLike[str]) -> tuple[str, Iterator[str]]:
    """A file's document, and the lines after it."""
    text = decoded(path, _whole_lines(read_bytes(path)))
    end = text.find(_START) + 1 or len(text)
    return text[:end], _lines(text, end)


def _lines(text: str, start: int) -> Iterator[str]:
    for match in _LINE.finditer(text, start):
        if line := match[0].rstrip():
            yield f"{line}\n"


def _whole_lines(data: bytes) -> bytes:
    """Drop a last line that a kill cut short. That call was never answered."""
    start = data.rfind(b"\n") + 1
    last = data[start:]
    if start and last and _START.encode().startswith(b"\n" + last[: len(_START) - 1]):
        try:
            read_line(last.decode())
        except ValueError:
            return data[:start]
    return data


def append(path: Path, line: str) -> None:
    """Raises OSError, or ValueError if the file is full."""
    data = line.encode()
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        if os.pread(file.fileno(), 1, size - 1) != b"\n":  # a write was cut short
            file.seek(0)
            kept = _whole_lines(file.read())
            size = file.seek(file.truncate(len(kept)))
            data = data if kept.endswith(b"\n") else b"\n" + data
        if size + len(data) > MAX_BYTES:
            raise ValueError(f"the file would pass {MAX_BYTES // 2**20} MiB; capture less")
        file.write(data)
