"""Passwords after a one-letter option, as in `mysql -pSECRET`.

The letter alone says nothing (`mkdir -p`, `cp -a`), and masking too much would spoil a replay
line, so the rest of the command has to show that it is a password.
"""

import re
from collections.abc import Iterator, Sequence

from opsim.masking.formats import Found

_OPTIONS = ("-p", "-P", "-a", "-w")
_ANY_OPTION = re.compile(r"""[ "']-[pPaw]""")
# Between two arguments, in a shell's line or in a list that Python printed.
_SPACE = r"""(?:["'],?)? ++["']?"""
_OTHER_ARGUMENTS = r"""(?=["' ])(?> "[^"\n]{0,512}"| '[^'\n]{0,512}'|[^\n;|&]){0,256}?""" + _SPACE
_USER = r"(?:[\w.+-]{1,64}@[\w.-]{1,64}|\w[\w-]{0,63})"  # not the script in `python -u pay.py`
_NOT_A_PORT = r"""(?!\d{1,5}(?![^\s"']))"""
_JOINED = r"""(?:["'](?![,\]\s]))?"""
_JOINED_OR_NEXT = rf"(?:{_SPACE}(?!-)|{_JOINED})"
# Each ends where the password starts.
_BEFORE_PASSWORD = re.compile(
    # The convention of many programs: a user, and then a password.
    rf"""(?<![^ "'])(?:-u(?:{_SPACE})?{_USER}{_SPACE}-p|-U(?:{_SPACE})?{_USER}{_SPACE}-P)"""
    rf"{_SPACE}{_NOT_A_PORT}(?!-)"
    # These take a password without a user before it.
    rf"|\b(?:(?:mysql|mariadb)[\w.-]{{0,16}}|7z[ar]?|(?:un)?rar){_OTHER_ARGUMENTS}-p{_JOINED}"
    rf"|\b(?:redis|valkey|keydb)-(?:cli|benchmark){_OTHER_ARGUMENTS}-a{_SPACE}"
    rf"|\b(?:mongo[a-z]{{0,8}}|cqlsh|(?<=[ '\"])login){_OTHER_ARGUMENTS}-p{_SPACE}"
    rf"{_NOT_A_PORT}(?!-)"
    rf"|\b(?:sqlcmd|bcp|(?:un)?zip|ipmitool|mosquitto_[ps]ub){_OTHER_ARGUMENTS}-P{_JOINED_OR_NEXT}"
    rf"|\bldap[a-z]{{3,8}}{_OTHER_ARGUMENTS}-w{_JOINED_OR_NEXT}"
    # A later `-p` belongs to the command that it runs.
    rf"|\bsshpass(?:{_SPACE}-v)?{_SPACE}-p{_JOINED_OR_NEXT}"
)
_PASSWORD = re.compile(r"""(?<=')[^'\n]+|(?<=")[^"\n]+|[^\s;|&"']+""")
_NO_PASSWORD = re.compile(r"\$[A-Z_{(]|[\d.]+:\d")  # a shell's variable, or Docker's ports
_WORD_ENDS = re.compile(r"""[\s;|&"']""")


def passwords_in_line(text: str) -> Iterator[Found]:
    """The passwords in a script, or in any text that quotes a command."""
    for before in _BEFORE_PASSWORD.finditer(text) if _ANY_OPTION.search(text) else ():
        start = before.end()
        if (password := _PASSWORD.match(text, start)) and not _NO_PASSWORD.match(text, start):
            end = password.end()
            if text.endswith(("'-p", '"-p'), 0, start):  # the quotes enclose the option too
                end = max(end, text.find(text[start - 3], start))
            yield Found(start, end, text[start:end], guessable=True)


def passwords_in_arguments(arguments: Sequence[object]) -> dict[int, int]:
    """For each argument that ends in a password: its index, and where in it the password starts."""
    if not any(isinstance(each, str) and each.startswith(_OPTIONS) for each in arguments):
        return {}
    line = " ".join(_WORD_ENDS.sub("_", str(each)) for each in arguments)
    starts = (found.start for found in passwords_in_line(line))
    return {line.count(" ", 0, start): start - line.rfind(" ", 0, start) - 1 for start in starts}
