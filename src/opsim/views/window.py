"""The console's timeline: filters and counts the whole journal, and gives one page as rows."""

import asyncio
import functools
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from enum import StrEnum
from typing import Any

import attrs

from opsim.journal import Call, Journal
from opsim.journal.evidence import RepeatOutcome
from opsim.journal.operations import matches_any
from opsim.journal.sameness import Fingerprint, Repeat, find_repeats
from opsim.views.rows import is_lost, row_of
from opsim.views.text_search import TextSearch
from opsim_contracts import TenantId
from opsim_contracts.constraints import between

_MAX_BLOCKING_S = 0.002
_SEARCHES_KEPT = 8
_MAX_SEQ = 2**63 - 1


class Only(StrEnum):
    ALL = "all"
    FAULTED = "faulted"
    LOST = "lost"
    REPEATED = "repeated"


@attrs.frozen(kw_only=True)
class WindowQuery:
    operation: str = "*"
    tenant: TenantId | None = None
    search: str = ""
    only: Only = Only.ALL
    before: int = attrs.field(default=_MAX_SEQ, validator=between(0, _MAX_SEQ))
    last: int = attrs.field(default=50, validator=between(1, 500))


class Window:
    """Remembers what it has decoded, so that a page which polls pays only for what is new."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._server_id = secrets.token_hex(8)  # tells the page when the server has restarted
        self._fingerprints: dict[int, Fingerprint] = {}
        self._repeats: dict[int, Repeat] = {}
        self._rows: dict[tuple[object, ...], dict[str, Any]] = {}
        self._search_for = functools.lru_cache(_SEARCHES_KEPT)(TextSearch)

    async def read(self, query: WindowQuery) -> dict[str, Any]:
        self._journal.operations.check(query.operation)
        calls, evicted = self._journal.calls(), self._journal.evicted
        repeats = await self._find_repeats(calls)
        acted_again = {
            seq for seq, repeat in repeats.items() if repeat.outcome is RepeatOutcome.ACTED
        }
        if query.tenant:
            calls = [call for call in calls if call.tenant == query.tenant.value]
        if query.operation != "*":
            calls = [call for call in calls if matches_any(query.operation, call.names)]
        if text := query.search.strip():
            calls = await _matching(self._search_for(text), calls)
        groups = {
            Only.ALL: calls,
            Only.FAULTED: [call for call in calls if call.fault],
            Only.LOST: [call for call in calls if not call.delivered and is_lost(call)],
            Only.REPEATED: [call for call in calls if call.seq in acted_again],
        }
        earlier = [call for call in groups[query.only] if call.seq < query.before]
        rows = await self._rows_of(earlier[-query.last :], repeats)
        return {
            "rows": rows,
            "older": len(earlier) - len(rows),
            "newer": len(groups[query.only]) - len(earlier),
            "counts": {name.value: len(group) for name, group in groups.items()},
            "evicted": evicted,
            "server": self._server_id,
        }

    async def _find_repeats(self, calls: list[Call]) -> dict[int, Repeat]:
        known, found = self._fingerprints, dict[int, Fingerprint]()
        async for some in _in_slices([call for call in calls if call.effect is not None], 20):
            for call in some:
                found[call.seq] = known.get(call.seq) or Fingerprint.of(call.entry())
        if found.keys() != known.keys():
            repeats = await asyncio.to_thread(find_repeats, found.values())
            self._fingerprints, self._repeats = found, repeats
        return self._repeats

    async def _rows_of(self, calls: list[Call], repeats: dict[int, Repeat]) -> list[dict[str, Any]]:
        known, rows = self._rows, dict[tuple[object, ...], dict[str, Any]]()
        async for (call,) in _in_slices(calls, 1):
            repeat = repeats.get(call.seq)
            # A cached row is stale once any of these changes. `delivered` can, even after the end.
            progress = call.size_bytes, call.fault, call.effect is None, call.duration_ms
            version = call.seq, repeat, call.delivered, progress
            rows[version] = known.get(version) or row_of(call.entry(), repeat)
        self._rows = rows
        return list(rows.values())


async def _matching(search: TextSearch, calls: list[Call]) -> list[Call]:
    search.forget_before(calls[0].seq if calls else 0)
    return [call async for some in _in_slices(calls, 5) for call in some if search.finds(call)]


async def _in_slices(calls: list[Call], size: int) -> AsyncIterator[Sequence[Call]]:
    """Slices of `calls`. Between them it lets the event loop serve the API."""
    started_s = time.perf_counter()
    for start in range(0, len(calls), size):
        yield calls[start : start + size]
        if time.perf_counter() - started_s > _MAX_BLOCKING_S:
            await asyncio.sleep(0)
            started_s = time.perf_counter()
