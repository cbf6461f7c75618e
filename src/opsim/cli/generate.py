"""`opsim generate`."""

import json
from typing import Any

import click

from opsim.cli.options import StrictCommand
from opsim.data import APPLIED, GenerationError, Graph, SchemaDataGenerator
from opsim.documents import DocumentError, read_document
from opsim_contracts.wire import fold

_KEYWORDS = {
    fold(keyword): keyword
    for keyword in (
        *APPLIED,
        *("$ref", "type", "enum", "const", "required", "format", "pattern", "multipleOf"),
        *("$dynamicRef", "$recursiveRef", "dependentRequired"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"),
        *(end + counted for end in ("min", "max") for counted in ("Length", "Items", "Properties")),
    )
}


def _refuse_misspellings(schema: Any) -> None:
    """A misspelt keyword such as `maxlength` would be ignored, and the data would break it."""
    for node in Graph(schema, ref_hides_siblings=False).reachable():
        for key in node.keywords:
            if (meant := _KEYWORDS.get(fold(key.strip()), key)) not in node.keywords:
                raise GenerationError(node.place, f"{key!r} is no keyword; did you mean {meant!r}?")


@click.command("generate", cls=StrictCommand)
@click.argument("file", type=click.Path())
@click.option("--count", type=click.IntRange(min=0), default=1, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
def command(file: str, count: int, seed: int) -> None:
    """Print instances of the JSON Schema in FILE (JSON or YAML) as JSON Lines."""
    schema = read_document(file)
    if isinstance(schema, dict) and isinstance(schema.get("openapi", schema.get("swagger")), str):
        raise DocumentError(file, "it is an OpenAPI document, not a schema; see `opsim standin`")
    try:
        generator = SchemaDataGenerator(schema, seed=seed)
        _refuse_misspellings(schema)
        if isinstance(schema, dict) and schema and schema.keys().isdisjoint(_KEYWORDS.values()):
            problem = "it has no keyword such as type or $ref; give a schema, not data"
            raise GenerationError("#", problem)
        for _ in range(count):
            click.echo(json.dumps(generator.generate()))
    except GenerationError as error:
        raise DocumentError(file, error) from None
