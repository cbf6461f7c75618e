"""One JSON line per request."""

import contextlib
import os
import sys
import threading
from collections import deque
from datetime import UTC, datetime

import orjson

from opsim.replies import CORRELATION_ID
from opsim.server.rig import Served

_FLUSH_EVERY_S = 0.02
_MAX_WAITING_LINES = 50_000
_MAX_PATH = 500


class AccessLog:
    """Writes from a thread of its own, so that a reader who stalls cannot stall the server."""

    def __init__(self, fd: int = 1) -> None:
        self._fd = fd
        self._lines: deque[bytes] = deque()
        self._overflowed = False
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._write, name="opsim-access-log", daemon=True)
        self._writer.start()

    def __call__(self, served: Served) -> None:
        if len(self._lines) >= _MAX_WAITING_LINES:
            if not self._overflowed:
                self._overflowed = True
                print("standard output is not being read: dropping access lines", file=sys.stderr)
            return
        line = {
            "time": datetime.now(UTC),
            "method": served.request.method,
            # Without the query, which can hold credentials.
            "path": served.request.rel_url.raw_path[:_MAX_PATH].encode(errors="replace").decode(),
            "status": served.status,
            "operation": served.operation,
            "tenant_id": served.tenant,
            "correlation_id": served.request[CORRELATION_ID],
            "fault": served.fault,
            "duration_ms": round(served.duration_s * 1000, 3),
        }
        self._lines.append(orjson.dumps(line, option=orjson.OPT_UTC_Z) + b"\n")

    def close(self) -> None:
        self._closing.set()
        self._writer.join(timeout=0.2)

    def _write(self) -> None:
        last_round = False
        while not last_round:
            last_round = self._closing.wait(_FLUSH_EVERY_S)
            batch = b"".join([self._lines.popleft() for _ in range(len(self._lines))])
            with contextlib.suppress(OSError):  # the reader has gone; serving goes on
                while batch:
                    batch = batch[os.write(self._fd, batch) :]
