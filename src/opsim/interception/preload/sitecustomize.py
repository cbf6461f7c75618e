"""Makes Python clients trust opsim and, where there is no seal, leads their connections to it.

Python runs this at start-up, because its folder is on PYTHONPATH. That may be any Python from 3.6
on, with no opsim installed. A module is patched only once the program imports it: gevent must be
the first to import `ssl`, and a program that makes no call should not pay for it.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any
else:
    Any = object  # for the annotations, without the cost of importing typing

_WAS_INHERITED = object()
_PUBLIC_ROOTS_BYTES = 100_000
# An intercepted name resolves to this address, and `connect` then redirects it to the proxy. It
# cannot resolve to the proxy itself, since anyio keeps the resolved address but not the port. The
# address is on loopback, so a connection that escapes the redirect goes nowhere.
_MARKER_ADDRESS = "127.79.80.83"


class ImportHook:
    """Patches some modules: at once if they are loaded, and otherwise once they are imported."""

    def __init__(self, patches: "dict[str, Callable[[Any], None]]") -> None:
        self._patches = dict(patches)
        for name in [name for name in patches if name in sys.modules]:
            self._patches.pop(name)(sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._patches:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec.loader, self._patches[name])  # type: ignore[assignment]
        return spec


class Preload:
    """Patches the network modules."""

    def __init__(self, settings: Any, exempt: "Callable[[], bool]" = bool) -> None:
        self._settings, self._exempt = settings, exempt
        self._proxy = "127.0.0.1", settings.get("port")
        self._passed_addresses: set[str] = set()
        self._originals: list[tuple[Any, str, Any]] = []
        self._is_installed = False
        self._hook: Any = None
        self._patches = {
            "socket": self._patch_socket,
            "gevent.socket": self._patch_socket,
            "ssl": self._patch_ssl,
            "uvloop": self._patch_uvloop,
            "aiohttp.resolver": self._patch_aiohttp,
            "requests.sessions": self._patch_requests,
        }
        if "port" not in settings:
            self._patches = {"ssl": self._patch_ssl}

    def install(self) -> None:
        self._is_installed = True
        self._hook = ImportHook(self._patches)

    def remove(self) -> None:
        self._is_installed = False  # a patched function that someone has kept must do nothing
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self._hook]
        for owner, name, original in reversed(self._originals):
            if original is _WAS_INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)

    def _intercepts(self, host: Any, port: Any) -> bool:
        name, number = _normalised(host), str({"http": 80, "https": 443}.get(port, port))
        if not self._is_installed or self._exempt() or not number.isdigit():
            return False
        if _is_local(name):
            return name == _MARKER_ADDRESS
        names_port, is_passed = self._first_rule(name, int(number))
        if is_passed or name in self._passed_addresses:
            return False
        return names_port or int(number) in self._settings["webPorts"]

    def _first_rule(self, name: str, port: Any) -> "tuple[bool, bool]":
        """Whether the first rule that matches names a port, and whether it passes the host."""
        from fnmatch import fnmatchcase

        for glob, rule_port, is_passed in self._settings["rules"]:
            if fnmatchcase(name, glob) and rule_port in (None, port):
                return bool(rule_port), is_passed
        return False, False

    def _remember_if_passed(self, host: Any, port: Any, found: Any) -> Any:
        """`connect` sees only an address, so keep the addresses that a passed host resolves to."""
        _, is_passed = self._first_rule(_normalised(host), port)
        if is_passed:
            self._passed_addresses.update(each[4][0] for each in found)
        return found

    def _replace(self, owner: Any, name: str, value: Any) -> None:
        self._originals.append((owner, name, vars(owner).get(name, _WAS_INHERITED)))
        setattr(owner, name, value)

    def _patch_socket(self, socket: Any) -> None:
        resolve = socket.getaddrinfo

        def getaddrinfo(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
            if self._intercepts(host, port) and not _may_be_own_address(socket, host):
                return resolve(_MARKER_ADDRESS, port, socket.AF_INET, socket.SOCK_STREAM)
            return self._remember_if_passed(host, port, resolve(host, port, *args, **kwargs))

        def redirecting(original: Any) -> Any:
            def connect(sock: Any, address: Any) -> Any:
                prefix = {socket.AF_INET: "", socket.AF_INET6: "::ffff:"}.get(sock.family)
                is_tcp = prefix is not None and sock.type == socket.SOCK_STREAM
                if is_tcp and self._intercepts(*address[:2]):
                    address = f"{prefix}{self._proxy[0]}", self._proxy[1]
                return original(sock, address)

            return connect

        self._replace(socket, "getaddrinfo", getaddrinfo)
        for name in ("connect", "connect_ex"):
            self._replace(socket.socket, name, redirecting(getattr(socket.socket, name)))

    def _patch_ssl(self, ssl: Any) -> None:
        from weakref import WeakSet

        load = ssl.SSLContext.load_verify_locations
        trusting_contexts: Any = WeakSet()

        def trust(context: Any) -> None:
            if context not in trusting_contexts:
                load(context, self._settings["authority"])
                trusting_contexts.add(context)

        def trusting(original: Any) -> Any:
            def wrap(context: Any, *args: Any, **kwargs: Any) -> Any:
                is_client = kwargs.get("server_hostname") and not kwargs.get("server_side")
                if is_client and self._is_installed and not self._exempt():
                    trust(context)
                return original(context, *args, **kwargs)

            return wrap

        def load_verify_locations(context: Any, cafile: Any = None, *args: Any, **more: Any) -> Any:
            # A library's copy of the public roots takes 20-100 ms to load, for each connection.
            if "-packages/" in str(cafile) and os.path.getsize(cafile) > _PUBLIC_ROOTS_BYTES:
                return trust(context)
            return load(context, cafile, *args, **more)

        for name in ("wrap_socket", "wrap_bio"):
            self._replace(ssl.SSLContext, name, trusting(getattr(ssl.SSLContext, name)))
        if self._settings.get("isCutOff"):
            self._replace(ssl.SSLContext, "load_verify_locations", load_verify_locations)

    def _patch_uvloop(self, uvloop: Any) -> None:
        """uvloop resolves and connects without the socket module."""
        resolve, connect = uvloop.Loop.getaddrinfo, uvloop.Loop.create_connection

        async def getaddrinfo(loop: Any, host: Any, port: Any, **kwargs: Any) -> Any:
            if self._intercepts(host, port):
                return await resolve(loop, _MARKER_ADDRESS, port, type=kwargs.get("type", 0))
            return self._remember_if_passed(host, port, await resolve(loop, host, port, **kwargs))

        def create_connection(
            loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **kwargs: Any
        ) -> Any:
            if host and kwargs.get("ssl") and kwargs.get("server_hostname") is None:
                kwargs["server_hostname"] = host
            address = self._proxy if self._intercepts(host, port) else (host, port)
            return connect(loop, protocol_factory, *address, **kwargs)

        self._replace(uvloop.Loop, "getaddrinfo", getaddrinfo)
        self._replace(uvloop.Loop, "create_connection", create_connection)

    def _patch_aiohttp(self, resolver: Any) -> None:
        """With aiodns installed, aiohttp would query a name server without `getaddrinfo`."""
        original = resolver.AsyncResolver.resolve

        def resolve(own: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_installed:
                return resolver.ThreadedResolver().resolve(*args, **kwargs)
            return original(own, *args, **kwargs)

        self._replace(resolver.AsyncResolver, "resolve", resolve)

    def _patch_requests(self, sessions: Any) -> None:
        """Behind a proxy it takes a lost reply for the proxy's failure, and resends a POST."""
        from urllib.parse import urlsplit

        original = sessions.Session.send

        def send(session: Any, request: Any, **kwargs: Any) -> Any:
            url = urlsplit(request.url)
            if self._intercepts(url.hostname, url.port or url.scheme):
                kwargs["proxies"] = {}
            return original(session, request, **kwargs)

        self._replace(sessions.Session, "send", send)


class _PatchingLoader:
    def __init__(self, loader: Any, patch: "Callable[[Any], None]") -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)


def _normalised(host: Any) -> str:
    name = host.decode("latin-1") if isinstance(host, bytes) else str(host or "")
    return name.lower().rstrip(".")


def _is_local(name: str) -> bool:
    import ipaddress

    try:
        address: Any = ipaddress.ip_address(name)
    except ValueError:
        return name in ("", "localhost") or name.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return bool(address.is_loopback or address.is_unspecified)


def _may_be_own_address(socket: Any, host: Any) -> bool:
    """Whether this may be a server that resolves its own address in order to bind it.

    That needs the real answer. A `connect` to the address is still intercepted.
    """
    name = _normalised(host)
    return ":" in name or name.replace(".", "").isdigit() or name == socket.gethostname().lower()


def _run_the_next_sitecustomize() -> None:
    """Import the user's or the system's sitecustomize, which this one shadows."""
    here, this = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    if "OPSIM_INTERCEPT" in os.environ:
        import json

        Preload(json.loads(os.environ["OPSIM_INTERCEPT"])).install()
    if "OPSIM_AGENT" in os.environ and sys.implementation.name == "cpython":
        __import__("opsim_agent").start(ImportHook)
    _run_the_next_sitecustomize()
