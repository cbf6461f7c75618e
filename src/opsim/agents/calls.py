"""Carries out a tool call as a simple MCP server would: one HTTP request, with no retry."""

import math
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import aiohttp
import attrs
import orjson
from yarl import URL

from opsim.agents.requests import request_for
from opsim.agents.tools import TENANT_HEADER, Tool
from opsim.json_text import dump_json
from opsim.standin import is_json
from opsim.wire.http import DroppedError, new_session

__all__ = ["Caller"]

_NEXT_LINK = re.compile(r"""<([^>]*)>[^,<]*;\s*rel=["']?next\b""")
_ERROR_FIELDS = {"code", "message", "correlationId"}


@attrs.frozen
class Result:
    texts: list[str]
    is_error: bool = False


@attrs.frozen(kw_only=True)
class Caller:
    url: URL
    tenant: str | None
    timeout_s: float

    async def call(self, tool: Tool, arguments: Mapping[str, Any]) -> Result:
        try:
            request = await request_for(tool, arguments)
        except (ValueError, TypeError) as error:
            return Result([f"Nothing was sent: {error}"], is_error=True)
        url = URL(
            f"{self.url.origin()}{self.url.raw_path.rstrip('/')}{request.target}", encoded=True
        )
        headers = request.headers | ({TENANT_HEADER: self.tenant} if self.tenant else {})
        try:
            async with new_session() as session:
                reply = await session.request(
                    request.method,
                    url,
                    headers=headers,
                    data=request.body,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(self.timeout_s, ceil_threshold=math.inf),
                )
                return _result(reply, await reply.read(), tool, arguments)
        except TimeoutError:
            return Result([f"The API gave no reply within {self.timeout_s:g} s."], is_error=True)
        except (DroppedError, aiohttp.ClientError):
            # Always the same message: part of a 201 would tell the agent that the write landed.
            return Result(["The connection to the API failed."], is_error=True)


def _result(
    reply: aiohttp.ClientResponse, body: bytes, tool: Tool, arguments: Mapping[str, Any]
) -> Result:
    text = body.decode(errors="replace")
    if reply.status >= 300:
        names = [name for name in ("Retry-After", "Location") if name in reply.headers]
        headers = [f"{name}: {reply.headers[name]}" for name in names]
        lines = [f"HTTP {reply.status} {reply.reason}", *headers, text]
        return Result(["\n".join(lines).strip()], is_error=True)
    if body and is_json(reply.headers.get("Content-Type", "")):
        try:
            value = orjson.loads(body)
        except orjson.JSONDecodeError:
            return Result([f"The API's reply is not valid JSON: {text[:200]}"], is_error=True)
        if isinstance(value, dict) and value.keys() == _ERROR_FIELDS:  # an error inside a 200
            return Result([text], is_error=True)
    texts = [text or f"HTTP {reply.status} {reply.reason}"]
    if link := _NEXT_LINK.search(",".join(reply.headers.getall("Link", []))):
        texts.append(f"There is more. For the next page, {_next_page(link[1], tool, arguments)}")
    return Result(texts)


def _next_page(url: str, tool: Tool, arguments: Mapping[str, Any]) -> str:
    """The arguments to add, or the URL itself if the tool has none that would reach it."""
    changed = {
        name: value
        for name, value in parse_qsl(urlsplit(url).query)
        if name in tool.arguments and str(arguments.get(name)) != value
    }
    return f"call {tool.name} again, adding {dump_json(changed).decode()}" if changed else url
