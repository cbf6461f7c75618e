"""Prometheus metrics."""

import functools

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client import generate_latest as render

from opsim.faults import MODES, Faults
from opsim.faults.modes import current_modes
from opsim.server.rig import Served

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_MAX_OPERATIONS = 1000


class Metrics:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._registry = registry = CollectorRegistry()
        self._modes = Gauge(
            "simulator_faults_current", "1 for each mode in force", ["mode"], registry=registry
        )
        self._requests = Counter(
            "simulator_requests",
            "Calls, by the status that the caller got",
            ["operation", "status"],
            registry=registry,
        )
        self._durations = Histogram(
            "simulator_request_duration_seconds",
            "From a call's arrival to its reply",
            ["operation"],
            buckets=_BUCKETS_S,
            registry=registry,
        )
        self._operations: set[str] = set()
        self._series = functools.lru_cache(maxsize=4096)(self._find_series)

    def _find_series(self, operation: str, status: int | None) -> tuple[Counter, Histogram]:
        # A forwarding stand-in names operations by their paths, of which there is no end.
        if len(self._operations) < _MAX_OPERATIONS:
            self._operations.add(operation)
        label = operation if operation in self._operations else "other"
        return self._requests.labels(label, status or "none"), self._durations.labels(label)

    def __call__(self, served: Served) -> None:
        if served.operation:
            count, duration = self._series(served.operation, served.status)
            count.inc()
            duration.observe(served.duration_s)

    async def page(self, _request: web.Request) -> web.Response:
        in_force = current_modes(self._faults)
        for mode in MODES:
            self._modes.labels(mode).set(mode in in_force)
        return web.Response(
            body=render(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )
