"""Results go to standard output, and progress and notes to standard error."""

import sys
from collections.abc import Iterable
from functools import cache

from rich.console import Console, RenderableType
from rich.text import Text

from fuzzproto.session.text import harmless

_UNLIMITED = 200  # columns, for a file or a pipe


@cache
def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else _UNLIMITED
    )


def show(parts: Iterable[RenderableType]) -> None:
    for part in parts:
        console().print(part, soft_wrap=isinstance(part, Text))


def say(text: Text | str) -> None:
    console(stderr=True).print(Text(harmless(text)) if isinstance(text, str) else text, soft_wrap=True)


def warn(text: str) -> None:
    say(Text.assemble(("warning: ", "yellow"), harmless(text)))
