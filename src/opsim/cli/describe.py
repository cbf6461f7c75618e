"""`opsim describe`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opsim.cli.options import StrictCommand, given_flags, with_options
from opsim.config import Group, load_options, read_source
from opsim.json_text import dump_json

if TYPE_CHECKING:
    from opsim.standin import Config, Standin


@click.command("describe", cls=StrictCommand)
@click.argument("source", required=False)
@with_options(Group.FILE | Group.DECLARED)
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@click.pass_context
def command(context: click.Context, /, source: str | None, as_json: bool, **_flags: Any) -> None:
    """Show what opsim takes an API to be, with the corrections in opsim.yaml.

    SOURCE is an OpenAPI document, a corpus, or the name of an API in opsim.yaml. It can be left
    out if that has only one.
    """
    from opsim.standin import Config
    from opsim.views import model_json, model_text

    standin = _standin_for(source, config := Config(load_options(given_flags(context))))
    if standin in config.standins:
        config.check_globs()
    model = model_json(standin, config.declarations)
    click.echo(dump_json(model) if as_json else model_text(model))


def _standin_for(source: str | None, config: Config) -> Standin:
    from opsim.standin import Standin

    if source is None or source in (config.options.apis or {}):
        return config.standin(source)
    kind, where = read_source(source)
    for standin in config.standins:
        if any(Path(origin).resolve() == Path(where).resolve() for origin in standin.origins):
            return standin
    arguments: dict[str, Any] = {kind: where}
    return Standin(**arguments)
