"""Records real calls in a corpus file. Every call passes through here, and is masked here."""

import contextlib
import heapq
import itertools
import logging
import os
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from opsim.corpus.appended import append, as_line, read_line, run_of
from opsim.corpus.captured import (
    Row,
    Section,
    document_text,
    labels_of,
    locked,
    merge_recaptured,
    methods_in,
    parse_rows,
    read_captured,
)
from opsim.corpus.corpus import Method
from opsim.corpus.encoding import decode_value, encode_value
from opsim.corpus.keys import Key
from opsim.corpus.raising import RecordedError
from opsim.documents import MAX_BYTES, DocumentError, StrPath, too_deep, write_atomically
from opsim.masking import Placeholders, mask, name_of_result, remember
from opsim.values import freeze, plain
from opsim_contracts.wire import format_instant

_MASKED_PARTS = ("key", "input", "output", "error")
_log = logging.getLogger("opsim")

_captured_scenarios: set[tuple[Path, str]] = set()
"""The scenarios that this process has captured. A second simulation in one adds to the first."""
_own_runs: set[str] = set()
"""The ids of this process's captures."""


class _Call(NamedTuple):
    tenant: str
    line: str
    method: Method | None


class Capture:
    """Each call is appended to the file at once, so that no kill loses it. `save` sorts them in.

    A scenario's calls replace all that an earlier run captured for it. Without one, a call
    replaces only the earlier recording of the same call. `strategy` is written to the file for
    the methods that are new to it. Captures that share `placeholders` mask a secret the same way.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        scenario: str | None = None,
        mask_secrets: bool = True,
        placeholders: Placeholders | None = None,
        strategy: str | dict[str, Any] = "recorded-replay",
    ) -> None:
        self.path = Path(path).resolve()
        self._placeholders = (placeholders or Placeholders()) if mask_secrets else None
        remember(os.environ)
        # Masked separately, so that the label does not depend on which secrets have been seen.
        self.scenario = Placeholders().hide_evident(scenario or None)
        self._strategy = strategy
        self._run = f"{os.getpid()}-{secrets.token_hex(4)}"
        self._lock = threading.Lock()
        self._calls: dict[str, list[_Call]] = defaultdict(list)
        self._fields: dict[str, tuple[str, ...]] = {}
        self._problems: dict[str, None] = {}
        self._unsaved = False
        _own_runs.add(self._run)
        read_captured(self.path)  # refuse a curated file now, before any real call is made

    def start(self, *, adding: bool) -> None:
        """Make sure that the file can be written and, unless `adding`, that it holds no call."""
        try:
            with locked(self.path):
                self._create()
                self.path.open("r+b").close()
                document, lines = read_captured(self.path)
        except OSError as error:
            raise DocumentError(self.path, error.strerror) from None
        appended = "".join(lines)
        if not adding and (appended or "entries" in document):
            raise DocumentError(
                self.path,
                "it already holds a capture; delete it, capture to another file, "
                "or give it as the corpus too, to add the calls that it lacks",
            )
        self._unsaved = bool(appended)
        if self._placeholders:
            self._placeholders.avoid(document + appended)

    def record(
        self,
        name: str,
        input: Any,
        output: Any = None,
        *,
        error: BaseException | None = None,
        tenant: str | None = None,
        key: Key | None = None,
        method: Method | None = None,
        at: datetime | None = None,
        awaited: bool = False,
    ) -> None:
        """Never raises: the real call has been made, and its caller must get the result."""
        with self.reporting(name):
            row = unmasked_row(input, output, error, method)
            name, row = self._masked(name, row, name_of_result(name, input, output))
            row = checked_row(row, key, method) | ({"awaited": True} if awaited else {})
            self._fields[name] = key.fields if key else ()
            self._append(name, row, tenant, at, method)

    def record_encoded(self, name: str, input: Any, output: Any, tenant: str | None) -> None:
        """Like `record`, for an input and an output that `encode_value` has already converted."""
        with self.reporting(name):
            self._append(*self._masked(name, {"input": input, "output": output}), tenant)

    @contextlib.contextmanager
    def reporting(self, name: str) -> Iterator[None]:
        """Catch an error in recording a call. It is logged now, and raised by `save`."""
        try:
            yield
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else error
            if (problem := mask(f"a call to {name} was left out: {cause}")) not in self._problems:
                self._problems[problem] = None
                _log.error("%s: %s", self.path, problem)

    def _masked(self, name: str, row: Row, result_name: str = "") -> tuple[str, Row]:
        if too_deep([[[[row]]]]):  # a file nests each entry four levels deep
            raise ValueError("it is nested too deeply")
        if self._placeholders is None:
            return name, row
        names = {"output": result_name}
        return self._placeholders.hide(  # type: ignore[no-any-return]
            lambda walk: (
                walk.value(name, "" if "/" in name else "name"),  # only a path may hold a token
                {part: walk.field(names.get(part, ""), value) for part, value in row.items()},
            )
        )

    def _append(
        self,
        name: str,
        row: Row,
        tenant: str | None,
        at: datetime | None = None,
        method: Method | None = None,
    ) -> None:
        labels = {"scenario": self.scenario, "tenant": tenant}
        row = {label: text for label, text in labels.items() if text is not None} | row
        row["recordedAt"] = format_instant(at or datetime.now(UTC))
        line = as_line(self._run, name, self._strategy_of(name, self._strategy), row)
        with self._lock, locked(self.path):
            self._create()
            append(self.path, line)
            self._calls[name].append(_Call(tenant or "", line, method))
            self._unsaved = True

    def _create(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self.path.stat().st_size > 16:  # more than a byte-order mark and blank lines
                return
        if not read_captured(self.path)[0]:
            write_atomically(self.path, document_text(self.path, []))

    def _strategy_of(self, name: str, otherwise: Any) -> Any:
        fields = self._fields.get(name)
        return {"name": "recorded-replay", "fields": list(fields)} if fields else otherwise

    def save(self, *, append: bool = False) -> None:
        """Sort the calls so far into the file's document. With `append`, they replace nothing."""
        with self._lock:
            if self._unsaved:
                with locked(self.path):
                    self._rewrite(append)
                self._unsaved = False
            problems, self._problems = self._problems, {}
        if problems:
            more = f"; and {len(problems) - 10} more" if len(problems) > 10 else ""
            raise DocumentError(self.path, "; ".join(list(problems)[:10]) + more)

    def _rewrite(self, append: bool) -> None:
        document, lines = read_captured(self.path)
        methods = methods_in(self.path, document)
        running = []
        for line in lines:
            if (run := run_of(line)) == self._run:
                continue
            if _is_running(run):
                running.append(line)  # left for its own capture to sort in
            else:  # its capture was killed
                call = read_line(line)
                first = {"strategy": call["strategy"], "entries": []}
                methods.setdefault(call["method"], first)["entries"].append(call["entry"])
        text = document_text(self.path, self._sections(methods, append)) + running
        if sum(len(piece.encode()) for piece in text) > MAX_BYTES:
            # Too large once indented. The appended lines can stay, since they replay too, unless
            # they were meant to replace older entries.
            if methods and not append:
                raise DocumentError(
                    self.path, f"it would pass {MAX_BYTES // 2**20} MiB; capture less"
                )
            return
        write_atomically(self.path, text)
        if self.scenario:
            _captured_scenarios.add((self.path, self.scenario))
        if append:
            self._calls.clear()

    def _sections(self, methods: dict[str, Any], append: bool) -> Iterator[Section]:
        """Merge this capture's calls into the file's `methods`."""
        whole_scenario = (
            bool(self.scenario) and (self.path, self.scenario) not in _captured_scenarios
        )
        calls: dict[str, list[_Call]] = defaultdict(list)
        for name, made in self._calls.items():
            calls[self._mask_known_secrets(self._settled(name))] += made
        for name in sorted(methods.keys() | calls.keys()):
            before = methods.get(name, {"strategy": self._strategy, "entries": []})
            old = sorted(before["entries"], key=labels_of)
            new: Iterable[Row] = self._rows(name, sorted(calls[name], key=lambda c: c.tenant))
            if not append and (whole_scenario or calls[name]):
                mine = [row for row in old if labels_of(row)[0] == (self.scenario or "")]
                old = [row for row in old if labels_of(row)[0] != (self.scenario or "")]
                if mine:
                    earlier = parse_rows(self.path, mine)
                    new = merge_recaptured(earlier, list(new), whole_scenario=whole_scenario)
                new = sorted(new, key=labels_of)
            rows = heapq.merge(old, new, key=labels_of)
            if first := next(rows, None):
                strategy = self._strategy_of(name, before["strategy"])
                yield name, strategy, itertools.chain([first], rows)

    def _rows(self, name: str, calls: Iterable[_Call]) -> Iterator[Row]:
        """The calls' entries, masked again by what only later calls revealed."""
        for call in calls:
            row = read_line(line := self._settled(call.line))["entry"]
            with self.reporting(name):
                if self._placeholders and self._placeholders.shows_secret(line):
                    row |= {p: self._mask_known_secrets(row[p]) for p in _MASKED_PARTS if p in row}
                    checked_row(row, None, call.method)
                yield row

    def _settled(self, text: str) -> str:
        return self._placeholders.settle(text) if self._placeholders else text

    def _mask_known_secrets(self, value: Any) -> Any:
        return self._placeholders.hide_known(value) if self._placeholders else value


def unmasked_row(
    input: Any, output: Any, error: BaseException | None, method: Method | None
) -> Row:
    """Raises ValueError for an output that would not be read back the same."""
    row = {"input": encode_value(input, tagged=bool(_needs_tags(input, _input_fitter(method))))}
    if error is not None:
        recorded = RecordedError.of(error)
        parts = {"message": recorded.message, "args": recorded.arguments}
        parts |= {"fields": recorded.fields or None}  # type: ignore[dict-item]
        present = {part: value for part, value in parts.items() if value is not None}
        return row | {"error": {"type": recorded.type, **encode_value(present)}}
    fit = _output_fitter(method)
    if (tagged := _needs_tags(output, fit)) is None:
        fit(decode_value(encode_value(output)))  # it may raise a more exact error
        raise ValueError(
            f"its {type(output).__name__} would not come back the same from a file; "
            "annotate the return type more exactly"
        )
    return row | {"output": encode_value(output, tagged=tagged)}


def checked_row(masked: Row, key: Key | None, method: Method | None) -> Row:
    """Add the row's key. Raises ValueError if the row would make the file fail to load."""
    input = _input_fitter(method)(decode_value(masked["input"]))
    if "output" in masked:
        _output_fitter(method)(decode_value(masked["output"]))  # masking can break a validator
    if key:
        # From the masked input, or the key would show the secret and match nothing.
        with contextlib.suppress(LookupError, AttributeError, TypeError, ValueError):
            return {"key": encode_value(key(input))} | masked
    return masked


def _input_fitter(method: Method | None) -> Callable[[Any], Any]:
    return method.fit_input if method else lambda value: value


def _output_fitter(method: Method | None) -> Callable[[Any], Any]:
    return lambda value: method.fit_output(value, from_file=True) if method else value


def _needs_tags(value: Any, fit: Callable[[Any], Any]) -> bool | None:
    """Whether it takes tags for `value` to come back the same. None if even they will not do."""
    nearly_same = None
    for tagged in (False, True):
        with contextlib.suppress(ValueError):
            back = fit(decode_value(encode_value(value, tagged=tagged)))
            if freeze(back) == freeze(value):
                if plain(back) == plain(value):  # which also tells a list from a tuple
                    return tagged
                nearly_same = tagged if nearly_same is None else nearly_same
    return nearly_same


def _is_running(run: str) -> bool:
    import psutil

    pid = int(run.partition("-")[0])
    return run in _own_runs if pid == os.getpid() else psutil.pid_exists(pid)
