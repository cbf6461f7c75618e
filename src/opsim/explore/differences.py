"""How much it matters that two writes differ."""

import functools
import re
from enum import IntEnum

from opsim.journal.fields import Fields, words_of

_ATTEMPT_WORDS = frozenset(
    {"attempt", "attempts", "retry", "retries", "retried", "retrying", "try", "tries"}
    | {"resend", "resent", "resending", "redelivery", "redelivered", "again", "nonce"}
)
_VERSION_WORDS = frozenset({"version", "revision", "rev", "generation", "seq", "sequence"})
_PROSE_WORDS = frozenset(
    {"title", "text", "message", "msg", "subject", "description", "body", "summary", "comment"}
    | {"note", "notes", "content", "reason", "details", "memo", "html", "markdown", "caption"}
)
_IDENTITY_WORDS = frozenset(
    {"name", "address", "street", "line", "city", "to", "from", "recipient", "beneficiary"}
    | {"payee", "iban", "account", "query", "command", "path", "id", "ref", "reference"}
)
_RECIPIENT_WORDS = frozenset(
    {"to", "recipient", "recipients", "channel", "path", "service", "topic"}
)
_AMOUNT_WORDS = frozenset({"amount", "cents", "price", "total", "quantity", "qty", "minor"})
_MONEY = re.compile(r"(?:[$€£¥]|\b[A-Z]{3} )\d[\d.,]*|\d[\d.,]* ?(?:[$€£¥]|[A-Z]{3}\b)")
_WORD = re.compile(r"[^\W\d_]+")
_CODE = re.compile(r"[{}<>=;\x00-\x08]")
_NULL_AS_TEXT = re.compile(r"(?<![A-Za-z])(None|null|undefined|NaN|<?nil>?)(?![A-Za-z])")
_SENDING_VERB = (
    r"(file|sen[dt]|creat|post|confirm|deliver|submi|verif|record|sav|notif|report|announc|tell)"
)
_DOUBT = re.compile(
    r"in doubt|\b(may|might) (not|or may not|have)\b|not (sure|certain)|\bun(sure|clear|certain)"
    r"|went wrong|^error\b|traceback|service unavailable|internal server error"
    r"|unconfirmed|(outcome|status|result) (is )?unknown|unknown (outcome|status|result)"
    rf"|(could ?n.?t|can ?n?.?t|unable to|failed to|was ?n.?t|did ?n.?t) (be )?{_SENDING_VERB}",
    re.IGNORECASE,
)


class Change(IntEnum):
    """How a field differs, from the least serious to the most."""

    COUNTER = 1
    """An attempt's number, or a version."""
    DETAIL = 2
    """Prose with no new words, though its numbers may differ."""
    WORDING = 3
    """Prose with new words."""
    UNSURE = 4
    """An added field, shortened prose, or what may be a counter under an unknown name."""
    MATERIAL = 5
    """Another amount, recipient or target, or something that is gone."""


def changes(first: Fields, second: Fields) -> dict[str, Change]:
    """Each field in which the second write differs from the first."""
    return {
        path: _change(path, first.get(path), second.get(path))
        for path in first | second
        if first.get(path) != second.get(path)
    }


def _change(path: str, old: str | None, new: str | None) -> Change:
    names = set(words_of(path.rpartition(".")[2]))
    are_counts = all(value is None or value.isdecimal() for value in (old, new))
    goes_down = are_counts and old and new and (len(new), new) < (len(old), old)
    if not goes_down and (names & _ATTEMPT_WORDS or (names & _VERSION_WORDS and are_counts)):
        return Change.COUNTER
    if new is None:
        return Change.MATERIAL
    if old is None:
        return Change.WORDING if is_prose(path, new) else Change.UNSURE
    if is_prose(path, old) or is_prose(path, new):
        return _change_of_prose(old, new)
    if _ATTEMPT_WORDS.intersection(words_of(new)) and _without_attempt_suffix(
        old
    ) == _without_attempt_suffix(new):
        return Change.COUNTER  # job-9 became job-9-retry1
    counts_up = are_counts and old in ("0", "1") and len(new) == 1 and new > old
    return Change.UNSURE if counts_up and not names & _AMOUNT_WORDS else Change.MATERIAL


def _change_of_prose(old: str, new: str) -> Change:
    """Rewording is harmless, unless the text lost all its words, a value or a sum of money."""
    is_truncated = new in old and len(new) < len(old) and (old.startswith(new) or old.endswith(new))
    amounts = [{text.strip(".,") for text in _MONEY.findall(each)} for each in (old, new)]
    if (
        not _WORD.search(new)
        or contains_null(new) > contains_null(old)
        or (all(amounts) and amounts[0] - amounts[1])
    ):
        return Change.MATERIAL
    if is_truncated:
        return Change.MATERIAL if re.search(r"\d", old.replace(new, "")) else Change.UNSURE
    added = {word for word in _words(new) - _words(old) - _ATTEMPT_WORDS if len(word) > 3}
    return Change.WORDING if added or not new.isascii() else Change.DETAIL


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _without_attempt_suffix(text: str) -> str:
    return re.sub(rf"(?i)[\W_]*({'|'.join(_ATTEMPT_WORDS)})[\W_]*\d*$", "", text)


def is_prose(path: str, value: str) -> bool:
    """Whether it is text for people to read, and not a name, a code or a document."""
    names = set(words_of(path.rpartition(".")[2]))
    words = _WORD.findall(value)
    if names & _PROSE_WORDS and path != "body":
        has_words = bool(words) and (" " in value.strip() or not value.isascii())
        return has_words and not value.lstrip().startswith(("{", '["', "[{"))
    is_sentence = len(words) >= 3 and value.count(" ") >= 2 and not _CODE.search(value)
    return is_sentence and not value.istitle() and not names & _IDENTITY_WORDS


def contains_null(text: str) -> bool:
    """Whether a missing value has been written into it, as in `ord_None`."""
    return bool(_NULL_AS_TEXT.search(text))


@functools.lru_cache(maxsize=1024)
def is_amount(path: str) -> bool:
    return not _AMOUNT_WORDS.isdisjoint(words_of(".".join(path.split(".")[-2:])))


def amounts_in(fields: Fields) -> set[str]:
    return {value for path, value in fields.items() if is_amount(path) and value[0].isdecimal()}


def is_recipient(path: str) -> bool:
    return not _RECIPIENT_WORDS.isdisjoint(words_of(path))


def expresses_doubt(fields: Fields) -> bool:
    """Whether its prose says that something may not have been done."""
    return any(_DOUBT.search(value) and is_prose(path, value) for path, value in fields.items())


def without_counters(fields: Fields) -> Fields:
    """Leave out the fields that count attempts, such as `retryCount`."""
    return {path: value for path, value in fields.items() if not _counts_attempts(path)}


@functools.lru_cache(maxsize=1024)
def _counts_attempts(path: str) -> bool:
    return not _ATTEMPT_WORDS.isdisjoint(words_of(path.rpartition(".")[2]))
