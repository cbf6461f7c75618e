"""Prometheus metrics."""

from functools import partial

import prometheus_client as prometheus
from aiohttp import web

from opsim.faults import MODES, Faults, current_modes
from opsim.masking import mask_path
from opsim.wire.http import Served

_BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_MAX_OPERATIONS = 2000


class Metrics:
    def __init__(self, faults: Faults) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        modes = prometheus.Gauge(
            "simulator_faults_current", "1 for each mode in force", ["mode"], registry=registry
        )
        for mode in MODES:
            modes.labels(mode).set_function(partial(_is_in_force, mode, faults))
        self._requests = prometheus.Counter(
            "simulator_requests",
            "Calls, by what the caller got",
            ["operation", "status"],
            registry=registry,
        )
        self._durations = prometheus.Histogram(
            "simulator_request_duration_seconds",
            "From arrival to reply",
            ["operation"],
            buckets=_BOUNDS_S,
            registry=registry,
        )
        self._labels: dict[str, str] = {}

    def count(self, served: Served) -> None:
        if served.record is None:
            return
        operation = served.record.operation
        # A forwarding stand-in names operations by their paths, of which there is no end.
        if operation not in self._labels and len(self._labels) < _MAX_OPERATIONS:
            self._labels[operation] = mask_path(operation)
        label = self._labels.get(operation, "other")
        self._requests.labels(label, served.status or "none").inc()
        self._durations.labels(label).observe(served.duration_s)

    async def page(self, _request: web.Request) -> web.Response:
        headers = {"Content-Type": prometheus.CONTENT_TYPE_LATEST}
        return web.Response(body=prometheus.generate_latest(self._registry), headers=headers)


def _is_in_force(mode: str, faults: Faults) -> bool:
    return mode in current_modes(faults)
