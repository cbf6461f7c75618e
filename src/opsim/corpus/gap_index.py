"""Finds the entries that differ from a call only in their gaps."""

from collections import defaultdict
from collections.abc import Hashable, Sequence, Set
from typing import Any, Generic, TypeVar

from opsim.corpus.encoding import encode_value
from opsim.corpus.gaps import Gap, Outline, fill, outline
from opsim.masking import MASK, is_masked, placeholder_for
from opsim.values import freeze, leaves

T = TypeVar("T")

_ANY_SECRET = ""
"""The index key for any secret of the client's own, as against one that a reply issued."""


def leaves_of(value: Any) -> dict[str, Any]:
    """The leaves by path, as a file holds them, so that a typed value equals its recording."""
    return (
        {}
        if isinstance(value, dict) and not value
        else dict(leaves(_unwrapped(encode_value(value))))
    )


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_unwrapped, value))
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and value.keys() <= {"$bytes", "$base64", "$secret"}:
        return _unwrapped(*value.values())
    return {key: _unwrapped(item) for key, item in value.items()}


def differences(known: dict[str, Any], asked: dict[str, Any], *, recorded: bool) -> list[str]:
    """The paths of the leaves that differ, in more than their gaps."""

    def is_alike(path: str) -> bool:
        if path not in known or path not in asked:
            return False
        if freeze(known[path]) == freeze(asked[path]):
            return True
        found = outline(path, known[path], recorded=recorded)
        return found is not None and fill(found[0], asked[path]) is not None

    return [path for path in asked | known if not is_alike(path)]


class _Group(Generic[T]):
    """The entries that have the same leaves and outlines."""

    def __init__(self, outlines: Sequence[Outline]) -> None:
        self.entries: list[T] = []
        self._gaps = [part for each in outlines for part in each if isinstance(part, Gap)]
        self._by_gap_text: dict[tuple[int, str], list[T]] = defaultdict(list)

    def add(self, entry: T, held: Sequence[str], issued: Set[str]) -> None:
        self.entries.append(entry)
        for number, text in enumerate(held):
            self._by_gap_text[number, text].append(entry)
            if self._gaps[number] is Gap.SECRET and text not in issued:
                self._by_gap_text[number, _ANY_SECRET].append(entry)

    def best_for(self, fillings: Sequence[str], issued: Set[str], fixed: Set[Gap]) -> list[T]:
        """The entries that best match `fillings`, which is what the call has in each gap.

        An issued id, or a gap of a `fixed` kind, must match. In other gaps a match is preferred.
        """
        required, preferred = [], []
        for number, (gap, text) in enumerate(zip(self._gaps, fillings, strict=True)):
            same = self._by_gap_text.get((number, text), [])
            if not same and gap in (Gap.SECRET, Gap.HANDLE):
                same = self._by_gap_text.get((number, placeholder_for(text)), [])
            # An issued id names one resource, which must not get another one's recording.
            is_handle = gap is Gap.HANDLE or text in issued or (is_masked(text) and text != MASK)
            if is_handle or gap in fixed:
                required.append(same or self._by_gap_text.get((number, _ANY_SECRET), []))
            elif same:
                preferred.append(same)
        best = self.entries
        for same in sorted(required, key=len):
            best = self._intersection(best, same)
        for same in sorted(preferred, key=len):
            best = self._intersection(best, same) or best
        return best

    def _intersection(self, best: list[T], same: list[T]) -> list[T]:
        if len(same) == len(self.entries) or best is self.entries:
            return min(best, same, key=len)
        members = set(map(id, same))
        return [entry for entry in best if id(entry) in members]


class GapIndex(Generic[T]):
    """An index, by which leaves have gaps, then by the other leaves, then by the outlines."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, ...], dict[Hashable, dict[Hashable, _Group[T]]]] = {}

    def add(
        self, entry: T, value: Any, tenant: str | None, *, recorded: bool, issued: Set[str]
    ) -> None:
        known = leaves_of(value)
        found = {p: outline(p, leaf, recorded=recorded, issued=issued) for p, leaf in known.items()}
        gapped = {path: parts for path, parts in sorted(found.items()) if parts}
        if gapped:
            paths, outlines = tuple(gapped), tuple(each for each, _ in gapped.values())
            groups = self._groups.setdefault(paths, {}).setdefault(
                _fixed_leaves(known, paths, tenant), {}
            )
            group = groups.get(outlines) or groups.setdefault(outlines, _Group(outlines))
            group.add(entry, [text for _, held in gapped.values() for text in held], issued)

    def find(self, value: Any, tenant: str | None, issued: Set[str], fixed: Set[Gap]) -> list[T]:
        """The entries that match `value`. Gaps of the `fixed` kinds may not differ."""
        asked = leaves_of(value) if self._groups else {}
        for paths in sorted(self._groups, key=len):
            if not all(path in asked for path in paths):
                continue
            groups: Any = self._groups[paths].get(_fixed_leaves(asked, paths, tenant), {})
            for outlines, group in groups.items():
                filled = [fill(each, asked[p]) for each, p in zip(outlines, paths, strict=True)]
                if None not in filled:
                    fillings = [text for texts in filled for text in texts or ()]
                    if best := group.best_for(fillings, issued, fixed):
                        return best  # type: ignore[no-any-return]
        return []


def _fixed_leaves(leaves: dict[str, Any], paths: Sequence[str], tenant: str | None) -> Hashable:
    return tenant, frozenset((p, freeze(leaf)) for p, leaf in leaves.items() if p not in paths)
