"""Masking for whatever is printed or served, where every secret becomes `***`."""

from collections.abc import Iterable
from typing import Any

from opsim.masking.fields import Fields
from opsim.masking.known import KnownSecrets
from opsim.masking.walk import MASK, Walk

# One for the process: a secret that any double saw is no less secret in another's output.
SEEN = KnownSecrets(limit=20_000)


class Masking:
    """The built-in rules, and the user's fields to `always` and `never` mask."""

    def __init__(self, always: Iterable[str] = (), never: Iterable[str] = ()) -> None:
        self.set_fields(always, never)

    def set_fields(self, always: Iterable[str], never: Iterable[str]) -> None:
        self.fields = Fields(_as_iterable(always), _as_iterable(never))

    def mask(self, value: object, name: str = "") -> Any:
        """Convert `value` to JSON values, with its secrets hidden. `name` is its field's name.

        The secrets are remembered, and hidden wherever they appear later.
        """
        walk = Walk(self.fields, SEEN, lambda _: MASK)
        masked = walk.field(name, value)
        return walk.field(name, value) if walk.met_new_secret else masked

    def remember(self, value: object, name: str = "") -> None:
        """Remember the secrets in `value`, so that they are hidden wherever they appear later."""
        Walk(self.fields, SEEN, lambda _: MASK).field(name, value)


def _as_iterable(fields: Iterable[str]) -> Iterable[str]:
    return [fields] if isinstance(fields, str) else fields


USUAL = Masking()
"""For output that belongs to no double. A command sets its `--always-mask` fields on this one."""
mask = USUAL.mask
remember = USUAL.remember
