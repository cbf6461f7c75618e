"""The five ways to pick an entry, and the call as they see it.

Each strategy is a frozen value, which methods can share.
"""

import contextlib
import itertools
import random
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from typing import Any, Literal, Protocol, get_args

import attrs

from opsim.corpus.corpus import Corpus, CorpusEntry, CorpusError
from opsim.corpus.gaps import Gap, differences, holds_secret, leaves_of
from opsim.corpus.keys import ABSENT, Key, KeyPart, at_path
from opsim.corpus.misses import NoSuchKeyError, UsedUpError
from opsim.json_text import Number
from opsim.values import freeze, opaque_in
from opsim_contracts.constraints import Must, between

Cursors = dict[tuple[Corpus, str | None, Hashable], int]

# A user's key function may not cope with an input that has lost its types.
_KEY_ERRORS = LookupError, AttributeError, TypeError, ValueError
_IDS = frozenset({Gap.UUID, Gap.OPAQUE})
_NONCES = _IDS | frozenset({Gap.TIME, Gap.NONCE, Gap.WORD})

AtEnd = Literal["raise", "wrap", "repeat"]
Scorer = Literal["exact", "substring", "numeric"] | Callable[[Any, Any], float]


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


_at_end = Must("be raise, wrap or repeat", get_args(AtEnd).__contains__, {})


def _in_turn(
    lookup: Lookup, entries: Sequence[CorpusEntry], at_end: AtEnd, cursor: Hashable = None
) -> CorpusEntry:
    if at_end == "wrap":
        return entries[lookup.turn(cursor) % len(entries)]
    # The cursor waits at the end, so that an entry added later is not skipped.
    if (turn := lookup.turn(cursor, stop_at=len(entries))) < len(entries):
        return entries[turn]
    if at_end == "repeat":
        return entries[-1]
    raise lookup.used_up(entries)


@attrs.frozen
class Sequential:
    """The entries in order, whatever the input."""

    at_end: AtEnd = attrs.field(default="raise", validator=_at_end)

    def pick(self, lookup: Lookup) -> CorpusEntry | None:
        return _in_turn(lookup, entries, self.at_end) if (entries := lookup.entries) else None


@attrs.frozen(init=False)
class KeyLookup:
    """The latest entry with the call's key: the whole input, some fields, or a function of it."""

    key: Key

    def __init__(self, *fields: KeyPart) -> None:
        self.__attrs_init__(Key.of(*fields))

    def pick(self, lookup: Lookup) -> CorpusEntry | None:
        if not (entries := lookup.matching(self.key)):
            return None
        if lookup.inexact:  # calls that differed only in a secret replay in their recorded order
            return _in_turn(lookup, entries, "repeat", entries[0])
        return entries[-1]


@attrs.frozen
class Random:
    """Any entry, each as likely as the next, decided by the simulation's seed."""

    def pick(self, lookup: Lookup) -> CorpusEntry | None:
        return lookup.random().choice(entries) if (entries := lookup.entries) else None


@attrs.frozen(init=False)
class RecordedReplay:
    """By key, with a cursor for each, so that equal calls get their successive answers."""

    key: Key
    at_end: AtEnd = attrs.field(validator=_at_end)

    def __init__(self, *fields: KeyPart, at_end: AtEnd = "raise") -> None:
        self.__attrs_init__(Key.of(*fields), at_end)

    def pick(self, lookup: Lookup) -> CorpusEntry | None:
        entries = lookup.matching(self.key, nonces=True)
        return _in_turn(lookup, entries, self.at_end, entries[0]) if entries else None


def _exact(asked: Any, known: Any) -> float:
    return float(freeze(asked) == freeze(known))


def _substring(asked: Any, known: Any) -> float:
    if not (isinstance(asked, str) and isinstance(known, str) and asked and known):
        return _exact(asked, known)
    asked, known = asked.casefold(), known.casefold()
    return float(asked in known or known in asked)


def _numeric(asked: Any, known: Any) -> float:
    if asked == known or not all(type(n) in (int, float, Number, Decimal) for n in (asked, known)):
        return _exact(asked, known)
    one, other = float(asked), float(known)
    return max(0.0, 1 - abs(one - other) / max(abs(one), abs(other), 1e-300))


SCORERS = {"exact": _exact, "substring": _substring, "numeric": _numeric}


def _is_masked_form(known: Any, asked: Any) -> bool:
    return holds_secret(repr(known)) and not differences(
        leaves_of(known), leaves_of(asked), recorded=False
    )


@attrs.frozen
class Field:
    """One field's part in a `NearestMatch`. A function scores (asked, known) from 0 to 1."""

    path: str
    by: Scorer = attrs.field(default="exact")
    weight: float = attrs.field(default=1, validator=attrs.validators.gt(0))

    @by.validator
    def _check(self, _: object, by: Any) -> None:
        if not callable(by) and by not in SCORERS:
            raise ValueError(f"a field is scored by {', '.join(SCORERS)} or a function, not {by!r}")

    def score(self, input: Any, entry: CorpusEntry) -> float:
        if (known := at_path(entry.input, self.path)) is ABSENT:
            return 0
        if (asked := at_path(input, self.path)) is ABSENT:
            return 0
        if _is_masked_form(known, asked):
            asked = known
        score = (self.by if callable(self.by) else SCORERS[self.by])(asked, known)
        if not 0 <= score <= 1:
            raise ValueError(f"the score for {self.path} must be from 0 to 1, not {score!r}")
        return score * self.weight


@attrs.frozen(init=False)
class NearestMatch:
    """The entry with the best weighted mean score, if that reaches the threshold."""

    fields: tuple[Field, ...]
    threshold: float = attrs.field(validator=between(0, 1))

    def __init__(self, *fields: str | Field, threshold: float = 0.5) -> None:
        if not fields or not all(isinstance(field, str | Field) for field in fields):
            raise TypeError(f"NearestMatch takes one or more names or Field(...), not {fields!r}")
        scored = tuple(Field(field) if isinstance(field, str) else field for field in fields)
        self.__attrs_init__(scored, threshold)

    def pick(self, lookup: Lookup) -> CorpusEntry | None:
        if not (entries := lookup.entries):
            return None
        input, lookup.compared = lookup.input, fields_of(self)
        total = sum(field.weight for field in self.fields)
        # Rounded, so that the order of a sum of floats decides neither a tie nor the threshold.
        scores = [round(sum(f.score(input, e) for f in self.fields) / total, 12) for e in entries]
        if (best := max(scores)) < self.threshold:
            raise lookup.no_such_key(f"the best score is {best:.2f}, below {self.threshold:g}")
        return entries[scores.index(best)]


def fields_of(strategy: object) -> Sequence[str]:
    if isinstance(strategy, NearestMatch):
        return [field.path for field in strategy.fields]
    return key_of(strategy).fields


def key_of(strategy: object) -> Key:
    return strategy.key if isinstance(strategy, KeyLookup | RecordedReplay) else Key()
