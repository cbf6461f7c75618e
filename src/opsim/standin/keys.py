"""Applies idempotency keys, as the real API would."""

import hashlib
from collections import OrderedDict
from collections.abc import Hashable

import attrs

from opsim.model import Operation
from opsim.standin.messages import Reply, decoded
from opsim.wire.http import (
    KeyReusedError,
    Sent,
    read_request,
    scope_of,
    sounds_incidental,
)

MAX_KEYS = 100_000
MAX_BYTES = 64 * 2**20


@attrs.frozen
class KeyedRequest:
    operation: Operation
    field: str
    key: Hashable
    """The key's value together with its scope, such as the tenant and the operation."""
    digest: bytes
    """A hash of the rest of the request, to notice a key that is reused for another one."""


def keyed_request(operation: Operation, sent: Sent) -> KeyedRequest | None:
    """None if the request has no key that the operation honours."""
    return sent.remembered((_read_key, operation), lambda: _read_key(operation, sent))


def _read_key(operation: Operation, sent: Sent) -> KeyedRequest | None:
    meaning, keys, *_ = read_request(operation, decoded(sent))
    if not (field := next((field for field in operation.key.fields if field in keys), None)):
        return None
    scope = [scope_of(meaning), operation.key.across_operations or operation.name]
    scope += (meaning.get(path, "") for path in operation.key.scope)
    content = sorted(pair for pair in meaning.items() if not sounds_incidental(pair[0]))
    digest = hashlib.sha256(ascii(content).encode()).digest()
    return KeyedRequest(operation, field, (*scope, keys[field]), digest)


class StoredReplies:
    """The reply to each key that was accepted. Beyond either limit, the oldest are evicted."""

    def __init__(self) -> None:
        self._replies: OrderedDict[Hashable, tuple[bytes, Reply]] = OrderedDict()
        self._bytes = 0

    def replay(self, request: KeyedRequest) -> Reply | None:
        """The stored reply, if any. Raises KeyReusedError if the key came with another request."""
        if request.key not in self._replies:
            return None
        digest, reply = self._replies[request.key]
        if digest != request.digest and not request.operation.key.merges:
            raise KeyReusedError(request.field.partition(".")[2])
        return reply.with_header("Idempotent-Replayed", "true")

    def store(self, request: KeyedRequest, reply: Reply) -> None:
        self._replies[request.key] = request.digest, reply
        self._bytes += len(reply.body)
        while len(self._replies) > MAX_KEYS or self._bytes > MAX_BYTES:
            _, (_, forgotten) = self._replies.popitem(last=False)
            self._bytes -= len(forgotten.body)
