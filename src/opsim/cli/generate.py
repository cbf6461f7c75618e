import json

import click

from opsim.data import GenerationError, SchemaDataGenerator
from opsim.documents import DocumentError, read_document


@click.command("generate")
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
        for _ in range(count):
            click.echo(json.dumps(generator.generate()))
    except GenerationError as error:
        raise DocumentError(file, error) from None
