"""Sources that emit CloudEvents from a corpus, one for each tick."""

import base64
import contextlib
import inspect
import json
import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import attrs

from opsim.corpus.files import Choice
from opsim.corpus.misses import UsedUpError
from opsim.corpus.raising import rebuild_error
from opsim.corpus.strategies import Sequential
from opsim.journal import Call
from opsim.masking import mask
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
    data = data if isinstance(data, bytes) else _as_json(data)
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
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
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

    def _event(self, layer: Layer, call: Call, source: _Source) -> "CloudEvent":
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
