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
_TRACING_WORDS = frozenset(
    {"request", "req", "trace", "span", "correlation", "debug", "log", "meta"}
)
_VOLATILE_WORDS = frozenset(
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
    """What a call did that has the same intent as an earlier one, from least to most harmful."""

    REPLAYED = auto()
    """Nothing new: the two calls are one effect."""
    UNKNOWN = auto()
    ACTED = auto()


@attrs.frozen(kw_only=True)
class ReplyFacts:
    """The fields of a reply that would differ if the server had acted again."""

    result_ids: Fields = attrs.field(factory=dict)
    """Ids that clearly name what the call made."""
    other_ids: Fields = attrs.field(factory=dict)
    """Ids of anything else, or of something unclear."""
    numbers: Fields = attrs.field(factory=dict)
    """Numbers such as a balance, and the lengths of lists."""
    possible_ids: Fields = attrs.field(factory=dict)
    """Values that look like ids, whatever their name. They may be mere nonces."""
    echoed_id: str | None = None
    """The reply's own `id`, if the request supplied it."""
    echo_is_parent: bool = False
    """Whether `echoed_id` only names what the request acts on, as in /invoices/ID/send."""
    other_ids_may_be_result: bool = False
    """Whether one of `other_ids` names something other than an owner, such as an account."""

    @classmethod
    def of(cls, reply: Mapping[str, Any], path: str, sent: Collection[str]) -> Self:
        """`sent` holds the request's values. A reply that only echoes those proves nothing."""
        segments = path.rstrip("/").split("/")
        fields = {k: v for k, v in flatten(reply["body"]).items() if not _is_for_tracing(k)}
        fresh = {k: v for k, v in fields.items() if v not in sent and v not in segments}
        ids = {k: v for k, v in fresh.items() if _is_id(k, v)}
        own_id = next((k for k in fields if re.fullmatch(r"_?(id|sid|uuid|guid)", k, re.I)), None)
        # Beside the reply's own id, the others are those of its parts and relations.
        names = [own_id] if own_id in ids else [k for k in ids if _names_result(k, segments[-1])]
        result_ids = {name: ids.pop(name) for name in names if name}
        if isinstance(location := reply["headers"].get("location"), str):
            address, is_result = _read_location(location, reply["status"], segments)
            (result_ids if is_result and own_id not in result_ids else ids)["Location"] = address
        echoed_id = fields[own_id] if own_id and own_id not in fresh else None
        stable = {k: v for k, v in fields.items() if not _is_volatile(k, v)}
        lists = Counter(item[1] for k in fields if (item := _LIST_ITEM.match(k)))
        return cls(
            result_ids=result_ids,
            other_ids=ids,
            numbers={k: v for k, v in stable.items() if _NUMBER.fullmatch(v) and k not in ids}
            | {f"{name}[]": str(size) for name, size in lists.items()},
            possible_ids={k: v for k, v in stable.items() if _TOKEN.fullmatch(v)},
            echoed_id=echoed_id,
            echo_is_parent=echoed_id in segments[:-1] and echoed_id != segments[-1],
            other_ids_may_be_result=any(
                name != "Location" and _OWNER_WORDS.isdisjoint(_subject(name)) for name in ids
            ),
        )


@attrs.frozen(kw_only=True)
class Evidence:
    """What is known of an accepted request whose effect no double saw."""

    key: tuple[str, str] | None = None
    """The request's field that is or may be an idempotency key, and its value."""
    key_honoured: bool | None = None
    """None where nobody knows."""
    reply: ReplyFacts = attrs.field(factory=ReplyFacts)
    """Empty unless a real server answered."""


def repeat_outcome(first: Evidence | None, second: Evidence | None) -> RepeatOutcome:
    """What the second of two calls with one intent did. None means that a double saw it act."""
    if first is None or second is None:
        return RepeatOutcome.ACTED
    one, other = first.reply, second.reply
    same_key = first.key is not None and first.key == second.key
    key_protects = same_key and second.key_honoured
    if _differ(one.result_ids, other.result_ids):
        return RepeatOutcome.ACTED
    if one.result_ids.keys() & other.result_ids.keys():
        # Both replies have the same id, but that may be a wallet or a cart that changed twice.
        if _differ(one.numbers, other.numbers) and not key_protects:
            return RepeatOutcome.UNKNOWN if same_key else RepeatOutcome.ACTED
        is_certain = same_key or not _differ(one.other_ids, other.other_ids)
        return RepeatOutcome.REPLAYED if is_certain else RepeatOutcome.UNKNOWN
    # No id clearly names the result, so weaker signs decide.
    if _differ(one.other_ids, other.other_ids) or _differ(one.numbers, other.numbers):
        return RepeatOutcome.ACTED
    same_echo = one.echoed_id is not None and one.echoed_id == other.echoed_id
    if key_protects or (same_echo and not other.echo_is_parent):
        return RepeatOutcome.REPLAYED
    if same_key and second.key_honoured is None:
        return RepeatOutcome.UNKNOWN
    may_share_an_id = same_echo or other.other_ids_may_be_result
    may_be_same = may_share_an_id and not _differ(one.possible_ids, other.possible_ids)
    return RepeatOutcome.UNKNOWN if may_be_same else RepeatOutcome.ACTED


def _differ(one: Fields, other: Fields) -> bool:
    return any(one[name] != other[name] for name in one.keys() & other.keys())


def _read_location(location: str, status: int, segments: list[str]) -> tuple[str, bool]:
    """The address to compare, and whether it names a new resource.

    Where the path has the new id, the query is dropped: it may be a signature that always differs.
    """
    path = location.partition("?")[0]
    last = path.rstrip("/").rpartition("/")[2]
    has_id = bool(re.search(r"\d", last)) and not re.fullmatch(r"v\d+", last)
    # Not new: a redirect from every order to /thanks, or from a comment back to its issue.
    is_new = last not in segments and (has_id or status == 201)
    return path if has_id and is_new else location, is_new


def _is_id(path: str, value: str) -> bool:
    words = words_of(path.rpartition(".")[2])
    return bool(words) and (words[-1] in _ID_WORDS or (words == ["name"] and "/" in value))


def _subject(path: str) -> list[str]:
    """What an id identifies: `payment` in both `payment_id` and `payment.id`."""
    parent, _, name = path.rpartition(".")
    qualifiers = [word for word in words_of(name)[:-1] if word != "x"]
    return qualifiers or words_of(parent.rpartition(".")[2])


def _names_result(path: str, last_segment: str) -> bool:
    """`reference`, `messageId`, and `invoice.id` from /invoices do. `status.id` does not."""
    subject = _subject(path)
    if path.count(".") >= 3:
        return False
    if not subject or subject[0] in _RESULT_WORDS:
        return True
    return subject[-1].rstrip("y") in last_segment.lower()  # without its y, `entry` is in /entries


@functools.lru_cache(maxsize=1024)
def _is_for_tracing(path: str) -> bool:
    """`request_id` and `trace.id` differ with every call. `payment_request.id` does not."""
    first_words = [words[0] for words in (_subject(path), words_of(path)) if words]
    return not _TRACING_WORDS.isdisjoint(first_words) or _subject(path)[-2:] == ["api", "request"]


def _is_volatile(path: str, value: str) -> bool:
    """A time, a counter or a status, which can differ even in a replay."""
    name = path.rpartition(".")[2]
    return bool(TIME.match(value)) or not _VOLATILE_WORDS.isdisjoint(words_of(name))
