"""Builds each page as one HTML document, which can run and load only what is inlined in it."""

import base64
import functools
import hashlib
import html
import string
from importlib import resources

from aiohttp import web

from opsim.json_text import dump_json

_SHARED_SCRIPTS = ("dom.js", "call.js")


def console_page() -> web.Response:
    text, policy = _console()
    headers = {
        "Content-Security-Policy": f"{policy}; connect-src 'self'; frame-ancestors 'none'",
        "X-Frame-Options": "DENY",
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Opener-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
    return web.Response(text=text, content_type="text/html", headers=headers)


def report_page(
    title: str,
    data: object,
    plain_text: str,
    *,
    command: str = "explore",
    scripts: tuple[str, ...] = ("grid.js", "report.js"),
) -> str:
    """`plain_text` is what shows where scripts are blocked, as in some CI servers' viewers."""
    page, _policy = _assemble(
        "report",
        ("diagram.js", *scripts),
        command=command,
        title=html.escape(title),
        # With no `<` in it, the data can neither end its element nor open a comment.
        data=dump_json(data).decode().replace("<", "\\u003c"),
        plain_text=html.escape(plain_text),
    )
    return page


@functools.cache
def _console() -> tuple[str, str]:
    scripts = "api.js", "call_list.js", "faults.js", "tenant.js", "resources.js", "console.js"
    return _assemble("console", scripts)


def _assemble(name: str, scripts: tuple[str, ...], **parts: str) -> tuple[str, str]:
    """The page and its Content-Security-Policy. Its scripts become one module, with one scope."""
    style = _read("shared.css", f"{name}.css")
    script = _read(*_SHARED_SCRIPTS, *scripts)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    template = string.Template(_read(f"{name}.html"))
    return template.substitute(parts, style=style, script=script, policy=policy), policy


def _read(*names: str) -> str:
    folder = resources.files("opsim.views") / "assets"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
