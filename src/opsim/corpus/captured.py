"""Reads and writes a captured file: sorted to diff well, with a checksum to detect edits."""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from opsim.corpus.appended import read_parts
from opsim.documents import VERSION, DocumentError, is_json_file, parse_document
from opsim.json_text import dump_json
from opsim.values import freeze

Row = dict[str, Any]


class UnparsedRow(NamedTuple):
    """An entry of a YAML document that is kept as text, since parsing YAML is slow."""

    labels: tuple[str, str]
    text: str


Section = tuple[str, Any, Iterable[Row | UnparsedRow]]
"""A method's name, its strategy and its entries."""

_CHECKSUM = re.compile(r"(?<=sha256-)[0-9a-f]{16}")
_NO_CHECKSUM = "0" * 16
_VERSION = re.compile(rf'(\{{\s*")?version"?: {VERSION}\b')
# Any other text is quoted, so that no YAML reader can take it for a number, a date or a boolean.
_BARE = re.compile(r"[A-Za-z_/$][\w ./-]*(?<! )", re.ASCII)
_YAML_WORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off"})
_NOT_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_MAX_SIMPLE_KEY = 200
# If its checksum holds, a document has the layout that `_yaml_pieces` gave it, with each scalar on
# one line. So these patterns can split it.
_METHOD = re.compile(r"\n(?=  [^ :])")
_ENTRIES, _ENTRY = "\n    entries:", "\n    - "
_LABELS = re.compile(r"(?:scenario: (.*)\n +)?(?:tenant: (.*)\n)?")


def read_captured(path: Path) -> tuple[str, Iterator[str]]:
    """The document and the appended lines of a file that may be rewritten. Raises for any other."""
    text, lines = read_parts(path) if path.exists() else ("", iter(()))
    if not (text := text.replace("\r\n", "\n")).strip():
        return "", lines
    if not (checksum := _CHECKSUM.search(text)) or checksum[0] != _checksum_of(
        _CHECKSUM.sub(_NO_CHECKSUM, text, count=1)
    ):
        raise DocumentError(
            path,
            "it was written or edited by hand, and capturing would overwrite that; "
            "capture to another file, or delete this one",
        )
    if not _VERSION.match(text):
        raise DocumentError(path, "a later opsim captured it; capture to another file")
    return text, lines


def methods_in(path: Path, document: str) -> dict[str, Any]:
    """Each method's `strategy` and `entries`, in a document that `read_captured` gave."""
    if is_json_file(path) or not document:
        return parse_document(path, document, exact=True)["methods"] if document else {}
    sections = [section.partition(_ENTRIES) for section in _METHOD.split(document[:-1])[1:]]
    heads = "\n".join(head for head, _, _ in sections)
    methods: dict[str, Any] = parse_document(path, heads or "{}")

    @functools.cache
    def label(text: str | None) -> str:
        return str(parse_document(path, text)) if text else ""

    def unparsed(text: str) -> UnparsedRow:
        scenario, tenant = _LABELS.match(text).groups()  # type: ignore[union-attr]
        return UnparsedRow((label(scenario), label(tenant)), text)

    for method, (_, _, entries) in zip(methods.values(), sections, strict=True):
        method["entries"] = list(map(unparsed, entries.split(_ENTRY)[1:]))
    return methods


def labels_of(row: Row | UnparsedRow) -> tuple[str, str]:
    """Its scenario and its tenant."""
    if isinstance(row, UnparsedRow):
        return row.labels
    return row.get("scenario", ""), row.get("tenant", "")


def parse_rows(path: Path, rows: Sequence[Row | UnparsedRow]) -> list[Row]:
    text = "".join(_ENTRY + row.text for row in rows if isinstance(row, UnparsedRow))
    read = iter(parse_document(path, text or "[]", exact=True))
    return [next(read) if isinstance(row, UnparsedRow) else row for row in rows]


def document_text(path: Path, sections: Iterable[Section]) -> list[str]:
    """The file's text, in pieces. Entries are converted one at a time, to save memory."""
    head, *pieces = _json_pieces(sections) if is_json_file(path) else _yaml_pieces(sections)
    return [_CHECKSUM.sub(_checksum_of(head, *pieces), head), *pieces]


def _json_pieces(sections: Iterable[Section]) -> Iterator[str]:
    def indented(value: Any, depth: int) -> str:
        return dump_json(value, indent=True).decode().replace("\n", "\n" + "  " * depth)

    yield f'{{\n  "version": {VERSION},\n  "captured": "sha256-{_NO_CHECKSUM}",\n  "methods": {{'
    for place, (name, strategy, rows) in enumerate(sections):
        yield f"{',' * bool(place)}\n    {indented(name, 0)}: {{"
        yield f'\n      "strategy": {indented(strategy, 3)},\n      "entries": ['
        for number, row in enumerate(rows):
            yield f"{',' * bool(number)}\n        {indented(row, 4)}"
        yield "\n      ]\n    }"
    yield "\n  }\n}\n"


def _yaml_pieces(sections: Iterable[Section]) -> Iterator[str]:
    yield f"version: {VERSION}\ncaptured: sha256-{_NO_CHECKSUM}\nmethods:"
    end = " {}\n"
    for name, strategy, rows in sections:
        yield f"\n  {_yaml({name: {'strategy': strategy}}, '  ')}{_ENTRIES}"
        for row in rows:
            yield _ENTRY + (row.text if isinstance(row, UnparsedRow) else _yaml(row, "      "))
        end = "\n"
    yield end


def _yaml(value: Any, indent: str) -> str:
    """`indent` is for all lines but the first. ruamel.yaml would take 1 ms for each entry."""
    if isinstance(value, dict) and value:
        return f"\n{indent}".join([_yaml_field(*field, indent) for field in value.items()])
    if isinstance(value, list) and value:
        return f"\n{indent}".join([f"- {_yaml(item, indent + '  ')}" for item in value])
    if isinstance(value, str) and _BARE.fullmatch(value) and value.lower() not in _YAML_WORDS:
        return value
    return _NOT_IN_YAML.sub(lambda odd: f"\\u{ord(odd[0]):04x}", dump_json(value).decode())


def _yaml_field(name: str, value: Any, indent: str) -> str:
    key = _yaml(name, "")
    key = key if len(key) <= _MAX_SIMPLE_KEY else f"? {key}\n{indent}"
    if not (isinstance(value, dict | list) and value):
        return f"{key}: {_yaml(value, '')}"
    indent += "  " * isinstance(value, dict)
    return f"{key}:\n{indent}{_yaml(value, indent)}"


def _by_call(rows: list[Row]) -> dict[Any, list[Row]]:
    calls = defaultdict(list)
    for row in rows:
        calls[_call_identity(row)].append(row)
    return calls


def _call_identity(row: Row) -> Any:
    return row.get("tenant"), freeze(row["input"])


def merge_recaptured(old: list[Row], new: list[Row], *, whole_scenario: bool) -> list[Row]:
    """Replace `old` rows by `new` ones: all of them, or only those of calls that were made again.

    A row that did not change keeps its `recordedAt`.
    """
    unmatched, rows, changed = _by_call(old), [], False
    for row in new:
        earlier = unmatched[_call_identity(row)].pop(0) if unmatched[_call_identity(row)] else {}
        same = freeze(earlier | {"recordedAt": ""}) == freeze(row | {"recordedAt": ""})
        rows.append(earlier if same else row)
        changed |= not same
    if not changed and not (whole_scenario and any(unmatched.values())):
        return old  # even if concurrent calls came in another order this time
    if whole_scenario:
        return rows
    recaptured = _by_call(new)
    repeats = [row for call in recaptured for row in unmatched[call]]
    return [row for row in old if _call_identity(row) not in recaptured] + rows + repeats


def _checksum_of(*pieces: str) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece.encode())
    return digest.hexdigest()[:16]


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Parallel test workers share a file. Its folder is locked, since the file gets replaced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
