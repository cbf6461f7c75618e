"""One call, as a strategy sees it."""

import contextlib
import itertools
import random
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import attrs

from opsim.corpus.corpus import Corpus, CorpusEntry, CorpusError
from opsim.corpus.gaps import Gap
from opsim.corpus.keys import ABSENT, Key, at_path
from opsim.corpus.misses import NoSuchKeyError, UsedUpError
from opsim.values import opaque_in

Cursors = dict[tuple[Corpus, str | None, Hashable], int]

# A user's key function may not cope with an input that has lost its types.
_KEY_ERRORS = LookupError, AttributeError, TypeError, ValueError
_IDS = frozenset({Gap.UUID})
_NONCES = frozenset({Gap.UUID, Gap.TIME, Gap.NONCE, Gap.WORD})


class Strategy(Protocol):
    def pick(self, lookup: "Lookup", /) -> CorpusEntry | None:
        """Choose an entry. None means that there is no such key."""


@attrs.define(on_setattr=attrs.setters.NO_OP)
class Lookup:
    """What `Strategy.pick` gets. It hides other tenants' entries, and keeps the cursors."""

    input: Any
    tenant: str | None
    _corpus: Corpus
    _default_key: Key
    _cursors: Cursors
    _seed: int
    _has_real: bool = False
    """Whether a miss is forwarded. An unknown UUID is then a miss, and not taken for a nonce."""
    inexact: bool = False
    """Whether `matching` found entries that differ from the input in secrets or nonces."""
    compared: Sequence[str] = ()
    """The fields that were compared, for a miss's message. Empty means all."""

    @property
    def entries(self) -> Sequence[CorpusEntry]:
        """The tenant's own entries and the shared ones, in the order added."""
        return self._corpus.visible_to(self.tenant)

    def turn(self, cursor: Hashable = None, *, stop_at: int | None = None) -> int:
        """0 the first time, then 1, 2, ... Each tenant has its own of every named cursor."""
        name = self._corpus, self.tenant, cursor
        turn = self._cursors.get(name, 0)
        self._cursors[name] = turn if turn == stop_at else turn + 1
        return turn

    def random(self) -> random.Random:
        """A seeded generator for this call, unaffected by other methods' and tenants' calls."""
        return random.Random(
            f"{self._seed}/{self._corpus.name}/{self.tenant}/{self.turn(random.Random)}"
        )

    def matching(self, key: Key, *, nonces: bool = False) -> Sequence[CorpusEntry]:
        """The entries with the input's key, but for what was masked.

        With `nonces`, a recording may differ in those too, if no entry has exactly the key.
        """
        if not (key.fields or key.function):  # `Key.__bool__`, without the cost of a call
            key = self._default_key
        value = key.frozen(self.input)
        found = self._corpus.find(key, value, self.tenant)
        self.compared = key.fields
        if not found:
            # A file describes all lambdas alike, and all generators, so its entries cannot match.
            if (opaque := opaque_in(value)) is not None:
                raise self.no_such_key(
                    f"the key holds a {type(opaque).__name__}, which equals only itself; "
                    "key on other fields, or use Sequential"
                )
            found = self._inexact(key, nonces, *dict.fromkeys([self.tenant, None]))
        elif found[0].tenant != self.tenant and self._corpus.has_masked(self.tenant):
            # A shared entry must not hide the tenant's own just because that one is masked.
            found = self._inexact(key, nonces, self.tenant) or found
        if found and (value is ABSENT or (type(value) is tuple and ABSENT in value)):
            for field in self._corpus.fields_never_seen(key):
                if at_path(self.input, field) is ABSENT:  # misspelt, and so equal everywhere
                    problem = f"neither this call nor any entry has the key field {field!r}"
                    raise CorpusError(f"{self._corpus.name}: {problem}")
        return found

    def _inexact(self, key: Key, nonces: bool, *tenants: str | None) -> Sequence[CorpusEntry]:
        """Search by the input as a file would hold it, and then with secrets and nonces as gaps."""
        corpus, forms = self._corpus, self._corpus.file_forms(self.input)
        for form in forms:
            with contextlib.suppress(*_KEY_ERRORS):
                found = corpus.find(key, key.frozen(form), self.tenant)
                if found and found[0].tenant in tenants:
                    return found
        # A key function may transform a secret, so the whole input is tried too.
        keys = [key, Key()] if key.function else [key]
        fixed = _NONCES if not nonces else _IDS if self._has_real else frozenset()
        for tenant, by, form in itertools.product(tenants, keys, [*forms, self.input]):
            with contextlib.suppress(*_KEY_ERRORS):
                if found := corpus.find_with_gaps(by, by(form), tenant, fixed):
                    self.inexact = True
                    return found
        return ()

    def no_such_key(self, problem: str = "no entry has this key") -> NoSuchKeyError:
        entries = self.entries
        if not entries and len(self._corpus):
            problem += f"; all {len(self._corpus)} belong to other tenants (see sim.tenant)"
        return NoSuchKeyError(
            self._corpus.name,
            f"no such key: {problem}",
            self.input,
            self.tenant,
            entries,
            self.compared,
        )

    def used_up(self, entries: Sequence[CorpusEntry]) -> UsedUpError:
        count = f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'}"
        problem = f"used up: earlier calls took its {count}. Add more, or set at_end"
        return UsedUpError(
            self._corpus.name, problem, self.input, self.tenant, entries, self.compared
        )
