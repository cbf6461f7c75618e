"""The options that describe a program to run, and the client that they make."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import click
from yarl import URL

from opsim.backend.tenant_files import read_tenants
from opsim.cli.options import combine
from opsim.cli.standins import host_options
from opsim.clients import Command
from opsim.clients.commands import DEFAULT_SETTLE_S, mask_own_command
from opsim.clients.service import Service
from opsim.explore.settings import Settings
from opsim.interception import check_command
from opsim.journal import DeclaredKeys
from opsim.masking import remember
from opsim.standin import Config


def _ready_url(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise click.BadParameter("must be a URL such as http://localhost:8000/health")
    return str(url)


client_options = combine(
    click.option("--before-each", metavar="COMMAND", help="Run before every run, to reset state."),
    click.option("--service", metavar="COMMAND", help="Keep this running, for COMMAND to trigger."),
    click.option(
        "--ready", metavar="URL", callback=_ready_url, help="Answers once the service is up."
    ),
    click.option(
        "--settle",
        type=click.FloatRange(0, 86_400),
        default=DEFAULT_SETTLE_S,
        help="Seconds that a service, or a process left behind, may stay quiet."
        f"  [default: {DEFAULT_SETTLE_S:g}]",
    ),
    click.option(
        "--ops/--no-ops",
        default=None,
        help="Serve the operations API.  [default: unless there is a stand-in]",
    ),
    click.option(
        "--tenant", metavar="NAME=FILE", multiple=True, help="Start from this tenant's world."
    ),
    host_options,
)


def remember_secrets(program: Sequence[str]) -> None:
    """Learn the secrets in the environment and the command line, so that all output hides them."""
    remember(dict(os.environ))
    mask_own_command(sys.argv, program)  # masking a secret also remembers it


def settings_for(config: Config, options: dict[str, Any], **more: Any) -> Settings:
    try:
        # Stand-ins get --key through `config`.
        keys = DeclaredKeys.parse(() if config.standins else options["key"])
        return Settings(config=config, keys=keys, **more)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def client_for(config: Config, options: dict[str, Any], **more: Any) -> Command:
    config.hosts()  # raises for a bad --block or --pass before anything starts
    check_command([*options["argv"], options["service"] or ""])
    tenants = read_tenants(options["tenant"])
    if tenants and options["ops"] is False:
        raise click.UsageError("--tenant needs the operations API; leave out --no-ops")
    more |= {
        "tenants": tenants,
        "argv": options["argv"],
        "ops": bool(tenants or not config.standins) if options["ops"] is None else options["ops"],
        "before_each": options["before_each"],
        "settle_s": options["settle"],
    }
    if options["service"] is None:
        if options["ready"]:
            raise click.UsageError("--ready needs --service")
        return Command(**more)
    if options.get("workers", 1) > 1:
        raise click.UsageError("--workers races copies of a command, and cannot race a --service")
    return Service(service=options["service"], ready=options["ready"], **more)
