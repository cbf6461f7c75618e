"""The tools, served over stdio. Only this module needs the `mcp` extra."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from opsim.agents.calls import Caller, Result
from opsim.agents.tools import Tool
from opsim.model import Kind
from opsim_contracts import wire
from opsim_contracts.constraints import quote

__all__ = ["serve"]


async def serve(tools: Sequence[Tool], caller: Caller) -> None:
    """Serve until the client closes standard input."""
    by_name = {tool.name: tool for tool in tools}

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_as_mcp_tool, tools)))

    async def call_tool(_context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if tool := by_name.get(params.name):
            result = await caller.call(tool, params.arguments or {})
        else:
            hint = wire.suggestion(params.name, by_name)
            result = Result([f"There is no tool {quote(params.name)}; {hint}"], is_error=True)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text) for text in result.texts],
            is_error=result.is_error,
        )

    server: Server[Any] = Server(
        "opsim", version=version("opsim"), on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _as_mcp_tool(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.kind is Kind.READ, idempotent_hint=tool.kind is not Kind.ACTION
        ),
    )
