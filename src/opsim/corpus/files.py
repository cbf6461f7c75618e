"""Reads corpus files. Profiles write a strategy the same way, and share that part."""

from datetime import datetime
from typing import Any

import attrs

from opsim.corpus.appended import read_line, read_parts
from opsim.corpus.encoding import decode_value
from opsim.corpus.gaps import HANDLE
from opsim.corpus.keys import ABSENT
from opsim.corpus.raising import RecordedError
from opsim.corpus.strategies import (
    Field,
    KeyLookup,
    NearestMatch,
    Random,
    RecordedReplay,
    Sequential,
    Strategy,
)
from opsim.documents import (
    StrPath,
    as_list,
    as_mapping,
    as_versioned,
    errors_of,
    parse_document,
    parse_json,
)
from opsim.json_text import dump_json
from opsim_contracts.constraints import quote
from opsim_contracts.wire import BY_HAND, camel_case, fold, suggestion

_STRATEGIES: dict[str, tuple[Any, set[str]]] = {
    "sequential": (Sequential, {"at_end"}),
    "key-lookup": (KeyLookup, {"fields"}),
    "random": (Random, set()),
    "recorded-replay": (RecordedReplay, {"fields", "at_end"}),
    "nearest-match": (NearestMatch, {"fields", "threshold"}),
}


@attrs.frozen
class Choice:
    """How one method picks its answers."""

    strategy: Strategy
    fall_through: bool = False


@attrs.frozen(kw_only=True)
class _StrategySpec:
    name: str
    fields: Any = None
    at_end: str | None = None
    threshold: float | None = None
    fall_through: bool = False


@attrs.frozen(kw_only=True)
class _FieldSpec:
    path: str
    by: str = "exact"
    weight: float = 1


@attrs.frozen(kw_only=True)
class _ErrorSpec:
    type: str
    message: str = ""
    args: Any = None
    fields: Any = None


@attrs.frozen(kw_only=True)
class FileEntry:
    scenario: str | None = None
    tenant: str | None = None
    key: Any = None
    input: Any = None
    output: Any = None
    error: Any = None
    awaited: bool = False
    recorded_at: datetime | None = None


Methods = dict[str, tuple[Choice | None, list[FileEntry]]]
"""Each method's strategy, if the file names one, and its entries."""


@attrs.frozen(kw_only=True)
class _MethodSpec:
    strategy: Any = None
    entries: Any


@attrs.frozen(kw_only=True)
class _FileSpec:
    version: int
    captured: Any = None
    methods: Any


def read_choice(value: Any) -> Choice:
    """Read a strategy, written as `sequential` or `{name: key-lookup, fields: [plan]}`."""
    spec = BY_HAND.read(
        {"name": value} if isinstance(value, str) else value, _StrategySpec, name="strategy"
    )
    name = next((name for name in _STRATEGIES if fold(name) == fold(spec.name)), None)
    if name is None:
        raise ValueError(
            f"{quote(spec.name)} is not a strategy; {suggestion(spec.name, _STRATEGIES)}"
        )
    cls, allowed = _STRATEGIES[name]
    options = {
        "fields": spec.fields,
        "at_end": spec.at_end and spec.at_end.lower(),
        "threshold": spec.threshold,
    }
    options = {option: given for option, given in options.items() if given is not None}
    if unused := options.keys() - allowed:
        raise ValueError(f"the strategy {name} takes no {camel_case(min(unused))}")
    fields = as_list(options.pop("fields", None))
    if cls is NearestMatch:
        fields = [field if isinstance(field, str) else _field(field) for field in fields]
    try:
        return Choice(cls(*fields, **options), spec.fall_through)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the strategy {name}: {error}") from None


def _with_plain_floats(value: Any) -> Any:
    """Turn each `Number` into a float, which is what a strategy's options take."""
    return parse_json(dump_json(value).decode())


def _field(value: Any) -> Field:
    spec = BY_HAND.read(value, _FieldSpec, name="a field of the strategy")
    return Field(spec.path, spec.by.lower(), spec.weight)  # type: ignore[arg-type]


def read_corpus_file(path: StrPath, *, exact: bool = False) -> Methods:
    """With `exact`, a number such as `10.10` keeps its digits."""
    text, lines = read_parts(path)
    document = as_versioned(path, parse_document(path, text, exact=exact), _FileSpec)
    with errors_of(path):
        named = as_mapping(document.methods, "methods")
    methods = {name: _method(path, name, value) for name, value in named.items()}
    for number, line in enumerate(lines, 1):
        with errors_of(path, f"appended call {number}"):
            call = read_line(line, exact=exact)
            if (name := str(call["method"])) not in methods:
                methods[name] = read_choice(call["strategy"]), []
            methods[name][1].append(_entry(call["entry"]))
    return methods


def _method(path: StrPath, name: str, value: Any) -> tuple[Choice | None, list[FileEntry]]:
    with errors_of(path, name):
        spec = BY_HAND.read({"entries": value} if isinstance(value, list) else value, _MethodSpec)
        choice = None if spec.strategy is None else read_choice(_with_plain_floats(spec.strategy))
    entries = []
    for number, entry in enumerate(as_list(spec.entries), 1):
        with errors_of(path, f"{name}, entry {number}"):
            entries.append(_entry(entry))
    return choice, entries


def issued_in(methods: Methods) -> set[str]:
    """The UUIDs and placeholders that a recorded reply held before any call did."""
    recordings = [
        entry for _, entries in methods.values() for entry in entries if entry.recorded_at
    ]
    sent: set[str] = set()
    issued: set[str] = set()
    for entry in sorted(recordings, key=lambda entry: entry.recorded_at.timestamp()):  # type: ignore[union-attr]
        sent.update(HANDLE.findall(repr(entry.input)))
        issued.update(set(HANDLE.findall(repr(entry.output))) - sent)
    return issued


def _entry(value: Any) -> FileEntry:
    if isinstance(value, dict) and type(value.get("tenant")) is int:  # as in `sim.tenant(42)`
        value = value | {"tenant": str(value["tenant"])}
    entry = BY_HAND.read(value, FileEntry)
    if entry.error is None and "output" not in map(fold, value):
        raise ValueError("give an output (`output: null` for none) or an error")
    if entry.error is not None and entry.output is not None:
        raise ValueError("give an output or an error, not both")
    return attrs.evolve(
        entry,
        key=decode_value(entry.key),
        input=decode_value(entry.input),
        output=decode_value(entry.output) if entry.error is None else ABSENT,
        error=None if entry.error is None else _error(entry.error),
    )


def _error(value: Any) -> RecordedError:
    spec = BY_HAND.read(
        {"type": value} if isinstance(value, str) else value, _ErrorSpec, name="error"
    )
    arguments = None if spec.args is None else tuple(as_list(decode_value(spec.args)))
    fields = as_mapping(decode_value(spec.fields), "error.fields")
    return RecordedError(spec.type, spec.message, arguments, fields)
