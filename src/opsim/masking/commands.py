"""Masks the secrets in a command line."""

import itertools
import re
from collections.abc import Sequence

from opsim.masking.rules import USUAL, Masking
from opsim.masking.short_options import passwords_in_arguments

_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)
_BEFORE_SCRIPT = re.compile(r"-[a-z]*c|--check|--before-each")
_LOGIN_FLAG = re.compile(r"-[a-zA-Z]{0,3}u|--(proxy-)?user")
_SHELL_VARIABLE = re.compile(r"\$[A-Z_{(]")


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
