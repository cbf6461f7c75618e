"""The variables that make a program trust us and, where it is unsealed, use our proxy."""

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
_ANY_PROXY_VARIABLE = re.compile(
    r"(?i)(https?|all|no)_proxy|(npm_config|global_agent|grpc)_(https?_|no_)?proxy"
)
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


def without_proxies(own: Mapping[str, str]) -> dict[str, str]:
    """A client behind a proxy acts otherwise: some resend a POST when the reply is lost."""
    return {name: value for name, value in own.items() if not _ANY_PROXY_VARIABLE.fullmatch(name)}


def trusting_environment(
    own: Mapping[str, str], *, is_cut_off: bool = False, **settings: object
) -> dict[str, str]:
    """The variables that override the user's `own`, so that a program trusts our authority.

    One that `is_cut_off` can reach no public host, and is spared the time to load their roots.
    """
    authority = get_authority()
    bundle_with = authority.private_bundle_with if is_cut_off else authority.bundle_with
    bundle = own.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile or certifi.where()
    script = orjson.dumps(str(_PRELOADS / "node.cjs")).decode()
    own_java = own.get("JAVA_TOOL_OPTIONS", "")
    settings |= {"authority": authority.file, "isCutOff": is_cut_off}
    return {
        **{name: bundle_with(own.get(name) or bundle) for name in _BUNDLE_VARIABLES},
        _SETTINGS_VARIABLE: orjson.dumps(settings).decode(),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_PRELOADS), own.get("PYTHONPATH")])),
        "npm_config_update_notifier": "false",  # or `npm run` would call its registry
        "NODE_EXTRA_CA_CERTS": bundle_with(own.get("NODE_EXTRA_CA_CERTS")),
        "NODE_OPTIONS": f"--require {script} {own.get('NODE_OPTIONS', '')}".strip(),
        "JAVA_TOOL_OPTIONS": f"{own_java} {_java_trust(bundle_with(bundle), own_java)}".strip(),
    }


def proxied_environment(
    port: int, served: Iterable[Pattern], hosts: Hosts, own: Mapping[str, str]
) -> dict[str, str]:
    """Likewise, and for want of a seal they also lead it to a proxy on this loopback port."""
    # For the preloads: each pattern, and whether it is passed. The first that matches decides.
    rules = [(pattern, False) for pattern in sorted(served, key=lambda each: not each.port)]
    rules += [(pattern, treatment is Treatment.PASS) for pattern, treatment in hosts.rules]
    listed = [[pattern.glob, pattern.port, passes] for pattern, passes in rules]
    variables = trusting_environment(own, port=port, webPorts=sorted(WEB_PORTS), rules=listed)
    # The user's own NO_PROXY would bypass us. `Outside` still applies it to passed hosts.
    proxies = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}") | {"no_proxy": _LOOPBACK}
    for name in filter(_ANY_PROXY_VARIABLE.fullmatch, own):
        proxies[name] = proxies["no_proxy" if "no_" in name.lower() else "all_proxy"]
    for scheme in "http", "https":
        variables["JAVA_TOOL_OPTIONS"] += (
            f" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
        )
    variables["JAVA_TOOL_OPTIONS"] += " -Dhttp.nonProxyHosts=localhost|127.*|[::1]"
    return variables | proxies | {name.upper(): value for name, value in proxies.items()}


def _java_trust(bundle: str, own: str) -> str:
    def ssl_property(name: str) -> str | None:
        found = re.search(rf"""-Djavax\.net\.ssl\.{name}=("[^"]*"|'[^']*'|\S*)""", own)
        return found[1].strip("\"'") if found else None

    authority = get_authority()
    store = authority.java_store_with(
        bundle,
        ssl_property("trustStore"),
        ssl_property("trustStorePassword") or "",
    )
    return f'-Djavax.net.ssl.trustStore="{store}" -Djavax.net.ssl.trustStoreType=PKCS12'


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
