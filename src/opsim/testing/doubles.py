"""The doubles, as a test holds them."""

import os
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from opsim.documents import read_document
from opsim.testing.rail import Statement
from opsim_contracts import Payment

if TYPE_CHECKING:
    from opsim.standin.service import Service

T = TypeVar("T")
SEEDED_TENANT = "acme"


@attrs.frozen
class Running:
    """A double that a sandbox serves."""

    url: str

    def environment(self) -> dict[str, str]:
        """How a child process finds it."""
        return {}

    def add_state(self, state: dict[str, Any]) -> None:
        """Add what it holds now, under the name that `--check` knows it by."""

    async def reset(self) -> None:
        """Put its state back as it was at the start. Only on the sandbox's loop."""


@attrs.frozen
class ServedStandin(Running):
    """A stand-in's address, and its state. Nothing here is journalled or meets a fault."""

    name: str
    _variable: str
    service: "Service" = attrs.field(repr=False)
    _run: Callable[[Coroutine[Any, Any, Any]], Any] = attrs.field(repr=False)

    def environment(self) -> dict[str, str]:
        return {self._variable: self.url}

    def add_state(self, state: dict[str, Any]) -> None:
        state["standins"][self.name] = self.read()

    async def reset(self) -> None:
        self.service.reset()

    def read(self) -> Any:
        """The stored resources."""
        return self._run(_call(self.service.read_state))

    def load(self, source: Mapping[str, Any] | str | os.PathLike[str]) -> None:
        """Replace the stored resources with those of a document or a file."""
        state = source if isinstance(source, Mapping) else read_document(source)
        self._run(_call(self.service.load_state, state))


async def _call(function: Callable[..., T], *arguments: object) -> T:
    return function(*arguments)


@attrs.frozen
class Rail(Running):
    _statement: Statement = attrs.field(repr=False)

    @property
    def payments(self) -> list[Payment]:
        """The ground truth: all money that has moved so far, whatever its sender was told."""
        return list(self._statement.payments)

    @property
    def statement(self) -> Path:
        """A file with a line for each payment, which is there before the payment's reply."""
        return self._statement.file()

    def environment(self) -> dict[str, str]:
        return {"RAILSTUB_URL": self.url, "RAILSTUB_STATEMENT": str(self.statement)}

    def add_state(self, state: dict[str, Any]) -> None:
        state["payments"] = self.payments
