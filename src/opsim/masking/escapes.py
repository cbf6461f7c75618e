"""Finds secrets that the escapes of URLs, HTML or JSON would hide from a search."""

import bisect
import html
import re
from collections.abc import Callable, Iterable

from opsim.masking.formats import Found

_ESCAPE = re.compile(
    r"%[2-7][0-9A-Fa-f](?:(?<=%3A|%2C)\+)?|\\{1,3}/|\\{1,2}u00[2-7][0-9A-Fa-f]"
    r"|&(?:quot|apos|amp|lt|gt|#[3-9]\d|#x[2-7][0-9A-Fa-f]);"
)


def search_unescaped(text: str, search: Callable[[str], Iterable[Found]]) -> list[Found]:
    """Run `search` on the unescaped text, and give its results as positions in `text`."""
    # For each escape: where it ends in the unescaped text, and how many characters are gone so far.
    ends, shifts = [0], [0]

    def undo(escape: re.Match[str]) -> str:
        shifts.append(shifts[-1] + len(escape[0]) - 1)
        ends.append(escape.end() - shifts[-1])
        return _character(escape[0])

    def original(index: int) -> int:
        return index + shifts[bisect.bisect_right(ends, index) - 1]

    if (plain := _ESCAPE.sub(undo, text)) == text:
        return []
    return [
        each._replace(start=original(each.start), end=original(each.end)) for each in search(plain)
    ]


def _character(escape: str) -> str:
    """The character that an escape stands for. A form's `+` after `:` or `,` is dropped."""
    if escape.startswith("&"):
        return html.unescape(escape)
    return "/" if escape.endswith("/") else chr(int(escape.rstrip("+")[-2:], 16))
