"""Finds stack traces of the shape that Java and JavaScript share: a heading, and a line for each frame."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fuzzproto.process.target import Frame

_MESSAGE_LINES = 40


class StackTrace(NamedTuple):
    heading: str  # the line that names the exception
    frames: list[Frame]
    after: str  # the line after the last frame


def traces(
    lines: Sequence[str], frame_of: Callable[[str], Frame | None], is_heading: Callable[[str], bool]
) -> Iterator[StackTrace]:
    """A message may have several lines, so the heading is the nearest line before the frames that names an error."""
    before: list[str] = []
    frames: list[Frame] = []
    for line in (*lines, ""):
        if frame := frame_of(line):
            frames.append(frame)
            continue
        if frames:
            if heading := next(filter(is_heading, reversed(before[-_MESSAGE_LINES:])), ""):
                yield StackTrace(heading, frames, line)
            before, frames = [], []
        before.append(line)
