"""The environment variables that send a program's calls to the proxy, and make it trust us."""

import contextlib
import os
import re
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import certifi
import orjson

from opsim.errors import SetupError
from opsim.interception.authority import get_authority
from opsim.interception.hosts import WEB_PORTS, Hosts, Pattern, Treatment

_PRELOADS = Path(__file__).with_name("preload")
_SETTINGS_VARIABLE = "OPSIM_INTERCEPT"
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
# Some clients look at these first, if they are set.
_TOOL_PROXY_VARIABLES = re.compile(r"(?i)(npm_config|global_agent|grpc)_(https?_|no_)?proxy")
_LOOPBACK = "localhost,127.0.0.1,::1"
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"),
    *("HTTPLIB2_CA_CERTS", "GIT_SSL_CAINFO", "NIX_SSL_CERT_FILE", "DENO_CERT"),
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)
_ASSIGNMENT = re.compile(
    r"(?:^|[\s;&|(])(PYTHONPATH|NODE_OPTIONS|JAVA_TOOL_OPTIONS|(?i:(?:https?|all|no)_proxy))="
)


def check_command(words: Iterable[str]) -> None:
    """Raise SetupError if the command overwrites a variable that interception depends on."""
    for word in words:
        for name in _ASSIGNMENT.findall(word):
            if not re.search(rf"\$\{{?{name}\b", word):
                raise SetupError(
                    f"the command replaces {name}, so its calls could bypass opsim and be real; "
                    f"set it for opsim, which passes it on: {name}=... opsim ..."
                )


def child_environment(
    port: int, served: Iterable[Pattern], hosts: Hosts, own: Mapping[str, str]
) -> dict[str, str]:
    """The variables that override the user's `own`, for a proxy on this loopback port."""
    authority = get_authority()
    default_bundle = (
        own.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile or certifi.where()
    )
    # For the preloads: each pattern, and whether it is passed. The first that matches decides.
    rules = [(pattern, False) for pattern in sorted(served, key=lambda each: not each.port)]
    rules += [(pattern, treatment is Treatment.PASS) for pattern, treatment in hosts.rules]
    settings = {
        "port": port,
        "authority": authority.file,
        "webPorts": sorted(WEB_PORTS),
        "rules": [[pattern.glob, pattern.port, passes] for pattern, passes in rules],
    }
    # The user's own NO_PROXY would bypass us. `Outside` still applies it to passed hosts.
    proxies = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}") | {"no_proxy": _LOOPBACK}
    for name in filter(_TOOL_PROXY_VARIABLES.fullmatch, own):
        proxies[name] = proxies["no_proxy" if "no_" in name.lower() else "all_proxy"]
    script = orjson.dumps(str(_PRELOADS / "node.cjs")).decode()
    own_java = own.get("JAVA_TOOL_OPTIONS", "")
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **{
            name: authority.bundle_with(own.get(name) or default_bundle)
            for name in _BUNDLE_VARIABLES
        },
        _SETTINGS_VARIABLE: orjson.dumps(settings).decode(),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_PRELOADS), own.get("PYTHONPATH")])),
        "NODE_EXTRA_CA_CERTS": authority.bundle_with(own.get("NODE_EXTRA_CA_CERTS")),
        "NODE_OPTIONS": f"--require {script} {own.get('NODE_OPTIONS', '')}".strip(),
        "JAVA_TOOL_OPTIONS": f"{own_java} {_java_options(port, default_bundle, own_java)}".strip(),
    }


def _java_options(port: int, bundle: str, own: str) -> str:
    def ssl_property(name: str) -> str | None:
        found = re.search(rf"""-Djavax\.net\.ssl\.{name}=("[^"]*"|'[^']*'|\S*)""", own)
        return found[1].strip("\"'") if found else None

    authority = get_authority()
    store = authority.java_store_with(
        authority.bundle_with(bundle),
        ssl_property("trustStore"),
        ssl_property("trustStorePassword") or "",
    )
    properties = {
        **{f"{scheme}.proxyHost": "127.0.0.1" for scheme in ("http", "https")},
        **{f"{scheme}.proxyPort": port for scheme in ("http", "https")},
        "http.nonProxyHosts": "localhost|127.*|[::1]",
        "javax.net.ssl.trustStore": f'"{store}"',
        "javax.net.ssl.trustStoreType": "PKCS12",
    }
    return " ".join(f"-D{name}={value}" for name, value in properties.items())


@contextlib.contextmanager
def intercepting_here(variables: Mapping[str, str], exempt: Callable[[], bool]) -> Iterator[None]:
    """Intercept this process like a child. Calls made while `exempt()` is true are left alone."""
    from opsim.interception.preload.sitecustomize import Preload

    before = {name: os.environ.get(name) for name in variables}
    preload = Preload(orjson.loads(variables[_SETTINGS_VARIABLE]), exempt)
    try:
        os.environ.update(variables)
        preload.install()
        yield
    finally:
        preload.remove()
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
