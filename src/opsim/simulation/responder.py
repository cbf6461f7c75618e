"""Corpora, their strategies and their cursors: all that it takes to answer a call."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

from opsim.corpus import (
    Choice,
    Corpus,
    CorpusEntry,
    CorpusError,
    Cursors,
    Key,
    KeyLookup,
    Lookup,
    NoSuchKeyError,
    Strategy,
    fields_of,
    issued_in,
    key_of,
    read_corpus_file,
)
from opsim.documents import StrPath, errors_of
from opsim.journal import MethodName, operation_name
from opsim.model import matches
from opsim.simulation.interface import Method
from opsim.values import snapshot
from opsim_contracts.wire import fold, suggestion

_BY_KEY = Choice(KeyLookup())


class Responder:
    """Answers by operation name. It needs no interface, and works on plain JSON values too."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self._lock = threading.RLock()
        self._below: Responder | None = None
        self._interfaces: dict[str, Mapping[str, Method]] = {}
        self._corpora: dict[str, Corpus] = {}
        self._used: dict[str, Choice] = {}
        self._named_by_files: dict[str, dict[str, Choice | None]] = {}
        self._cursors: Cursors = {}

    def layer(self) -> "Responder":
        """A responder over this one, which starts where this one stands and never changes it."""
        layer = Responder(self.seed)
        with self._lock:
            layer._below, layer._interfaces, layer._lock = self, self._interfaces, self._lock
            layer._cursors = dict(self._cursors)
            # Copied, since a user's strategy may keep state of its own.
            layer._used = {name: snapshot(choice) for name, choice in self._used.items()}
            layer._named_by_files = dict(self._named_by_files)
        return layer

    def corpus(self, method: MethodName) -> Corpus:
        name = operation_name(method)
        with self._lock:
            if name not in self._corpora:
                corpus = Corpus(name)
                if declared := self._method(name):
                    corpus.bind(declared)
                if below := self._corpora_of(name):
                    corpus.key, corpus.derive = below[0].key, below[0].derive
                self._corpora[name] = corpus
            return self._corpora[name]

    def use(self, method: MethodName, strategy: Strategy, *, fall_through: bool = False) -> None:
        """Choose a method's strategy or, by a glob, that of methods which name none."""
        if isinstance(strategy, type) or not callable(getattr(strategy, "pick", None)):
            raise TypeError(f"a strategy is an object with a pick method, not {strategy!r}")
        name = operation_name(method)
        with self._lock:
            if "*" not in name:
                self.corpus(name).check_fields(fields_of(strategy))
                self.corpus(name).index_by(key_of(strategy) or self.corpus(name).key)
            self._used.pop(name, None)
            self._used[name] = Choice(strategy, fall_through)
            self._cursors = {c: n for c, n in self._cursors.items() if not matches(name, c[0].name)}

    def forget(self, name: str, strategy: Strategy) -> None:
        """Undo `use`, unless another strategy has been chosen since."""
        with self._lock:
            if name in self._used and self._used[name].strategy is strategy:
                del self._used[name]

    def load(self, path: StrPath, scenario: str | None = None) -> None:
        """Add all of a file's entries, or none. Loading it again replaces them."""
        file, methods = os.fspath(path), read_corpus_file(path)
        labels = {entry.scenario for _, entries in methods.values() for entry in entries}
        # A test replays what it captured itself, and not another test's answers to the same call.
        wanted = {None, scenario} if scenario and scenario in labels else labels
        issued = issued_in(methods)
        with self._lock:
            self.unload(file)
            try:
                for name, (choice, entries) in methods.items():
                    with errors_of(file):
                        corpus = self.corpus(name)
                        corpus.check_fields(fields_of(choice and choice.strategy))
                    corpus.issued = corpus.issued | issued if corpus.issued else issued
                    if choice and name not in self._used:
                        corpus.index_by(key_of(choice.strategy) or corpus.key)
                    for number, entry in enumerate(entries, 1):
                        if entry.scenario in wanted:
                            corpus.add(
                                entry.input,
                                entry.output,
                                error=entry.error,
                                tenant=entry.tenant,
                                key=entry.key,
                                awaited=entry.awaited,
                                recorded_at=entry.recorded_at,
                                origin=(file, number),
                            )
            except ValueError:
                self.unload(file)
                raise
            self._named_by_files[file] = {name: choice for name, (choice, _) in methods.items()}

    def unload(self, path: StrPath) -> None:
        with self._lock:
            for file in {os.fspath(path), *self._loaded_as(path)}:
                self._named_by_files.pop(file, None)
                for corpus in self._corpora.values():
                    corpus.unload(file)

    def has_loaded(self, path: StrPath) -> bool:
        return bool(self._loaded_as(path))

    def _loaded_as(self, path: StrPath) -> list[str]:
        """The paths under which this same file was loaded."""
        real = os.path.realpath(path)
        return [file for file in self._named_by_files if os.path.realpath(file) == real]

    def declare(self, interface: str, methods: Mapping[str, Method]) -> None:
        """Check this interface's corpora and strategies, now and later, against its methods."""
        with self._lock:
            if self._interfaces.setdefault(interface, methods) != methods:
                raise CorpusError(
                    f"another interface is called {interface}; pass name= for this one"
                )
            layer: Responder | None = self
            try:
                while layer is not None:
                    layer._bind()
                    layer = layer._below
            except ValueError:
                del self._interfaces[interface]
                raise

    def _bind(self) -> None:
        for name, corpus in self._corpora.items():
            files = [file for file, named in self._named_by_files.items() if name in named]
            with errors_of(files[0]) if files else contextlib.nullcontext():
                method = self._method(name)
            if method and method is not corpus.method:
                corpus.bind(method)
                choice = self.choice(name)
                corpus.check_fields([*corpus.key.fields, *fields_of(choice and choice.strategy)])

    def _method(self, name: str) -> Method | None:
        interface, _, method = name.rpartition(".")
        if (methods := self._interfaces.get(interface)) is not None and method in methods:
            return methods[method]
        # Left alone, a misspelt name would send the method's calls to the real object.
        for known, methods in self._interfaces.items():
            if known == interface or (methods and fold(known) == fold(interface or name)):
                hint = suggestion(name, (f"{known}.{method}" for method in methods))
                raise CorpusError(f"{name} is not a method of {known}; {hint}")
        return None

    def check_spelling(self, called: str) -> None:
        """Raise if a corpus or a strategy with a misspelt name was meant for this method."""
        with self._lock:
            names = [*self._used, *self._corpora]
        for name in names:
            interface = name.rpartition(".")[0]
            if interface in self._interfaces:
                if "*" in name and not any(matches(name, m) for m in self._declared(interface)):
                    hint = suggestion(name, self._declared(interface))
                    raise CorpusError(f"{name} matches no method of {interface}; {hint}")
            elif meant := corrected_name(name, called):
                raise CorpusError(
                    f"{name} names no double, so {called} would not use it; "
                    f"did you mean {meant!r}? If it is another interface, double that first"
                )
        if self._below is not None:
            self._below.check_spelling(called)

    def _declared(self, interface: str) -> Iterator[str]:
        return (f"{interface}.{method}" for method in self._interfaces[interface])

    def _corpora_of(self, name: str) -> list[Corpus]:
        own = [self._corpora[name]] if name in self._corpora else []
        return own + self._below._corpora_of(name) if self._below is not None else own

    def choice(self, name: str, default: Choice = _BY_KEY) -> Choice | None:
        """How the method picks its answers, or None if it has neither strategy nor corpus."""
        if choice := self._used.get(name):
            return choice
        if not (self._used or self._named_by_files) and self._corpora.get(name):
            return default  # the commonest case, which needs no lock
        in_a_file = False
        with self._lock:  # plain loops, since calls under the default strategy come here
            for named in reversed(self._named_by_files.values()):
                if choice := named.get(name):
                    return choice
                in_a_file |= name in named
            for glob in reversed(self._used):
                if "*" in glob and matches(glob, name):
                    return self._used[glob]
            return default if in_a_file or self.has_entries(name) else None

    def has_entries(self, name: str) -> bool:
        return any(self._corpora_of(name))

    def entries(self, name: str) -> list[CorpusEntry]:
        return [entry for corpus in self._corpora_of(name) for entry in corpus]

    def key(self, name: str) -> Key:
        choice, corpora = self.choice(name), self._corpora_of(name)
        return key_of(choice and choice.strategy) or (corpora[0].key if corpora else Key())

    def answer(
        self,
        name: str,
        input: Any,
        tenant: str | None = None,
        strategy: Strategy | None = None,
        *,
        has_real: bool = False,
    ) -> CorpusEntry:
        """Pick an entry, or raise MissError. The entry is not a copy, so do not change it."""
        strategy = strategy or (self.choice(name) or _BY_KEY).strategy
        with self._lock:
            if self._below is None and name in self._corpora:  # the usual case, kept cheap
                non_empty = corpora = [self._corpora[name]]
            else:
                corpora = self._corpora_of(name) or [Corpus(name)]
                non_empty = list(filter(None, corpora)) or corpora[:1]
            misses = []
            for corpus in non_empty:
                lookup = Lookup(
                    input, tenant, corpus, corpora[0].key, self._cursors, self.seed, has_real
                )
                try:
                    if (entry := strategy.pick(lookup)) is not None:
                        return entry
                    misses.append(lookup.no_such_key())
                except NoSuchKeyError as miss:
                    misses.append(miss)
        if len(misses) > 1:
            misses[0].entries = [entry for miss in misses[::-1] for entry in miss.entries]
        raise misses[0]


@functools.lru_cache(maxsize=4096)
def corrected_name(name: str, called: str) -> str | None:
    """The name or glob as it was meant, if only a typo keeps it from naming the called method."""
    interface, _, method = called.rpartition(".")
    written, dot, rest = name.rpartition(".") if "." in name else (name, "", "")
    bare = written.strip("*")
    if bare == interface or not bare or not _is_typo(fold(bare), fold(interface)):
        return None
    if dot and _is_typo(fold(rest), fold(method)) and "*" not in rest:
        rest = method
    meant = f"{written.replace(bare, interface)}{dot}{rest}"
    return meant if matches(meant, called) else None


def _is_typo(one: str, other: str) -> bool:
    """One letter more, fewer or wrong, or two swapped. A digit is a version, and no typo."""
    for _ in range(2):  # drop what they share at either end
        shared = sum(takewhile(bool, map(str.__eq__, one, other)))
        one, other = one[shared:][::-1], other[shared:][::-1]
    is_small = max(len(one), len(other)) <= 1 or (len(one) == 2 and one == other[::-1])
    return is_small and not any(map(str.isdigit, one + other))
