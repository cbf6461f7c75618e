"""Tells a misspelt interface name from that of another interface, which a shared file may hold."""

import functools
from itertools import takewhile

from opsim.journal.operations import matches
from opsim_contracts.wire import fold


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
