"""Makes a command's options from the declarations in `config`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import click

from fuzzproto.config.option import LARGEST_AMOUNT, Declaration, Option, ValueType
from fuzzproto.config.settings import Settings, offered_by, option_name

_Callback = Callable[..., Any]
PEM = click.Path(exists=True, dir_okay=False)


class CommandAfterDashes(click.Command):
    """Passes everything after -- as `command`, so that it cannot be taken for inputs or options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = tuple(args[split + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def with_settings(command: str) -> Callable[[_Callback], _Callback]:
    """Adds the option of each setting that the command offers. The function gets them as one argument, `settings`."""
    declarations = offered_by(command)

    def decorate(function: _Callback) -> _Callback:
        @functools.wraps(function)
        def callback(**given: Any) -> Any:
            values = {name: given.pop(name, None) for name in (*declarations, "command")}
            settings = Settings(**{name: value for name, value in values.items() if value is not None})
            return function(settings=settings, **given)

        decorated: _Callback = callback
        for name, declaration in reversed(declarations.items()):
            decorated = _click_option(name, declaration)(decorated)
        return decorated

    return decorate


def _click_option(name: str, declaration: Declaration) -> Callable[[_Callback], _Callback]:
    option = declaration.option
    if option.type is ValueType.FLAG:
        return click.option(option_name(name), is_flag=True, help=declaration.help)
    return click.option(
        option_name(name),
        type=_click_type(option),
        metavar=option.metavar,
        multiple=option.repeats,
        callback=lambda ctx, param, value: _checked(option, value),
        help=declaration.help,
    )


def _click_type(option: Option) -> Any:
    match option.type:
        case ValueType.AMOUNT:
            return float
        case ValueType.INTEGER:
            return click.IntRange(option.least, option.most)
        case ValueType.CHOICE:
            return click.Choice(list(option.choices))
        case ValueType.EXISTING_FILE:
            return click.Path(exists=True, dir_okay=False, allow_dash=True)
    return str


def _checked(option: Option, value: Any) -> Any:
    if value is None:
        return None
    if option.type is ValueType.AMOUNT and not (math.isfinite(value) and 0 < value <= LARGEST_AMOUNT):
        raise click.BadParameter("give a number above zero")
    try:
        return option.parse(value) if option.parse else value
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


model_side = click.option(
    "--side",
    type=click.Choice(["client", "server"]),
    default="client",
    help="For a model, the side that fuzzproto plays.",
)
