"""The options that describe stand-ins, and opsim.yaml as a second source of every option."""

from typing import Any

import click

from opsim.cli.options import combine
from opsim.documents import DocumentError
from opsim.masking import USUAL
from opsim.standin import Config

masking_options = combine(
    click.option("--always-mask", metavar="FIELD", multiple=True, help="Treat this as a secret."),
    click.option("--never-mask", metavar="FIELD", multiple=True, help="Treat this as no secret."),
)
host_options = combine(
    click.option("--block", metavar="HOST", multiple=True, help="Refuse calls to it, as expected."),
    click.option("--pass", metavar="HOST", multiple=True, help="Let calls to it really go out."),
)
standin_options = combine(
    click.option("--config", metavar="FILE", help="Read options from here.  [default: opsim.yaml]"),
    click.option(
        "--api",
        metavar="NAME=SOURCE",
        multiple=True,
        help="Stand in for an API at its hosts and NAME_URL, from a document, a corpus or a URL.",
    ),
    click.option("--corpus", metavar="FILE", help="Answer at STANDIN_URL from this corpus first."),
    click.option("--upstream", metavar="URL", help="Really send the other requests here."),
    click.option("--openapi", metavar="FILE", help="Answer the rest from this OpenAPI document."),
    click.option("--validate/--no-validate", default=True, help="Validate against the document."),
    click.option("--state/--no-state", default=True, help="Remember resources, or serve examples."),
    click.option("--read", metavar="GLOB", multiple=True, help="A write that changes nothing."),
    click.option("--key", metavar="[GLOB=]FIELD", multiple=True, help="Where a key is honoured."),
    click.option("--idempotency-header", metavar="NAME", multiple=True, help="--key headers.NAME"),
    masking_options,
)


def given_flags(context: click.Context) -> dict[str, Any]:
    """The options that were given on the command line, without the defaults."""
    return {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }


def load_options(
    context: click.Context, file: Config | None = None
) -> tuple[Config, dict[str, Any]]:
    """Merge the command line with opsim.yaml. Return that config, and each option's value."""

    flags, options = given_flags(context), dict(context.params)
    config = (file or Config.find(flags.get("config"))).with_flags(flags, flags.get("api", ()))
    for option in context.command.params:
        name = str(option.name)
        # In the file, `state` can also be the resources to start with.
        if name in config.options and name != "state" and (option.multiple or name not in flags):
            try:
                options[name] = option.process_value(context, config.options[name])
            except click.BadParameter as error:
                raise DocumentError(str(config.path), error.format_message()) from None
    USUAL.set_fields(options["always_mask"], options["never_mask"])
    return config, options
