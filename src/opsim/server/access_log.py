"""One JSON line per request."""

import asyncio
import functools
import os
import select
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import orjson

from opsim.masking import mask, mask_path
from opsim.wire.http import CORRELATION_ID, Served

_FLUSH_EVERY_S = 0.02
_MAX_WAITING_BYTES = 16 * 2**20
_MAX_PATH = 500
_OPTIONS = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE


class AccessLog:
    """Writes only what the output has room for, so a reader who stalls cannot stall the server."""

    def __init__(self, fd: int = 1) -> None:
        self._fd = fd
        self._lines: list[tuple[Any, ...]] = []
        self._waiting = bytearray()
        self._flush_due: asyncio.TimerHandle | None = None
        self._overflowed = False

    def add(self, served: Served) -> None:
        if (request := served.request) is None:
            return
        if self._flush_due is None:
            self._flush_soon()
        # Only noted here: formatting many lines at once costs each of them far less.
        self._lines.append(
            (
                time.time(),
                request.method,
                request.rel_url.raw_path,
                served.status,
                served.record and served.record.operation,
                served.tenant,
                request[CORRELATION_ID],
                "X-Correlation-Id" in request.headers,
                served.record and served.record.fault,
                served.duration_s,
            )
        )

    def flush(self) -> None:
        lines, self._lines, self._flush_due = self._lines, [], None
        if len(self._waiting) < _MAX_WAITING_BYTES:
            # Most lines of one flush repeat a few paths and tenants.
            masked, masked_name = functools.cache(_masked), functools.cache(mask)
            # Not joined from a list: orjson's bytes each hold kilobytes of spare room.
            for line in lines:
                self._waiting += _format(masked, masked_name, *line)
        elif not self._overflowed:
            self._overflowed = True
            print("Standard output is not being read: dropping access lines.", file=sys.stderr)
        try:
            # A pipe that selects as writable takes this much at once, and without blocking.
            while self._waiting and select.select([], [self._fd], [], 0)[1]:
                whole_lines = self._waiting.rfind(b"\n", 0, select.PIPE_BUF) + 1 or select.PIPE_BUF
                del self._waiting[: os.write(self._fd, self._waiting[:whole_lines])]
        except OSError:  # the reader has gone; serving goes on
            self._waiting.clear()
        if self._waiting:
            self._flush_soon()

    def _flush_soon(self) -> None:
        self._flush_due = asyncio.get_running_loop().call_later(_FLUSH_EVERY_S, self.flush)


def _format(
    masked: Callable[[str], str],
    masked_name: Callable[[str], str],
    at_s: float,
    method: str,
    path: str,
    status: int | None,
    operation: str | None,
    tenant: str | None,
    correlation_id: str,
    is_callers_id: bool,
    fault: str | None,
    duration_s: float,
) -> bytes:
    line = {
        "time": datetime.fromtimestamp(at_s, UTC),
        "method": method,
        "path": masked(path),
        "status": status,
        "operation": operation and masked(operation),
        "tenant_id": tenant and masked_name(tenant),
        "correlation_id": masked_name(correlation_id) if is_callers_id else correlation_id,
        "fault": fault,
        "duration_ms": int(duration_s * 1e6) / 1000,
    }
    return orjson.dumps(line, option=_OPTIONS)


def _masked(text: str) -> str:
    return mask_path(text)[:_MAX_PATH]
