"""Reads opsim.yaml, merges it with the command line's flags, and builds the stand-ins."""

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import attrs

from opsim.corpus.files import StrPath, as_mapping, read_versioned
from opsim.documents import DocumentError, read_document
from opsim.errors import SetupError
from opsim.interception import Hosts
from opsim.standin.app import Standin
from opsim.standin.overrides import as_texts
from opsim_contracts import wire
from opsim_contracts.constraints import quote

DEFAULT_FILE = "opsim.yaml"
SOURCES = ("openapi", "corpus", "upstream")
_PATH_OPTIONS = ("openapi", "corpus", "capture", "state", "junit", "html")
_LIST_OPTIONS = (
    "read",
    "key",
    "always_mask",
    "never_mask",
    "idempotency_header",
    "allow",
    "fault",
    "tenant",
    "hosts",
    "block",
    "pass",
)
_INHERITED_BY_APIS = ("validate", "state", "always_mask", "never_mask")
_URL = re.compile(r"\w+://")


@attrs.frozen(kw_only=True)
class _Sources:
    openapi: str | None = None
    corpus: str | None = None
    upstream: str | None = None
    capture: str | None = None
    hosts: Any = None
    validate: bool | None = None
    state: Any = None
    read: Any = None
    key: Any = None
    always_mask: Any = None
    never_mask: Any = None


@attrs.frozen(kw_only=True)
class _Api(_Sources):
    operations: Any = None


@attrs.frozen(kw_only=True)
class _File(_Sources):
    """Besides `version` and `apis`, each field is a flag of `explore` or `standin`."""

    version: int
    apis: Any = None
    idempotency_header: Any = None
    allow: Any = None
    fault: Any = None
    depth: int | None = None
    replay: str | None = None
    before_each: str | None = None
    check: str | None = None
    run_timeout: float | None = None
    settle: float | None = None
    max_runs: int | None = None
    jobs: int | None = None
    shard: str | None = None
    restart: bool | None = None
    must_finish: bool | None = None
    workers: int | None = None
    pause: float | None = None
    exhaustive: bool | None = None
    fail_fast: bool | None = None
    max_time: float | None = None
    tenant: Any = None
    service: str | None = None
    ready: str | None = None
    block: Any = None
    pass_: Any = None
    real_writes: bool | None = None
    ops: bool | None = None
    json: bool | None = None
    junit: str | None = None
    html: str | None = None
    host: str | None = None
    port: int | None = None
    admin_port: int | None = None
    journal_size: int | None = None


@attrs.frozen(slots=False)
class Config:
    options: Mapping[str, Any] = attrs.field(factory=dict)
    """The top-level settings, keyed by the names of their flags in snake_case."""
    apis: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict)
    """The arguments for each named API's `Standin`."""
    path: Path | None = None

    @classmethod
    def find(cls, path: StrPath | None = None) -> Self:
        """Read this file, or else the one in the working directory if there is one."""
        if path is None and not Path(DEFAULT_FILE).exists():
            return cls()
        path = Path(path or DEFAULT_FILE)
        file = read_versioned(path, _File)
        try:
            apis = {
                name: _options_of(
                    wire.BY_HAND.read(api or {}, _Api, name=f"apis.{name}"), path.parent
                )
                for name, api in as_mapping(file.apis, "apis").items()
            }
            return cls(_options_of(attrs.evolve(file, apis=None), path.parent), apis, path)
        except ValueError as error:
            raise DocumentError(path, error) from None

    def with_flags(self, flags: Mapping[str, Any], apis: Iterable[str] = ()) -> Self:
        """Merge in the flags, which extend the file's lists and replace its other values.

        `apis` are the values of `--api`.
        """
        options = {**self.options, **flags}
        for name in flags.keys() & self.options.keys() & set(_LIST_OPTIONS):
            options[name] = (*self.options[name], *flags[name])
        given: dict[str, dict[str, str]] = {}
        for name, kind, source in map(_parse_api_flag, apis):
            if given.setdefault(name, {}).setdefault(kind, source) != source:
                raise SetupError(f"--api gives {name} more than one {kind}")
        merged = {name: {**self.apis.get(name, {}), **api} for name, api in given.items()}
        return attrs.evolve(self, options=options, apis={**self.apis, **merged})

    @functools.cached_property
    def standins(self) -> list[Standin]:
        """The unnamed stand-in that top-level sources describe, if any, and then each API's."""
        options = self.options
        unnamed = {
            name: options[name] for name in (*SOURCES, "capture", "hosts") if options.get(name)
        }
        described: dict[str | None, Mapping[str, Any]] = {None: unnamed} if unnamed else {}
        described |= self.apis.items()
        standins = [self._build_standin(name, api) for name, api in described.items()]
        variables = [standin.variable for standin in standins]
        if clash := next((name for name in variables if variables.count(name) > 1), None):
            raise SetupError(f"two APIs would both be at {clash}; rename one")
        headers = [f"headers.{name}" for name in options.get("idempotency_header", ())]
        _add_shared_overrides(
            standins, read=options.get("read", ()), key=[*options.get("key", ()), *headers]
        )
        return standins

    def hosts(self, block: Iterable[str] = (), passed: Iterable[str] = ()) -> Hosts:
        """The hosts to block and to pass: those in the options, and those in the arguments."""
        return Hosts.parse(
            block=[*self.options.get("block", ()), *as_texts(block, "block")],
            passed=[*self.options.get("pass", ()), *as_texts(passed, "pass")],
        )

    def standin(self, name: str | None) -> Standin:
        """The API with this name or, given none, the only one."""
        by_name = {standin.name: standin for standin in self.standins}
        if name in by_name or (name is None and len(by_name) == 1):
            return by_name.get(name) or self.standins[0]
        if not by_name:
            sources = "an OpenAPI document, a corpus or an upstream"
            raise SetupError(f"a stand-in needs {sources}, here or in {DEFAULT_FILE}")
        hint = wire.suggestion(name or "", filter(None, by_name))
        raise SetupError(f"name one of the APIs in {self.path}, not {quote(name)}; {hint}")

    def _build_standin(self, name: str | None, api: Mapping[str, Any]) -> Standin:
        arguments = {
            key: self.options[key] for key in _INHERITED_BY_APIS if key in self.options
        } | dict(api)
        for key in _INHERITED_BY_APIS:
            if key in _LIST_OPTIONS and key in api and key in self.options:
                arguments[key] = (*api[key], *self.options[key])
        try:
            return Standin(name=name, **arguments)
        except SetupError as error:
            if name is None:
                raise
            where = f"{self.path}: " if self.path else ""
            raise SetupError(f"{where}the API {name}: {error}") from None


def _options_of(section: Any, folder: Path) -> dict[str, Any]:
    """A section's fields that have a value, with paths resolved against opsim.yaml's folder."""
    given = {k: v for k, v in attrs.asdict(section, recurse=False).items() if v is not None}
    given.pop("version", None)
    given = {name.removesuffix("_"): value for name, value in given.items()}
    for name in given.keys() & set(_LIST_OPTIONS):
        given[name] = as_texts(given[name], wire.camel_case(name))
    for name in given.keys() & set(_PATH_OPTIONS):
        if isinstance(given[name], str):
            given[name] = str(folder / Path(given[name]).expanduser())
    if "tenant" in given:
        pairs = (text.partition("=") for text in given["tenant"])
        given["tenant"] = tuple(f"{name}={file and folder / file}" for name, _, file in pairs)
    return given


def _parse_api_flag(text: str) -> tuple[str, str, str]:
    """`NAME=SOURCE` as a name, the kind of source, and the source."""
    name, _, source = text.partition("=")
    if not source or _URL.match(text):
        raise SetupError(f"--api must be NAME=SOURCE, such as shop=shop.yaml, not {quote(name)}")
    if _URL.match(source):
        return name, "upstream", source
    source = str(Path(source).expanduser())
    content = read_document(source)
    is_corpus = isinstance(content, dict) and "methods" in map(wire.fold, content)
    return name, "corpus" if is_corpus else "openapi", source


def _add_shared_overrides(
    standins: list[Standin], *, read: Iterable[str], key: Iterable[str]
) -> None:
    """Give every stand-in the top-level `read` and `key`. Each glob must match in some API."""
    if not standins:
        if read:
            raise SetupError("--read needs --api, --openapi, --corpus or --upstream")
        return
    try:
        for standin in standins:
            standin.overrides.add(read=read, key=key)
        for glob in [*read, *(text.rpartition("=")[0] or "*" for text in key)]:
            Standin.check_glob(glob, standins)
    except ValueError as error:
        raise SetupError(str(error)) from None
