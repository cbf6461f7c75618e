"""Keeps the admin API out of the reach of the agent under test, and of web pages."""

import hmac
import ipaddress
import re

from aiohttp import web

from opsim.wire.http import RefusalError

_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9.]+))(?::[0-9]+)?")
_OWN_SITES = ("none", "same-origin")
_ELSEWHERE = "set SIM_ADMIN_TOKEN to reach it from elsewhere"


def check_access(request: web.Request, token: str | None) -> None:
    if token:
        _check_token(request, token)
    else:
        _check_local(request, sites=_OWN_SITES)


def check_page_access(request: web.Request, token: str | None) -> None:
    """The console's page holds no data, and must load before it can ask for the token."""
    if not token:
        # A link on any site may open it in a tab. None can read it, frame it or call through it.
        is_link = request.headers.get("Sec-Fetch-Dest") == "document"
        _check_local(request, sites=_OWN_SITES + ("same-site", "cross-site") * is_link)


def _check_token(request: web.Request, token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    expected = token.encode(errors="surrogateescape")
    if scheme.lower() != "bearer" or not hmac.compare_digest(
        given.strip().encode(errors="surrogateescape"), expected
    ):
        message = "the admin API needs the header Authorization: Bearer <SIM_ADMIN_TOKEN>"
        raise RefusalError.of_status(401, message, {"WWW-Authenticate": "Bearer"})


def _check_local(request: web.Request, sites: tuple[str, ...]) -> None:
    headers = request.headers
    # A proxy on this machine connects from loopback on behalf of anyone.
    proxied = "Forwarded" in headers or "X-Forwarded-For" in headers
    if proxied or not _is_loopback(request.remote or ""):
        raise _forbidden("callers on loopback")
    # A page can make its own name resolve to 127.0.0.1, and is then its own origin.
    host = headers.get("Host", "localhost").lower()
    parts = _HOST.fullmatch(host)
    if not parts or not (
        parts["name"] == "localhost" or _is_loopback(parts["v6"] or parts["name"])
    ):
        raise _forbidden("requests to localhost or a loopback address")
    same_origin = headers.get("Origin", f"http://{host}").lower() == f"http://{host}"
    if not same_origin or headers.get("Sec-Fetch-Site", "none") not in sites:
        raise _forbidden("its own page among web pages")


def _forbidden(allowed: str) -> RefusalError:
    return RefusalError.of_status(403, f"the admin API answers only {allowed}; {_ELSEWHERE}")


def _is_loopback(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback
