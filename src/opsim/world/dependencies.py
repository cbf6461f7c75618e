"""What a run depends on. Each can start, be reset, and tell its state."""

import os
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any

from aiohttp import web

from opsim.documents import read_document
from opsim.model import Declarations
from opsim.wire.http import Listener, Rig

if TYPE_CHECKING:
    from opsim.standin import Standin

OnLoop = Callable[[Coroutine[Any, Any, Any]], Any]
"""Runs a coroutine on the sandbox's loop, and waits for it."""


class Dependency:
    """A double at its address. The async methods run on the sandbox's loop."""

    def __init__(self, url: str, app: web.Application | None) -> None:
        self.url, self._app = url, app

    async def start(self, port: Listener) -> None:
        assert self._app is not None
        await port.serve(self._app)

    async def start_for_worker(self, port: Listener, worker: int, first: Listener) -> None:
        """Serve at a port of this worker's own too. `first` is the port that `start` got."""
        await port.serve_like(first, worker)

    def variables(self, url: str) -> dict[str, str]:
        """What leads a child process to it. Each worker has a `url` of its own."""
        return {}

    async def reset(self) -> None:
        """Put its state back as it was at the start."""

    async def state(self) -> Any:
        """What it holds now."""

    async def aclose(self) -> None:
        """End what closing its ports has not ended."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {self.url}>"


class ServedStandin(Dependency):
    """A stand-in's address, and its state. Nothing here is journalled or meets a fault."""

    def __init__(
        self,
        url: str,
        name: str,
        standin: "Standin",
        rig: Rig,
        shared: Declarations,
        on_loop: OnLoop,
    ) -> None:
        app, self.service = standin.create_app(rig, shared, name)
        super().__init__(url, app)
        self.name, self._variable, self._on_loop = name, standin.variable, on_loop

    def variables(self, url: str) -> dict[str, str]:
        return {self._variable: url}

    async def reset(self) -> None:
        self.service.reset()

    async def state(self) -> Any:
        return self.service.read_state()

    def read(self) -> Any:
        """The stored resources."""
        return self._on_loop(self.state())

    def load(self, source: Mapping[str, Any] | str | os.PathLike[str]) -> None:
        """Replace the stored resources with those of a document or a file."""
        state = source if isinstance(source, Mapping) else read_document(source)

        async def load() -> None:
            self.service.load_state(state)

        self._on_loop(load())
