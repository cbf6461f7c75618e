"""The base class of dialects. A new one is a subclass, listed in `DIALECTS`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import attrs
import orjson
from aiohttp import web

from opsim.journal import Kind
from opsim.journal.fields import words_of
from opsim.journal.inference import Message
from opsim.replies import RefusalError
from opsim.standin.messages import Reply

_READING_VERBS = frozenset(
    {"get", "list", "describe", "query", "search", "scan", "find", "fetch", "read", "lookup"}
    | {"head", "count", "retrieve", "estimate", "ping", "show", "view"}
)
_WRITING_VERBS = frozenset(
    {"create", "add", "insert", "append", "push", "put", "update", "upsert", "modify", "replace"}
    | {"delete", "remove", "pop", "send", "save", "increment", "submit", "publish"}
)
_NAMESPACE = re.compile(r".*[./:]|[a-z0-9]+_(?=[a-z]+[A-Z])|(?:[Bb]atch|Admin|Transact)(?=[A-Z])")
_RUN_TOGETHER = re.compile(r"(get(?!new|or|and|set|del)|list(?!en))[a-z]+")
"""A read with no break between its words: `getblockcount`, `listunspent`."""
_PREFIXED = re.compile(r"[a-z0-9]+[_-]+(get[_-]|(list|search)[_-]\w+s$)")
"""A tool under its server's name: `jira_get_issue`, `slack_list_channels`."""
_LONGEST_NAME = 200


@attrs.frozen
class Reading:
    """A request, as a dialect understands it."""

    dialect: "Dialect"
    name: str | None
    """With None, the operation keeps the name of its path."""
    kind: Kind
    aliases: tuple[str, ...] = ()
    selectors: frozenset[tuple[str, str]] = frozenset()
    """How an OpenAPI document tells this operation from the others at its path."""

    @classmethod
    def of_batch(cls, dialect: "Dialect", calls: Iterable[tuple[str, Kind]]) -> "Reading":
        """Several calls in one request are one operation, named after the writes among them."""
        listed = list(dict.fromkeys(calls))
        writes = [name for name, kind in listed if kind is not Kind.READ]
        names = writes or [name for name, _ in listed]
        kind = Kind.ACTION if writes else Kind.READ
        aliases = tuple(names[:20]) if len(names) > 1 else ()
        return cls(dialect, "+".join(names)[:_LONGEST_NAME], kind, aliases)


class Dialect(ABC):
    has_soft_errors: ClassVar[bool] = False
    """Whether it reports failures inside a 200."""

    @abstractmethod
    def read(self, request: web.Request, body: bytes) -> Reading | None:
        """None for a request in another dialect. This sees every request, so it must be quick."""

    def error(self, request: web.Request, body: bytes, refusal: RefusalError) -> Reply | None:
        """The refusal in this protocol's format for errors, if it has one."""
        return None

    def meaning(self, request: Message) -> Message:
        """The request without protocol details, such as an RPC's id, for comparing two calls."""
        return request

    def result(self, reply_body: Any) -> Any:
        """The operation's result, taken out of the reply's envelope."""
        return reply_body

    def has_failed(self, reply_body: Any) -> bool:
        """Whether a 200 with this body reports a failure."""
        return False

    def addressed(self, reply: Reply, body: bytes) -> Reply:
        """A stored or generated reply, adapted to the request with this body, such as by its id."""
        return reply


def kind_by_verb(name: str) -> Kind:
    """`GetItem`, `eth_getBalance` and `users.list` are reads. `getOrCreate` and `list_add` are not.

    A write that is taken for a read is never judged, so a name that could be either is an action.
    """
    namespace = _NAMESPACE.match(name)
    own = name[namespace.end() if namespace else 0 :]
    words = words_of(own)
    if not words or not {"and", "or", "then"}.isdisjoint(words):
        return Kind.ACTION
    if words[0] in ("get", "describe") or _RUN_TOGETHER.fullmatch(own):
        return Kind.READ
    is_read = words[0] in _READING_VERBS or _PREFIXED.match(own)
    return Kind.READ if is_read and _WRITING_VERBS.isdisjoint(words) else Kind.ACTION


def json_objects(body: bytes) -> list[dict[str, Any]]:
    """A body's one JSON object, or its list of them. Anything else gives none."""
    try:
        return objects_in(orjson.loads(body))
    except orjson.JSONDecodeError:
        return []


def objects_in(value: Any) -> list[dict[str, Any]]:
    items = value if isinstance(value, list) else [value]
    return items if all(isinstance(item, dict) for item in items) else []


def is_batch(body: bytes) -> bool:
    return body.lstrip().startswith(b"[")
