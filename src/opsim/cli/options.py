"""The flags that follow from the table of options, and opsim.yaml as their second source."""

import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import click

from opsim.config import LISTS, OPTIONS, Group, Options, flag_of, load_options
from opsim.masking import USUAL
from opsim_contracts.constraints import ConstraintError

if TYPE_CHECKING:
    from opsim.standin import Config

Function = TypeVar("Function", bound=Callable[..., Any])

STANDINS = Group.FILE | Group.STANDIN | Group.DECLARED | Group.MASKING
CLIENTS = Group.CLIENT | Group.HOSTS | STANDINS


class StrictCommand(click.Command):
    """Refuses an option that is given twice, where click would silently keep the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if takes_one and given.count(option) > 1:
                raise click.UsageError(f"{option.opts[0]} takes one value, but is given twice", ctx)
        return super().parse_args(ctx, args)


def with_options(groups: Group) -> Callable[[Function], Function]:
    """A decorator that gives a command the flags of these groups."""

    def decorate(command: Function) -> Function:
        for field in reversed(attrs.fields(Options)):
            if (group := OPTIONS[field.name].group) and group in groups:
                command = _flag(field)(command)
        return command

    return decorate


def _flag(field: "attrs.Attribute[Any]") -> Callable[[Function], Function]:
    def check(_context: click.Context, _option: click.Parameter, value: Any) -> Any:
        try:
            Options(**{field.name: value})
        except ConstraintError as error:
            raise click.BadParameter(error.problem) from None
        return value

    about, flag = OPTIONS[field.name], flag_of(field.name)
    kind = typing.get_args(field.type)[0] if typing.get_args(field.type) else field.type
    is_switch = kind is bool or field.default is True
    return click.option(
        f"{flag}/--no-{flag[2:]}" if is_switch and field.default is not False else flag,
        field.name,
        type=bool if is_switch else kind if kind in (int, float) else str,
        is_flag=is_switch or None,
        multiple=field.name in LISTS,
        default=field.default,
        show_default=bool(field.default) and not is_switch,
        metavar=about.metavar,
        help=about.help,
        callback=check,
    )


def given_flags(context: click.Context) -> dict[str, Any]:
    """The options that were given on the command line."""
    return {
        name: value
        for name, value in context.params.items()
        if name in OPTIONS
        and context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }


def load_config(context: click.Context, **fallbacks: Any) -> "Config":
    """The command line, laid over those options in opsim.yaml that this command has.

    `fallbacks` are this command's own defaults.
    """
    from opsim.standin import Config

    options = load_options(given_flags(context))
    foreign = (name for name in OPTIONS if name not in context.params and OPTIONS[name].group)
    defaults = {name: getattr(Options(), name) for name in foreign if name != "capture"}
    defaults |= {n: v for n, v in fallbacks.items() if n in defaults or getattr(options, n) is None}
    USUAL.set_fields(options.always_mask, options.never_mask)
    (config := Config(attrs.evolve(options, **defaults))).check_globs()
    return config
