"""The `mcpServers` file, which tells an MCP client how to start `opsim mcp` for each double."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from opsim.json_text import dump_json
from opsim.model import Declarations

if TYPE_CHECKING:
    from opsim.standin import Standin


def write_mcp_config(
    folder: Path,
    variables: Mapping[str, str],
    tenant: str,
    standins: Mapping[str, "Standin"],
    shared: Declarations,
) -> Path:
    """A server for the operations API, if `variables` name it, and for each stand-in's document."""

    def server(url: str, *flags: str) -> dict[str, object]:
        # -P keeps a user's own mcp.py, in the working directory, from hiding the SDK.
        arguments = ["-P", "-m", "opsim", "mcp", *flags]
        env = {"OPSIM_URL": url, "OPSIM_TENANT": tenant}
        return {"command": sys.executable, "args": arguments, "env": env}

    servers = {"opsim": server(variables["OPSIM_URL"])} if "OPSIM_URL" in variables else {}
    for name, standin in standins.items():
        if standin.document_path and (url := variables.get(standin.variable)):
            servers[name] = server(url, *_flags(standin, shared))
    text = dump_json({"mcpServers": servers})
    # Each worker has ports of its own, and so a file of its own.
    path = folder / f"mcp-{hashlib.sha256(text).hexdigest()[:12]}.json"
    if not path.exists():
        path.write_bytes(text)
    return path


def _flags(standin: "Standin", shared: Declarations) -> Iterator[str]:
    path, declared = standin.document_path, standin.declarations | shared
    yield f"--api={standin.name}={path}" if standin.name else f"--openapi={path}"
    for setting in "key", "kind":
        yield from (f"--{setting}={glob}={value}" for glob, value in declared.each(setting))
