"""What a request's key and a real server's reply can tell of whether the server acted."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import Any, Self

import attrs

from opsim.journal.fields import TIME, Fields, flatten, words_of

_ID_WORDS = frozenset(
    {"id", "ids", "sid", "uid", "uuid", "guid", "gid", "arn", "ts", "ref", "reference", "number"}
)
_CALL_WORDS = frozenset({"request", "req", "trace", "span", "correlation", "debug", "log", "meta"})
_METER_WORDS = frozenset(
    {"time", "timestamp", "at", "date", "duration", "elapsed", "took", "latency", "ms"}
    | {"attempt", "attempts", "ttl", "expires", "remaining", "code", "status"}
)
_OWNER_WORDS = frozenset(
    {"account", "user", "customer", "merchant", "tenant", "org", "organization", "team", "owner"}
    | {"project", "workspace", "app", "application", "client", "channel", "service", "bot"}
)
_RESULT_WORDS = frozenset(
    {"data", "result", "message", "transaction", "payment", "charge", "order", "job", "task"}
    | {"event", "transfer", "refund", "payout", "ticket", "incident", "rail", "psp", "resource"}
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_TOKEN = re.compile(r"(?!\w+://)\S*\d\S*|[\w-]{16,}")
_LIST_ITEM = re.compile(r"(.*?)\[\d+\]")


class RepeatOutcome(Enum):
    """What a call did, when an earlier one had done the same thing."""

    REPLAYED = auto()
    """Nothing new: the two calls are one effect."""
    UNKNOWN = auto()
    ACTED = auto()


@attrs.frozen(kw_only=True)
class ReplyFacts:
    """The fields of a reply that would differ if the server had acted again."""

    result_ids: Fields = attrs.field(factory=dict)
    """Those that plainly name what was made."""
    other_ids: Fields = attrs.field(factory=dict)
    figures: Fields = attrs.field(factory=dict)
    """Numbers such as a balance, and the lengths of lists."""
    tokens: Fields = attrs.field(factory=dict)
    """Other values that may be ids under a name that we do not know, or mere nonces."""
    echoed_id: str | None = None
    """The reply's own `id`, if the request supplied it."""
    echo_is_parent: bool = False
    """Whether that only names what the request acts on, as in /invoices/ID/send."""
    may_name_result: bool = False
    """Whether one of `other_ids` is of something else than an account or the like."""

    @classmethod
    def of(cls, reply: Mapping[str, Any], path: str, sent: Collection[str]) -> Self:
        """`sent` are the request's values, which are no news when they come back."""
        segments = path.rstrip("/").split("/")
        fields = {k: v for k, v in flatten(reply["body"]).items() if not _is_about_call(k)}
        news = {k: v for k, v in fields.items() if v not in sent and v not in segments}
        ids = {k: v for k, v in news.items() if _is_id(k, v)}
        own = next((k for k in fields if re.fullmatch(r"_?(id|sid|uuid|guid)", k, re.I)), None)
        # Beside the reply's own id, the others are those of its parts and relations.
        names = [own] if own in ids else [k for k in ids if _names_result(k, segments[-1])]
        result_ids = {name: ids.pop(name) for name in names if name}
        if isinstance(location := reply["headers"].get("location"), str):
            address, is_result = _located(location, reply["status"], segments)
            (result_ids if is_result and own not in result_ids else ids)["Location"] = address
        echoed_id = fields[own] if own and own not in news else None
        steady = {k: v for k, v in fields.items() if not _is_meter(k, v)}
        lists = Counter(item[1] for k in fields if (item := _LIST_ITEM.match(k)))
        return cls(
            result_ids=result_ids,
            other_ids=ids,
            figures={k: v for k, v in steady.items() if _NUMBER.fullmatch(v) and k not in ids}
            | {f"{name}[]": str(size) for name, size in lists.items()},
            tokens={k: v for k, v in steady.items() if _TOKEN.fullmatch(v)},
            echoed_id=echoed_id,
            echo_is_parent=echoed_id in segments[:-1] and echoed_id != segments[-1],
            may_name_result=any(
                name != "Location" and _OWNER_WORDS.isdisjoint(_subject(name)) for name in ids
            ),
        )


@attrs.frozen(kw_only=True)
class Evidence:
    """What can tell whether a request that was accepted also acted, where we did not see it."""

    key: tuple[str, str] | None = None
    """The request's field that is or may be an idempotency key, and its value."""
    key_honoured: bool | None = None
    """None where nobody knows."""
    reply: ReplyFacts = attrs.field(factory=ReplyFacts)
    """Empty unless a real server answered."""


def repeat_outcome(first: Evidence | None, second: Evidence | None) -> RepeatOutcome:
    """What the second of two calls did, given that the client meant one thing by both."""
    if first is None or second is None:
        return RepeatOutcome.ACTED
    one, other = first.reply, second.reply
    same_key = first.key is not None and first.key == second.key
    is_vouched = same_key and second.key_honoured
    if _differ(one.result_ids, other.result_ids):
        return RepeatOutcome.ACTED
    if one.result_ids.keys() & other.result_ids.keys():
        # The same id, which can also be that of a wallet or a cart that has changed.
        if _differ(one.figures, other.figures) and not is_vouched:
            return RepeatOutcome.UNKNOWN if same_key else RepeatOutcome.ACTED
        is_plain = same_key or not _differ(one.other_ids, other.other_ids)
        return RepeatOutcome.REPLAYED if is_plain else RepeatOutcome.UNKNOWN
    if _differ(one.other_ids, other.other_ids) or _differ(one.figures, other.figures):
        return RepeatOutcome.ACTED
    same_echo = one.echoed_id is not None and one.echoed_id == other.echoed_id
    if is_vouched or (same_echo and not other.echo_is_parent):
        return RepeatOutcome.REPLAYED
    if same_key and second.key_honoured is None:
        return RepeatOutcome.UNKNOWN
    may_be_same = (same_echo or other.may_name_result) and not _differ(one.tokens, other.tokens)
    return RepeatOutcome.UNKNOWN if may_be_same else RepeatOutcome.ACTED


def _differ(one: Fields, other: Fields) -> bool:
    return any(one[name] != other[name] for name in one.keys() & other.keys())


def _located(location: str, status: int, segments: list[str]) -> tuple[str, bool]:
    """A Location without a query that only signs it, and whether it names something new."""
    path = location.partition("?")[0]
    last = path.rstrip("/").rpartition("/")[2]
    has_id = bool(re.search(r"\d", last)) and not re.fullmatch(r"v\d+", last)
    # Every order can lead to /thanks, and every comment back to its issue.
    is_new = last not in segments and (has_id or status == 201)
    return path if has_id and is_new else location, is_new


def _is_id(path: str, value: str) -> bool:
    words = words_of(path.rpartition(".")[2])
    return bool(words) and (words[-1] in _ID_WORDS or (words == ["name"] and "/" in value))


def _subject(path: str) -> list[str]:
    """What an id is the id of: the words before `id`, or else those of its parent."""
    parent, _, name = path.rpartition(".")
    own = [word for word in words_of(name)[:-1] if word != "x"]
    return own or words_of(parent.rpartition(".")[2])


def _names_result(path: str, last_segment: str) -> bool:
    """`reference`, `messageId`, and `invoice.id` from /invoices do. `status.id` does not."""
    subject = _subject(path)
    is_asked_for = subject and subject[-1].rstrip("y") in last_segment.lower()
    return path.count(".") < 3 and bool(not subject or is_asked_for or subject[0] in _RESULT_WORDS)


@functools.lru_cache(maxsize=1024)
def _is_about_call(path: str) -> bool:
    """`request_id` and `trace.id` differ with every call. `payment_request.id` does not."""
    firsts = [words[0] for words in (_subject(path), words_of(path)) if words]
    return not _CALL_WORDS.isdisjoint(firsts) or _subject(path)[-2:] == ["api", "request"]


def _is_meter(path: str, value: str) -> bool:
    return bool(TIME.match(value)) or not _METER_WORDS.isdisjoint(words_of(path.rpartition(".")[2]))
