"""Prometheus metrics. A call costs three additions; the library's work waits for a scrape."""

import bisect
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from opsim.faults import MODES, Faults
from opsim.faults.modes import current_modes
from opsim.masking import mask
from opsim.server.observer import Served

_BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_MAX_OPERATIONS = 2000


class _Tally:
    def __init__(self) -> None:
        self.statuses: Counter[int | None] = Counter()
        self.buckets = [0] * (len(_BOUNDS_S) + 1)
        self.total_s = 0.0


class Metrics:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._tallies: dict[str, _Tally] = defaultdict(_Tally)

    def count(self, served: Served) -> None:
        if operation := served.operation:
            # A forwarding stand-in names operations by their paths, of which there is no end.
            has_room = operation in self._tallies or len(self._tallies) < _MAX_OPERATIONS
            tally = self._tallies[operation if has_room else "other"]
            tally.statuses[served.status] += 1
            tally.buckets[bisect.bisect_left(_BOUNDS_S, served.duration_s)] += 1
            tally.total_s += served.duration_s

    def collect(self) -> Iterator[Metric]:
        modes = GaugeMetricFamily(
            "simulator_faults_current", "1 for each mode in force", labels=["mode"]
        )
        requests = CounterMetricFamily(
            "simulator_requests", "Calls, by what the caller got", labels=["operation", "status"]
        )
        durations = HistogramMetricFamily(
            "simulator_request_duration_seconds", "From arrival to reply", labels=["operation"]
        )
        in_force = current_modes(self._faults)
        for mode in MODES:
            modes.add_metric([mode], int(mode in in_force))
        for label, tally in self._by_label().items():
            for status, count in tally.statuses.items():
                requests.add_metric([label, str(status or "none")], count)
            bounds = [*map(str, _BOUNDS_S), "+Inf"]
            buckets = list(zip(bounds, itertools.accumulate(tally.buckets), strict=True))
            durations.add_metric([label], buckets, tally.total_s)
        yield from (modes, requests, durations)

    def _by_label(self) -> dict[str, _Tally]:
        """Operations whose names differ only in a secret share a label."""
        labelled: dict[str, _Tally] = defaultdict(_Tally)
        for operation, tally in self._tallies.items():
            total = labelled[mask(operation)]
            total.statuses += tally.statuses
            total.buckets = list(map(operator.add, total.buckets, tally.buckets))
            total.total_s += tally.total_s
        return labelled

    async def page(self, _request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(self), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )
