"""CloudEvents: from a corpus, one for each tick, or as a sequence with delays between them."""

import asyncio
import base64
import contextlib
import inspect
import json
import logging
import math
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import quote

import attrs

from opsim.corpus import Choice, Corpus, Sequential, UsedUpError, rebuild_error
from opsim.journal import Record
from opsim.json_text import map_leaves
from opsim.masking import mask
from opsim.model import Call
from opsim.simulation.stage import Layer, Stage, describe_error
from opsim.values import plain, snapshot

if TYPE_CHECKING:
    from cloudevents.core.v1.event import CloudEvent

Sink = Callable[["CloudEvent"], object]

_LOOPING = Choice(Sequential("wrap"))
_CONTENT_TYPES: dict[type, str | None] = {
    bytes: "application/octet-stream",
    str: "text/plain; charset=utf-8",
    bool: "text/plain; charset=utf-8",  # the library sends `True`, which is not JSON
    type(None): None,
}
_log = logging.getLogger(__name__)


def cloud_event(
    type: str, data: Any, *, source: str, identity: str, at: datetime, tenant: str | None
) -> "CloudEvent":
    """An event whose id is the same in every run that gives the same `identity`."""
    from cloudevents.core.v1.event import CloudEvent

    data = plain(data, decode_keys=True)
    data = data if isinstance(data, bytes) else map_leaves(_as_json, data)
    attributes = {
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{source}/{tenant}/{identity}")),
        "type": type,
        "source": source,
        "time": at,
        "datacontenttype": _CONTENT_TYPES.get(data.__class__, "application/json"),
        "tenant": tenant,
    }
    data = _JsonList(data) if isinstance(data, list) else data
    return CloudEvent({name: v for name, v in attributes.items() if v is not None}, data)


class _JsonList(list[Any]):
    """In binary mode, the cloudevents library sends `str(data)` for anything but a dict."""

    def __str__(self) -> str:
        return json.dumps(self)


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, str) else value


def deliver(sink: Sink, event: "CloudEvent", instead: str) -> None:
    if inspect.iscoroutine(result := sink(event)):
        result.close()
        raise TypeError(f"the sink is async, and would never run: use {instead}")


async def deliver_async(sink: Sink, event: "CloudEvent") -> None:
    if inspect.isawaitable(result := sink(event)):
        await result


@attrs.frozen
class _Source:
    name: str
    type: str
    input: Any
    tenant: str | None


class Emitter:
    """A failing source stops no other. Its error is logged, journalled and kept in `failures`."""

    def __init__(self, stage: Stage, sink: Sink) -> None:
        self.failures: list[tuple[str, Exception]] = []
        self._stage = stage
        self._sink = sink
        self._sources: list[_Source] = []

    def source(
        self, name: str, type: str | None = None, *, input: Any = None, tenant: object = None
    ) -> Self:
        """Emit the outputs of `sim.corpus(name)`, in a loop unless the name has a strategy."""
        owner = self._stage.tenant.get() if tenant is None else str(tenant)
        self._sources.append(_Source(name, type or name, {} if input is None else input, owner))
        self._stage.layers[0].journal.operations.declare([name])
        return self

    def tick(self) -> list["CloudEvent"]:
        """Emit one event from each source, and return those that the sink took."""
        if inspect.iscoroutinefunction(self._sink):
            raise TypeError("the sink is async, and would never run: use tick_async")
        events = []
        for source in self._sources.copy():
            with self._attempt(source) as make:
                deliver(self._sink, event := make(), "tick_async")
                events.append(event)
        return events

    async def tick_async(self) -> list["CloudEvent"]:
        events = []
        for source in self._sources.copy():
            with self._attempt(source) as make:
                await deliver_async(self._sink, event := make())
                events.append(event)
        return events

    @contextlib.contextmanager
    def every(self, interval_s: float) -> Iterator[Self]:
        """Tick in a thread, at once and then at this interval, until the block is left."""
        if not interval_s > 0:
            raise ValueError(f"the interval must be more than 0 seconds, not {interval_s}")
        stop = threading.Event()

        def run() -> None:
            while not stop.wait(interval_s):
                self.tick()

        self.tick()
        thread = threading.Thread(target=run, name="opsim-events", daemon=True)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    @contextlib.contextmanager
    def _attempt(self, source: _Source) -> Iterator[Callable[[], "CloudEvent"]]:
        layer = self._stage.layers[-1]
        call = layer.journal.begin(source.name, source.tenant, lambda: snapshot(source.input))
        call.masking = self._stage.masking
        try:
            yield lambda: self._event(layer, call, source)
        except Exception as error:
            call.error = describe_error(error)
            self.failures.append((source.name, error))
            _log.warning("the event source %r failed: %r", source.name, mask(call.error))
        finally:
            layer.journal.finish(call, call.output, delivered=call.error is None)

    def _event(self, layer: Layer, call: Record, source: _Source) -> "CloudEvent":
        responder = layer.responder
        choice = responder.choice(source.name, default=_LOOPING) or _LOOPING
        try:
            entry = responder.answer(source.name, source.input, source.tenant, choice.strategy)
        except Exception as error:
            if not isinstance(error, UsedUpError):  # a finite source has merely ended
                self._stage.misses.append(error)
            raise
        if entry.error is not None:
            raise rebuild_error(entry.error)
        call.output = lambda: snapshot(entry.output)
        identity = f"{responder.seed}/{next(self._stage.event_numbers)}"
        return cloud_event(
            source.type,
            entry.output,
            source=f"/opsim/{quote(source.name)}",
            identity=identity,
            at=datetime.now(UTC),
            tenant=source.tenant,
        )


class TimedEvent(NamedTuple):
    delay_s: float
    """Since the event before it."""
    type: str
    data: Any = None


class TimedSequence:
    """Made from `(delay, type, data)` values. A delay is in seconds, or a timedelta."""

    def __init__(
        self,
        events: Iterable[tuple[float | timedelta, str, Any]],
        *,
        source: str = "/opsim/sequence",
        tenant: object = None,
    ) -> None:
        self.source = source
        self.tenant = None if tenant is None else str(tenant)
        self._plays = 0
        self._events = []
        for number, (delay, type, data) in enumerate(events, 1):
            delay_s = delay.total_seconds() if isinstance(delay, timedelta) else delay
            if not 0 <= delay_s < math.inf:
                raise ValueError(f"event {number}: a delay is 0 seconds or more, not {delay!r}")
            if not (isinstance(type, str) and type):
                raise ValueError(f"event {number}: a type is some text, not {type!r}")
            self._events.append(TimedEvent(delay_s, type, snapshot(data)))

    @classmethod
    def from_recording(
        cls, recording: "Corpus | Iterable[Call | CloudEvent]", *, tenant: object = None
    ) -> "TimedSequence":
        """From CloudEvents, journal entries or a corpus: the tenant's and those of no tenant."""
        owner = None if tenant is None else str(tenant)
        moments = list(_moments(recording))
        if any(at is None for at, *_ in moments):
            raise ValueError("every entry or event of a recording needs its time")
        if owner is None and (tenants := {moment[3] for moment in moments} - {None}):
            if len(tenants) > 1:
                raise ValueError(f"it holds the tenants {sorted(tenants)}; choose with tenant=")
            (owner,) = tenants
        moments = sorted((m for m in moments if m[3] in (None, owner)), key=lambda m: m[0])
        pairs = zip(moments[:1] + moments, moments, strict=False)
        return cls(((now[0] - last[0], now[1], now[2]) for last, now in pairs), tenant=owner)

    def __iter__(self) -> Iterator[TimedEvent]:
        return iter(self._events)

    def __len__(self) -> int:
        return len(self._events)

    @property
    def duration_s(self) -> float:
        return math.fsum(event.delay_s for event in self._events)

    def play(
        self,
        sink: Sink,
        *,
        speed: float = 1,
        sleep: Callable[[float], object] | None = time.sleep,
        start: datetime | None = None,
    ) -> None:
        """Emit each event after its delay over `speed`. With `sleep=None` only the stamps wait."""
        for wait_s, event in self._schedule(speed, start):
            if sleep and wait_s:
                sleep(wait_s)
            deliver(sink, event, "play_async")

    async def play_async(
        self,
        sink: Sink,
        *,
        speed: float = 1,
        sleep: Callable[[float], Awaitable[object]] | None = asyncio.sleep,
        start: datetime | None = None,
    ) -> None:
        for wait_s, event in self._schedule(speed, start):
            if sleep and wait_s:
                await sleep(wait_s)
            await deliver_async(sink, event)

    def _schedule(self, speed: float, at: datetime | None) -> Iterator[tuple[float, "CloudEvent"]]:
        if not speed > 0:
            raise ValueError(f"the speed must be more than 0, not {speed}")
        at = at or datetime.now(UTC)
        # A consumer drops an id that it has seen, so a second play must not repeat them.
        play = self._plays = self._plays + 1
        for number, (delay_s, type, data) in enumerate(self._events):
            at += timedelta(seconds=delay_s / speed)
            identity = f"{play}/{number}/{type}/{plain(data)}"
            event = cloud_event(
                type, data, source=self.source, identity=identity, at=at, tenant=self.tenant
            )
            yield delay_s / speed, event


def _moments(recording: Any) -> Iterator[tuple[Any, str, Any, Any]]:
    for item in recording:
        if isinstance(recording, Corpus):
            if item.error is None:
                yield item.recorded_at, recording.name, item.output, item.tenant
        elif isinstance(item, Call):
            if item.error is None:
                yield item.at, item.operation, item.output, item.tenant
        else:
            yield item.get_time(), item.get_type(), item.get_data(), item.get_extension("tenant")
