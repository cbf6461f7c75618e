"""Masking for whatever is printed or served, where every secret becomes `***`."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from opsim.masking.known import KnownSecrets
from opsim.masking.names import Fields
from opsim.masking.short_options import passwords_in_arguments
from opsim.masking.walk import MASK, Walk

# One for the process: a secret that any double saw is no less secret in another's output.
SEEN = KnownSecrets(limit=20_000)

_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)
_BEFORE_SCRIPT = re.compile(r"-[a-z]*c|--check|--before-each")
_LOGIN_FLAG = re.compile(r"-[a-zA-Z]{0,3}u|--(proxy-)?user")
_SHELL_VARIABLE = re.compile(r"\$[A-Z_{(]")


class Masking:
    """The built-in rules, and the user's fields to `always` and `never` mask."""

    def __init__(self, always: Iterable[str] = (), never: Iterable[str] = ()) -> None:
        self.set_fields(always, never)

    def set_fields(self, always: Iterable[str], never: Iterable[str]) -> None:
        self.fields = Fields(always, never)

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


USUAL = Masking()
"""For output that belongs to no double. A command sets its `--always-mask` fields on this one."""
mask = USUAL.mask
remember = USUAL.remember


def mask_command(argv: Sequence[str], masking: Masking = USUAL) -> list[str]:
    """The same words, with their secrets hidden. Any of them may be a script."""
    words = list(argv)
    for index, start in passwords_in_arguments(argv).items():
        words[index] = argv[index][:start] + masking.mask(argv[index][start:], "password")
    pairs = list(itertools.pairwise(["", *words]))
    # Twice, since a script may quote a secret that only a later word names.
    for before, word in pairs:
        _masked_word(before, word, masking)
    return [_masked_word(before, word, masking) for before, word in pairs]


def _masked_word(before: str, word: str, masking: Masking) -> str:
    """`before` is the previous word, which may be the option that names this one."""
    if _LOGIN_FLAG.fullmatch(before):
        return str(masking.mask(f"--user={word}")).removeprefix("--user=")
    is_value = _FLAG.fullmatch(before) and not word.startswith("-")
    if is_value and (masked := _masked_value(before, word, masking)) != masking.mask(word):
        return masked
    # In the argument `NAME=a b`, the value is `a b`. In a script, it ends at the space.
    if (assigned := _ASSIGNMENT.fullmatch(word)) and not _BEFORE_SCRIPT.fullmatch(before):
        word = f"{assigned[1]}={_masked_value(assigned[1], assigned[2], masking)}"
    return str(masking.mask(word))


def _masked_value(name: str, value: str, masking: Masking) -> str:
    return str(masking.mask(value, "" if _SHELL_VARIABLE.match(value) else name.lstrip("-")))
