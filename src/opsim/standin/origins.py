"""Rewrites URLs from one origin to another, so that no reply links to the real service."""

import functools
import re
from urllib.parse import quote

from aiohttp import web

IN_FILES = "http://standin.invalid"
"""The stand-in's origin in recordings, since its real port varies. The name never resolves."""

_HOST = re.compile(r"[\w.-]+(:\d{1,5})?|\[[0-9A-Fa-f:.]+\](:\d{1,5})?", re.ASCII)
_COLON = r"(?::|%3A|%253A|&#x3A;|&#58;)"
_SLASH = r"(?:\\{0,7}/|%2F|%252F|\\{1,2}u002F|&#x2F;|&#47;)"
# An XML namespace looks like a URL, but must not change.
_NAMESPACE = r"""(?P<namespace>(?:xmlns(?::\w+)?|targetNamespace)=["'][^"']*)"""


def own_origin(request: web.Request) -> str:
    """The stand-in's origin, as its caller addressed it."""
    host = request.headers.get("Host", "")
    return f"{request.scheme}://{host if _HOST.fullmatch(host) else 'localhost'}"


class Move:
    """Rewrites the URLs in a text, whether plain, escaped for JSON or HTML, or percent-encoded."""

    def __init__(self, source: str, target: str) -> None:
        """Both may have a base path. A URL outside the source's base path is rewritten too."""
        scheme, _, rest = source.partition("://")
        authority, slash, base = rest.partition("/")
        host, port = re.fullmatch(r"(.*?)(?::(\d+))?", authority).groups()  # type: ignore[union-attr]
        is_usual_port = port in (None, "443" if scheme == "https" else "80")
        ports = rf"(?:{_COLON}(?:80|443))?" if is_usual_port else _COLON + port
        base = _SLASH.join(map(re.escape, (slash + base).rstrip("/").split("/")))
        self._host, self._target = host.lower(), target.rstrip("/")
        self._url = re.compile(
            rf"{_NAMESPACE}|(?:(?:http|(?P<ws>ws))s?{_COLON}|(?<![\w:/\\]))"
            rf"(?P<slash>{_SLASH}){_SLASH}"
            rf"""(?P<user>[^\s/@"'<>]{{1,256}}@)?{re.escape(host)}{ports}"""
            rf"(?![\w@-]|\.\w|{_COLON}\d)(?:(?-i:{base})(?![\w-]|\.\w))?",
            re.IGNORECASE,
        )

    def __call__(self, text: str) -> str:
        return self._url.sub(self._replacement, text) if self._host in text.lower() else text

    def in_bytes(self, data: bytes, charset: str = "utf-8") -> bytes:
        """The same for a body. Binary data is left alone, since a new length would corrupt it."""
        try:
            text = data.decode(charset)
            moved = text if "\0" in text else self(text)
            return data if moved == text else moved.encode(charset)
        except UnicodeError:
            return data

    def _replacement(self, match: re.Match[str]) -> str:
        if match["namespace"]:
            return match[0]
        url = self._target.replace("://", f"://{match['user'] or ''}", 1)
        url, slash = url.replace("http", "ws", 1) if match["ws"] else url, match["slash"]
        if slash.startswith("%"):
            return quote(url, safe="").replace("%", slash[:-2])
        return url.replace("/", slash)


move = functools.lru_cache(maxsize=256)(Move)
