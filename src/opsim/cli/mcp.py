"""`opsim mcp`."""

import asyncio
import os
from typing import Any

import click
from yarl import URL

from opsim.cli.options import StrictCommand, with_options
from opsim.config import Group, Options
from opsim.errors import SetupError
from opsim_contracts import TenantId, wire
from opsim_contracts.constraints import quote

_INSTALL = (
    "opsim mcp needs the `mcp` extra. In a checkout of opsim, run pip install '.[mcp]'; "
    "elsewhere, pip install 'opsim[mcp] @ git+URL' with the repository's URL"
)


@click.command("mcp", cls=StrictCommand)
@click.option("--openapi", metavar="FILE", help="Offer this API, and not the operations API.")
@click.option("--api", metavar="NAME=FILE", help="The same, for an API that has a name.")
@with_options(Group.DECLARED)
@click.option(
    "--timeout",
    type=click.FloatRange(0.001, 86_400),
    default=10,
    show_default=True,
    help="Seconds to wait for a reply.",
)
def command(openapi: str | None, api: str | None, timeout: float, **flags: Any) -> None:
    """Offer a double's operations as MCP tools, over stdio.

    Each call of a tool is one request to OPSIM_URL, as OPSIM_TENANT, and is never retried. A
    stand-in's own STANDIN_URL or NAME_URL comes before OPSIM_URL.
    """
    try:
        from opsim.agents.mcp_server import serve
    except ImportError as error:
        raise SetupError(f"{_INSTALL} ({error})") from None
    from opsim.agents.calls import Caller
    from opsim.agents.tools import operations_api, problem_with, tools_of
    from opsim.standin import Standin

    name, document = None, openapi
    if api is not None:
        name, _, document = api.partition("=")
        if openapi or not document:
            raise click.UsageError("give either --openapi FILE or --api NAME=FILE")
    if any(flags.values()) and not document:
        raise click.UsageError("--read and --key need --openapi or --api")
    standin = Standin(name=name, openapi=document, state=False) if document else operations_api()
    url = _url(standin.variable if document and standin.variable in os.environ else "OPSIM_URL")
    tenant = os.environ.get("OPSIM_TENANT") or None
    if tenant is None and not document:
        raise SetupError("set OPSIM_TENANT to the tenant that the agent acts for, such as acme")
    try:
        shared = Options(**flags).declarations()
        if tenant:
            wire.STRICT.read(tenant, TenantId, name="OPSIM_TENANT")
    except ValueError as error:
        raise SetupError(str(error)) from None
    tools = []
    for tool in tools_of(standin, shared):
        if problem := problem_with(tool):
            click.echo(f"{tool.operation} gets no tool: {problem}", err=True)
        else:
            tools.append(tool)
    asyncio.run(serve(tools, Caller(url=url, tenant=tenant, timeout_s=timeout)))


def _url(variable: str) -> URL:
    text = os.environ.get(variable, "")
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise SetupError(
            f"{variable} must be the double's address, such as http://127.0.0.1:8082, not "
            f"{quote(text)}. An MCP client passes on no variables but those under `env`: start "
            "this server from the file that OPSIM_MCP_CONFIG names"
        )
    return url
