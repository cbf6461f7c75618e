"""The stand-in: an API's files, read once, and the applications that serve them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from aiohttp import web

from opsim.corpus.files import StrPath, as_mapping
from opsim.documents import read_document
from opsim.errors import ExploreError, SetupError
from opsim.interception import ASKED, host_of, is_nearby
from opsim.journal import DeclaredKeys
from opsim.journal.operations import UNKNOWN, Operations
from opsim.masking import Masking, Placeholders
from opsim.server import Double, Rig
from opsim.standin.overrides import Overrides
from opsim.standin.recorder import Recorder
from opsim.standin.routing import Router
from opsim.standin.service import Service
from opsim.standin.sources import Sources
from opsim.standin.wording import ApiWording
from opsim_contracts.constraints import quote

SERVICE = web.AppKey("service", Service)

MAX_BODY_BYTES = 64 * 2**20
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
_TAKEN = ("ops", "opsim", "rail", "railstub")


class Standin:
    """An API's files, read and checked once, for any number of apps.

    The arguments are those of an API in opsim.yaml. `state` is False for fixed examples, or the
    resources to start with. Captures that share `placeholders` mask a secret alike.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        openapi: StrPath | None = None,
        corpus: StrPath | None = None,
        upstream: str | None = None,
        capture: StrPath | None = None,
        hosts: Iterable[str] | None = None,
        validate: bool = True,
        state: bool | StrPath | Mapping[str, Any] = True,
        read: Iterable[str] = (),
        key: Iterable[str] = (),
        operations: Mapping[str, Any] | None = None,
        always_mask: Iterable[str] = (),
        never_mask: Iterable[str] = (),
        placeholders: Placeholders | None = None,
    ) -> None:
        if name is not None and (not _NAME.fullmatch(name) or name.lower() in _TAKEN):
            raise SetupError(
                f"an API's name is a word such as stripe, and none of {', '.join(_TAKEN)}; "
                f"not {quote(name)}"
            )
        if capture is not None and upstream is None:
            raise SetupError("a capture records what an upstream answers; give an upstream too")
        if openapi is None and corpus is None and upstream is None:
            raise SetupError("a stand-in needs an OpenAPI document, a corpus or an upstream")
        self.name = name
        self.origins = [str(source) for source in (corpus, upstream, openapi) if source]
        hosts = [hosts] if isinstance(hosts, str) else hosts
        self.sources = Sources(openapi, corpus, upstream, validate=validate, hosts=hosts)
        self.overrides = Overrides()
        self._prefix = f"{name}:" if name else ""
        self._masking = Masking(always_mask, never_mask)
        self._state = read_document(state) if isinstance(state, str | os.PathLike) else state
        self._recorder = None
        try:
            self.overrides.add(read=read, key=key, operations=as_mapping(operations, "operations"))
            for glob in self.overrides.globs:
                self.check_glob(glob, [self])
            for field, glob in self.overrides.same:
                self.sources.check_field(field, glob, self._prefix)
            self.sources.new_store(self._state)  # to refuse a bad state now
        except ValueError as error:
            raise SetupError(str(error)) from None
        if capture is not None:
            adding = corpus is not None and Path(corpus).resolve() == Path(capture).resolve()
            placeholders = placeholders or Placeholders(self._masking)
            self._recorder = Recorder(capture, adding=adding, placeholders=placeholders)

    @property
    def operations(self) -> frozenset[str]:
        """The names that are known ahead. An upstream adds any `METHOD /path`."""
        return frozenset(self._prefix + name for name in self.sources.lines.values())

    @property
    def variable(self) -> str:
        """Where a client finds its URL."""
        return re.sub(r"\W", "_", f"{self.name or 'standin'}_URL").upper()

    def serves(self, host: str, port: int | None) -> bool:
        return any(pattern.matches(host, port) for pattern in self.sources.hosts)

    def knows(self, request: web.Request) -> bool:
        return self.sources.plan_for(request, None).name != UNKNOWN

    def check_nearby(self) -> None:
        """Raises ExploreError for an upstream that may be somebody's real service."""
        if (url := self.sources.url) and not is_nearby(host_of(url)):
            raise ExploreError(
                f"the upstream {url} is not known to be on this machine or a private network, "
                "and exploring would really send it each write, hundreds of times",
                "Explore a recording of it (opsim record), or say that you mean it: --real-writes.",
            )

    def declare_operations(self, operations: Operations) -> None:
        self.sources.declare_operations(operations, self._prefix)

    @staticmethod
    def check_glob(glob: str, standins: Iterable["Standin"]) -> None:
        """Raises ValueError unless it can match an operation, with or without its API's name."""
        operations = Operations()
        for standin in standins:
            for prefix in {"", standin._prefix}:
                standin.sources.declare_operations(operations, prefix)
        operations.check(glob, before_calls=True)

    def create_app(
        self,
        rig: Rig,
        own_paths: Sequence[str] = (),
        *,
        name: str | None = None,
        keys: DeclaredKeys | None = None,
    ) -> web.Application:
        """The API inside `rig`. `own_paths` are left for the caller to serve."""
        operations = rig.journal.operations
        self.declare_operations(operations)
        router = Router(
            double=name or self.name or "standin",
            prefix=self._prefix,
            sources=self.sources,
            overrides=self.overrides,
            keys=self.overrides.keys | (keys or DeclaredKeys()),
            operations=operations,
        )
        service = Service(self.sources, self._state, rig.journal, self._recorder, self._masking)
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app[SERVICE] = service
        app.on_response_prepare.append(_close_after_failure)
        app.on_cleanup.append(lambda _app: service.aclose())
        double = Double(
            identify=router.identify,
            handler=service.serve,
            masking=self._masking,
            wording=ApiWording(),
        )
        return rig.wrap(app, double, own_paths=own_paths)


async def _close_after_failure(request: web.Request, reply: web.StreamResponse) -> None:
    """Stripe's Node SDK never reads a reply that it retries, and cannot exit until it closes."""
    if ASKED in request and (reply.status in (409, 429) or reply.status >= 500):
        reply.headers["Connection"] = "close"
        reply.force_close()
