"""The one mechanism that makes every write safe to retry."""

import hashlib
from collections.abc import Callable
from typing import Self

import asyncpg
import attrs

from opsim.backend.pool import Connection
from opsim.model import Effect
from opsim.wire.http import KeyReusedError
from opsim_contracts import IdempotencyKey, TenantId, wire

# The claim and the write are one statement, so they commit or fail together: a refused write
# gives its key back. A simultaneous retry waits at the primary key until the first has ended,
# in whichever process, and then finds the key taken and `go_ahead` empty.
_CLAIM = """
    WITH claim AS (
        INSERT INTO sim.idempotency_keys (tenant_id, idem_key, request_hash, reply)
        SELECT $1, $2, $3, $4 WHERE $2::text IS NOT NULL
        ON CONFLICT DO NOTHING RETURNING true
    ), go_ahead AS (SELECT WHERE $2 IS NULL OR EXISTS (SELECT FROM claim))
"""
_STORED = """
    SELECT request_hash, reply FROM sim.idempotency_keys WHERE tenant_id = $1 AND idem_key = $2
"""


def once(write: str) -> str:
    """Guard a write that draws `FROM go_ahead`. $1 is the tenant; its own values start at $5.

    The statement gives a row of nulls if it wrote, and the key's row if the key was used before.
    It gives no row if another transaction took the key meanwhile.
    """
    return f"""
        {_CLAIM}, written AS ({write} RETURNING true)
        SELECT NULL AS request_hash, NULL AS reply FROM written
        UNION ALL {_STORED} AND NOT EXISTS (SELECT FROM go_ahead)
    """


@attrs.frozen
class Outcome:
    reply: bytes
    effect: Callable[[], list[Effect]] | None
    """None for a replay. It is built only when read: a full journal of them would take 20 MB."""


@attrs.frozen
class Attempt:
    """One try at a write, which may be the retry of an earlier one."""

    tenant: TenantId
    key: str | None
    request_hash: str

    @classmethod
    def of(
        cls,
        tenant: TenantId,
        key: IdempotencyKey | None,
        operation: str,
        target: str,
        command: object,
    ) -> Self:
        # The parsed command, so that key order, spacing and an explicit null make no difference.
        request = f"{operation} {target} ".encode() + wire.dumps(command)
        return cls(tenant, key.value if key else None, hashlib.sha256(request).hexdigest())

    async def write(
        self,
        connection: Connection,
        statement: str,
        *values: object,
        result: object,
        effect: Callable[[], list[Effect]],
    ) -> Outcome:
        """Run a statement made by `once`, and store `result` as the reply to its retries."""
        reply = wire.dumps(result)
        claim = self.tenant.value, self.key, self.request_hash, reply.decode()
        # A statement cannot see the row of a key that it had to wait for. The next one can.
        while (row := await connection.fetchrow(statement, *claim, *values)) is None:
            pass
        return Outcome(reply, effect) if row["reply"] is None else self._replay_of(row)

    async def replay(self, connection: Connection) -> Outcome | None:
        stored = await connection.fetchrow(_STORED, self.tenant.value, self.key)
        return None if stored is None else self._replay_of(stored)

    def _replay_of(self, stored: asyncpg.Record) -> Outcome:
        if stored["request_hash"] != self.request_hash:
            raise KeyReusedError
        return Outcome(stored["reply"].encode(), None)
