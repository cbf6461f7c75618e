"""The answers that one method can give."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from datetime import UTC, datetime
from typing import Any, Protocol

import attrs

from opsim.corpus.encoding import decode_value, encode_value
from opsim.corpus.gaps import Gap, GapIndex, holds_secret
from opsim.corpus.keys import ABSENT, Key, at_path
from opsim.documents import DocumentError
from opsim.values import snapshot
from opsim_contracts.wire import InvalidInputError, suggestion


class Method(Protocol):
    @property
    def parameters(self) -> dict[str, Any]: ...

    @property
    def as_called(self) -> "Method":
        """The same method, but it keeps an argument that does not fit its annotation."""

    def fit_input(self, input: Any) -> dict[str, Any]: ...

    def fit_output(self, output: Any, *, from_file: bool) -> Any: ...


class CorpusError(ValueError):
    """An entry, a key or a name does not fit the interface."""


@attrs.frozen(kw_only=True, eq=False)
class CorpusEntry:
    input: Any = None
    output: Any = None
    error: BaseException | None = None
    tenant: str | None = None
    """None means every tenant."""
    key: Any = None
    """An explicit key, for an entry whose input does not give one."""
    awaited: bool = False
    """Whether the answer comes as an awaitable, though the method's signature does not say so."""
    recorded_at: datetime | None = None
    origin: tuple[str, int] | None = None
    """The file that it came from, and its place among the method's entries there."""

    @property
    def is_recording(self) -> bool:
        return bool(self.origin and self.recorded_at)


@attrs.define
class _Index:
    groups: dict[str | None, dict[Hashable, list[CorpusEntry]]] = attrs.Factory(dict)
    """By tenant, then by key."""
    fields_seen: set[str] = attrs.Factory(set)
    size: int = 0
    """How many of the corpus's entries are indexed so far."""
    gap_index: GapIndex[CorpusEntry] = attrs.Factory(GapIndex)
    """Filled only once a call has no entry with exactly its key."""
    gap_index_size: int = 0


class Corpus:
    """One method's entries, in the order added. Without an interface it holds any values."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.method: Method | None = None
        self.key = Key()
        """The default key, for a strategy that names none."""
        self.derive: Callable[[Any], Any] | None = None
        self.issued: Set[str] = frozenset()
        """The ids and placeholders that recorded replies handed out, which are no nonces."""
        self._lock = threading.RLock()
        self._entries: list[CorpusEntry] = []
        self._visible: dict[str | None, list[CorpusEntry]] = {}
        self._indexes = {self.key: _Index()}
        self._masked_tenants: set[str] = set()

    def add(
        self,
        input: Any = None,
        output: Any = ABSENT,
        *,
        error: BaseException | type[BaseException] | None = None,
        tenant: object = None,
        key: Any = None,
        awaited: bool = False,
        recorded_at: datetime | None = None,
        origin: tuple[str, int] | None = None,
    ) -> CorpusEntry:
        """Keep a copy of one answer: an output, an error to raise, or what a descriptor derives."""
        error = error() if isinstance(error, type) else error
        if error is not None and not (isinstance(error, BaseException) and output is ABSENT):
            raise CorpusError(f"{self.name}: give an output, or an exception as error=, not both")
        with self._lock:
            if output is ABSENT and error is None and self.derive:
                output = self.derive(self.method.fit_input(input or {}) if self.method else input)
            entry = CorpusEntry(
                input=snapshot(input),
                output=None if output is ABSENT else snapshot(output),
                error=error,
                tenant=None if tenant is None else str(tenant),
                key=snapshot(key),
                awaited=awaited,
                recorded_at=recorded_at or (None if origin else datetime.now(UTC)),
                origin=origin,
            )
            entry = self._fitted(entry, self.method, len(self._entries) + 1)
            self._entries.append(entry)
            self._visible.clear()
            if entry.tenant is not None and holds_secret(repr(input)):
                self._masked_tenants.add(entry.tenant)
            self._index_ahead()
        return entry

    def __iter__(self) -> Iterator[CorpusEntry]:
        return iter(self._entries.copy())

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<Corpus of {self.name}: {len(self)} entries>"

    def bind(self, method: Method) -> None:
        """Fit the entries, present and future, to the interface."""
        with self._lock:
            if method is not self.method:
                self._replace([self._fitted(e, method, n) for n, e in enumerate(self._entries, 1)])
                self.method = method

    def unload(self, file: str) -> None:
        with self._lock:
            kept = [entry for entry in self._entries if not entry.origin or entry.origin[0] != file]
            if len(kept) < len(self._entries):
                self._replace(kept)

    def file_forms(self, input: Any) -> list[Any]:
        """`input` as it would be read back from a file, without type tags and with them."""
        forms = []
        for tagged in (False, True):
            with contextlib.suppress(InvalidInputError):
                form = decode_value(encode_value(input, tagged=tagged))
                forms.append(self.method.as_called.fit_input(form) if self.method else form)
        return forms

    def check_fields(self, fields: Sequence[str]) -> None:
        for field in fields:
            name = field.partition(".")[0]
            if self.method and name not in self.method.parameters:
                hint = suggestion(name, self.method.parameters)
                raise CorpusError(f"{self.name} has no parameter {name!r} to match on; {hint}")

    def index_by(self, key: Key) -> None:
        """Index entries by `key` as they are added, so that the first call is not slow."""
        with self._lock:
            self._indexes = {key: self._indexes.get(key, _Index())}
            self._index_ahead()

    def visible_to(self, tenant: str | None) -> Sequence[CorpusEntry]:
        with self._lock:
            if tenant not in self._visible:
                self._visible[tenant] = [e for e in self._entries if e.tenant in (None, tenant)]
            return self._visible[tenant]

    def find(self, key: Key, value: Hashable, tenant: str | None) -> Sequence[CorpusEntry]:
        """The tenant's own entries with this frozen key or, if it has none, the shared ones."""
        with self._lock:
            groups = self._index(key).groups
            return groups.get(tenant, {}).get(value) or groups.get(None, {}).get(value, ())

    def find_with_gaps(
        self, key: Key, value: Any, tenant: str | None, fixed: Set[Gap]
    ) -> Sequence[CorpusEntry]:
        """The entries of just this tenant whose key is `value`, but for secrets and nonces."""
        with self._lock:
            index = self._index(key)
            for number in range(index.gap_index_size, len(self._entries)):
                entry = self._entries[number]
                for known in self._keys_of(entry, key, number + 1)[-1:]:
                    if entry.is_recording or holds_secret(repr(known)):
                        index.gap_index.add(
                            entry,
                            known,
                            entry.tenant,
                            recorded=entry.is_recording,
                            issued=self.issued,
                        )
            index.gap_index_size = len(self._entries)
            return index.gap_index.find(value, tenant, self.issued, fixed)

    def has_masked(self, tenant: str | None) -> bool:
        """Whether any of the tenant's own entries has a masked secret in its input."""
        return tenant in self._masked_tenants

    def fields_never_seen(self, key: Key) -> list[str]:
        with self._lock:
            return [field for field in key.fields if field not in self._index(key).fields_seen]

    def _fitted(self, entry: CorpusEntry, method: Method | None, number: int) -> CorpusEntry:
        """The entry with its input and output converted to the method's annotations."""
        if method is None:
            return entry
        if entry.is_recording:
            method = method.as_called
        try:
            keyed_only = entry.input is None and entry.key is not None
            input = (
                None if keyed_only else method.fit_input({} if entry.input is None else entry.input)
            )
            output = None
            if entry.error is None:
                output = method.fit_output(entry.output, from_file=bool(entry.origin))
        except InvalidInputError as problem:
            if entry.origin:
                file, number = entry.origin
                raise DocumentError(file, f"{self.name}, entry {number}: {problem}") from None
            raise CorpusError(f"{self.name}, entry {number}: {problem}") from None
        return attrs.evolve(entry, input=input, output=output)

    def _replace(self, entries: list[CorpusEntry]) -> None:
        self._entries, self._visible = entries, {}
        self._indexes = {key: _Index() for key in self._indexes}
        self._index_ahead()

    def _index_ahead(self) -> None:
        for key in self._indexes:
            if not key.function:  # a key function may need typed inputs, so it waits for `bind`
                self._index(key)

    def _index(self, key: Key) -> _Index:
        index = self._indexes.get(key) or self._indexes.setdefault(key, _Index())
        while index.size < len(self._entries):
            entry = self._entries[index.size]
            values = self._keys_of(entry, key, index.size + 1)
            for value in values:
                if key.fields and isinstance(value, dict):
                    index.fields_seen.update(value)
            for frozen in set(map(key.frozen_value, values)):
                index.groups.setdefault(entry.tenant, {}).setdefault(frozen, []).append(entry)
            index.size += 1
        return index

    def _keys_of(self, entry: CorpusEntry, key: Key, number: int) -> list[Any]:
        """The keys to find an entry by: its explicit one, the one from its input, or both."""
        explicit = [] if entry.key is None else [key.explicit(entry.key)]
        if explicit and (
            not entry.input or any(at_path(entry.input, f) is ABSENT for f in key.fields)
        ):
            return explicit
        try:
            derived = key({} if entry.input is None else entry.input)
        except Exception as error:
            if explicit:
                return explicit
            problem = f"the key function raised {error!r} on its input"
            raise CorpusError(f"{self.name}, entry {number}: {problem}") from error
        # In a file the input wins: someone may have edited it and left the captured key as it was.
        return [derived] if entry.origin else [*explicit, derived]
