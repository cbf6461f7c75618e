"""Finding PostgreSQL's programs on this machine."""

import glob
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

INSTALL_LINE = (
    "install it with `apt-get install postgresql`, `brew install postgresql@17` or "
    "`micromamba install -c conda-forge postgresql`"
)
# Distributions keep the server's programs off PATH. The last two are where scripts/setup puts them.
USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/libexec/postgresql*",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/opt/opsim-postgres/bin",
    f"{glob.escape(sys.prefix)}/postgres/bin",
)


def has_programs(folder: Path) -> bool:
    return all(os.access(folder / name, os.X_OK) for name in ("initdb", "postgres"))


def program_folders() -> Iterator[Path]:
    """The folders that hold a server, the likeliest first."""
    return filter(has_programs, _candidates())


def major_version(folder: Path) -> str:
    found = re.search(r"\d+", _output(folder / "postgres", "--version"))
    return found[0] if found else "unknown"


def _candidates() -> Iterator[Path]:
    if initdb := shutil.which("initdb"):
        yield Path(initdb).resolve().parent
    if pg_config := shutil.which("pg_config"):
        yield Path(_output(pg_config, "--bindir"))
    for pattern in USUAL_FOLDERS:
        yield from sorted(Path("/").glob(pattern.removeprefix("/")), reverse=True)


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
