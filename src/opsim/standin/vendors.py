"""What is known of an API from its host alone. The facts are in vendors.yaml."""

import functools
from collections.abc import Collection
from pathlib import Path
from typing import Any

import attrs

from opsim.documents import read_document
from opsim.model import KeyRule, matches
from opsim_contracts import wire


@attrs.frozen(kw_only=True, eq=False)
class Vendor:
    name: str
    source: str
    hosts: tuple[str, ...]
    paths: tuple[str, ...] = ("*",)
    fields: tuple[str, ...] = ()
    across_operations: bool = False
    merges: bool = False
    scope: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    """Paths that change nothing, whatever their method."""
    sets: tuple[str, ...] = ()
    """Paths at which a repeat changes nothing, whatever their method."""
    accounts: tuple[str, ...] = ()
    """Headers that say on whose account a call is made."""
    updates: bool = False
    """Whether a POST or a PATCH to an item only sets its fields."""
    error: Any = None
    soft_error: Any = None

    def is_set(self, method: str, path: str) -> bool:
        if method == "PATCH":
            return self.updates
        return method == "POST" and any(matches(glob, path) for glob in self.sets)

    @property
    def key(self) -> KeyRule:
        return KeyRule(
            self.fields,
            f"{self.name}'s docs",
            across_operations=self.across_operations,
            merges=self.merges,
            scope=self.scope,
        )


@functools.cache
def known_vendors() -> list[Vendor]:
    entries = read_document(Path(__file__).with_name("vendors.yaml"))
    return [wire.STRICT.read(entry, Vendor) for entry in entries]


def vendor_of(hosts: Collection[str], path: str) -> Vendor | None:
    for vendor in known_vendors() if hosts else ():
        is_host = any(matches(glob, host) for glob in vendor.hosts for host in hosts)
        if is_host and any(matches(glob, path) for glob in vendor.paths):
            return vendor
    return None
