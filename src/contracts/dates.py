"""Dates and times as people and spreadsheets write them."""

import contextlib
import re
from datetime import UTC, datetime

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES, start=1)
    for length in (3, 4, len(name))
}
# The pattern for each character of a spelling. M is a month's number, and N its name.
_PARTS = {
    "Y": r"(?P<year>\d{4})",
    "M": r"(?P<month>\d\d?)",
    "N": r"(?P<month>[a-z]{3,9})\.?",
    "D": r"(?P<day>\d\d?)",
    ".": r"\.",
    " ": ",? ",
}
_CLOCK = (
    r"((T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d(\.\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(Z|UTC|GMT|(?P<offset>[+-]\d\d(:?\d\d)?))?)?"
)
# Nobody puts the month first between dots. A year of two digits could be any of the three parts.
_SPELLINGS = {
    spelling: re.compile(
        "".join(_PARTS.get(part, part) for part in spelling) + _CLOCK, re.ASCII | re.IGNORECASE
    )
    for spelling in (
        *("Y-M-D", "Y/M/D", "Y.M.D", "D.M.Y", "D/M/Y", "M/D/Y", "D-M-Y", "M-D-Y"),
        *("D N Y", "D-N-Y", "N D Y"),
    )
}


def readings(text: str) -> dict[str, datetime]:
    """What `text` means under each spelling that fits it, taken as UTC if it gives no offset."""
    text = " ".join(text.split())
    found = {}
    for spelling, pattern in _SPELLINGS.items():
        if parts := pattern.fullmatch(text):
            with contextlib.suppress(ValueError, KeyError):
                found[spelling] = _instant(parts)
    return found


def read_time(text: str) -> datetime | None:
    """The one time that `text` can mean, or None if it is no time. Two meanings are an error."""
    with contextlib.suppress(ValueError):
        return with_zone(datetime.fromisoformat(text))
    instants = set(readings(text).values())
    if len(instants) > 1:
        raise ValueError(f"{text!r} could have the day or the month first")
    return next(iter(instants), None)


def with_zone(instant: datetime) -> datetime:
    return instant.replace(tzinfo=instant.tzinfo or UTC)


def _instant(parts: re.Match[str]) -> datetime:
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS[parts["month"].lower()]
    hour = int(parts["hour"] or 0)
    if half := parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (half.lower() == "pm")
    day = f"{parts['year']}-{month:02}-{int(parts['day']):02}"
    clock = f"{hour:02}{parts['rest'] or ':00'}{parts['offset'] or 'Z'}"
    return datetime.fromisoformat(f"{day}T{clock}")
