"""Results go to standard output, and progress and notes to standard error."""

import sys
from collections.abc import Iterable
from functools import cache

from rich.console import Console, RenderableType
from rich.text import Text

from fuzzproto.cli.streams import discard
from fuzzproto.errors import Remark
from fuzzproto.session.text import harmless

_UNLIMITED = 200  # columns, for a file or a pipe


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader such as `head` has seen enough. The job goes on, and its exit status still holds."""
        self.quiet = True
        discard(self.file)


@cache
def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return _Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else _UNLIMITED
    )


def show(parts: Iterable[RenderableType]) -> None:
    for part in parts:
        console().print(part, soft_wrap=isinstance(part, Text))


def say(text: Text | str) -> None:
    """Progress that cannot be written is no reason to stop."""
    line = Text(harmless(text)) if isinstance(text, str) else text
    try:
        console(stderr=True).print(line, soft_wrap=not sys.stderr.isatty())
    except OSError:
        discard(sys.stderr)


def warn(text: str) -> None:
    say(text if isinstance(text, Remark) else Text.assemble(("warning: ", "yellow"), harmless(text)))
