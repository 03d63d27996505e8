"""Keeps a closed or full standard stream from changing the exit status."""

import os
import sys
from pathlib import Path
from typing import IO


def open_closed_streams() -> None:
    """A closed standard stream would lend its number to the next file that is opened."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            mode = "w" if number else "r"
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115  # it lasts as long as the process
            os.set_inheritable(number, True)


def discard(stream: IO[str]) -> None:
    """All that is written to it from now on is dropped."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
