"""Fits the real service's cookies to the stand-in's address, so that a client sends them back."""

import re

import attrs
from multidict import CIMultiDict

from opsim.standin.messages import Reply

_DOMAIN = re.compile(r"(?i);\s*domain\s*=[^;]*")
# Browsers refuse the last two without Secure.
_NEEDS_HTTPS = re.compile(r"(?i);\s*(secure|partitioned|samesite\s*=\s*none)\s*(?=;|$)")
# curl and browsers refuse these names without Secure, and count loopback as secure.
_SECURE_PREFIXES = ("__secure-", "__host-")


def with_local_cookies(reply: Reply, base_path: str = "") -> Reply:
    """`base_path` is the upstream's, which the stand-in's own paths do not have."""
    if "Set-Cookie" not in reply.headers:
        return reply
    headers = CIMultiDict(
        (name, _localised(value, base_path) if name.lower() == "set-cookie" else value)
        for name, value in reply.headers.items()
    )
    return attrs.evolve(reply, headers=headers)


def _localised(cookie: str, base_path: str) -> str:
    cookie = _DOMAIN.sub("", cookie)
    if not cookie.lower().startswith(_SECURE_PREFIXES):
        cookie = _NEEDS_HTTPS.sub("", cookie)
    if base_path:
        cookie = re.sub(rf"(;\s*(?i:path)=){re.escape(base_path)}(?:/|(?=;|$))", r"\1/", cookie)
    return cookie
