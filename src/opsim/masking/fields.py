"""The user's `always_mask` and `never_mask` fields."""

import fnmatch
import functools
import re
from collections.abc import Iterable

from opsim.errors import SetupError
from opsim.masking.names import Secrecy, secrecy_of


class Fields:
    """Each is a name or the end of a dotted path, and may be a glob. False if there are none."""

    def __init__(self, always: Iterable[str], never: Iterable[str]) -> None:
        self._always, self._never = (
            frozenset(map(_checked, always)),
            frozenset(map(_checked, never)),
        )
        if both := self._always & self._never:
            raise SetupError(f"the field {min(both)!r} is to be masked both always and never")
        self.classify = self._classify if self._always or self._never else secrecy_of
        """`secrecy_of` with these fields applied, for the names that are found within a text."""

    def __bool__(self) -> bool:
        return bool(self._always or self._never)

    def is_always(self, path: tuple[str, ...]) -> bool:
        return _matches_any(path, self._always)

    def is_never(self, path: tuple[str, ...]) -> bool:
        return _matches_any(path, self._never)

    def _classify(self, name: str) -> Secrecy:
        if self.is_always((name,)):
            return Secrecy.PASSWORD
        return Secrecy.NONE if self.is_never((name,)) else secrecy_of(name)


def _checked(field: str) -> str:
    if not isinstance(field, str) or not _normalised(field):
        raise SetupError(f"a field is named like `email` or `card.holder`, not {field!r}")
    return _normalised(field)


def _normalised(path: str) -> str:
    """One spelling for `Card[holder_name]` and `card.holderName`."""
    return re.sub(r"[\s_\]-]", "", path).replace("[", ".").strip(".").lower()


@functools.lru_cache(maxsize=4096)
def _matches_any(path: tuple[str, ...], globs: frozenset[str]) -> bool:
    dotted = "." + _normalised(".".join(path))
    return any(fnmatch.fnmatchcase(dotted, f"*.{glob}") for glob in globs)
