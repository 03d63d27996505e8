"""Makes settings of the keyword arguments of `fuzzproto.fuzz`, `serve` and `repro`."""

import inspect
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from fuzzproto.config.option import API, LARGEST_AMOUNT, Declaration, Option, ValueType
from fuzzproto.config.settings import Settings, offered_by
from fuzzproto.errors import JobError

_Function = TypeVar("_Function", bound=Callable[..., Any])

RUN_ARGUMENTS = offered_by(API)
# `repro` takes all that says how to reach and watch the target, also what only a client's run has use for.
REPRO_ARGUMENTS = {
    name: declaration
    for name, declaration in RUN_ARGUMENTS.items()
    if "repro" in declaration.offered_by or "fuzz" not in declaration.offered_by
}


def settings_from(
    command: str | Sequence[str | os.PathLike[str]], given: Mapping[str, Any], allowed: Mapping[str, Declaration]
) -> Settings:
    if unknown := given.keys() - allowed.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    values = {name: _value(name, value, allowed[name].option) for name, value in given.items() if value is not None}
    return Settings(command=tuple(shlex.split(command) if isinstance(command, str) else map(str, command)), **values)


def lists_arguments(allowed: Mapping[str, Declaration]) -> Callable[[_Function], _Function]:
    """Lets `help` and `inspect` show each setting in the place of the function's `**settings`."""

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        defaults = {each.name: each.default for each in fields(Settings)}
        keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name]) for name in allowed]
        assert rest.kind is inspect.Parameter.VAR_KEYWORD
        function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
        return function

    return decorate


def _value(name: str, value: Any, option: Option) -> Any:
    if option.repeats:
        return tuple(map(os.fspath, [value] if isinstance(value, str | os.PathLike) else value))
    if option.type is ValueType.AMOUNT and not (isinstance(value, int | float) and 0 < value <= LARGEST_AMOUNT):
        raise JobError(f"{name}= must be a number above zero")
    if option.type is ValueType.INTEGER and not (
        isinstance(value, int) and option.least <= value <= (option.most or value)
    ):
        bounds = f"from {option.least} to {option.most}" if option.most else f"of at least {option.least}"
        raise JobError(f"{name}= must be a whole number {bounds}")
    if option.choices and value not in option.choices:
        raise JobError(f"{name}= must be one of: {', '.join(option.choices)}")
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    return option.parse(value) if option.parse else value
