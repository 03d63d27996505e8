"""Names the frames in a sanitizer's report, and remembers them. The sanitizer would look them up for each crash."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress

_RAW_FRAME = re.compile(
    r"(?P<indent> +)#(?P<depth>\d+) (?P<address>0x[0-9a-f]+) +\((?P<module>/[^()\n]+)\+(?P<offset>0x[0-9a-f]+)\).*"
)
_SECONDS = 60.0
_MOST_FRAMES = 100_000  # that are remembered
_UNKNOWN = "??"


def symbolizer_program() -> str | None:
    """The one that clang's sanitizers would use. None if there is none, or the user has said how to symbolize."""
    if re.search("symboliz|log_path|stack_trace_format", os.environ.get("ASAN_OPTIONS", "")):
        return None
    return shutil.which(os.environ.get("ASAN_SYMBOLIZER_PATH") or "llvm-symbolizer")


class Symbolizer:
    def __init__(self, program: str) -> None:
        self._program = program
        self._known: dict[tuple[str, str], list[str]] = {}  # by module and offset; several if calls were inlined

    def symbolized(self, text: str) -> str:
        """As the sanitizer would have written it."""
        self._look_up((frame["module"], frame["offset"]) for frame in _RAW_FRAME.finditer(text))
        depth = 0

        def named(frame: re.Match[str]) -> str:
            nonlocal depth
            raw = f"({frame['module']}+{frame['offset']})"
            names = self._known.get((frame["module"], frame["offset"]), [f" {raw}"])
            first = depth if int(frame["depth"]) else 0
            depth = first + len(names)
            return "\n".join(
                f"{frame['indent']}#{at} {frame['address']} {name}" for at, name in enumerate(names, first)
            )

        return _RAW_FRAME.sub(named, text)

    def _look_up(self, frames: Iterable[tuple[str, str]]) -> None:
        wanted: dict[str, list[str]] = {}
        for module, offset in dict.fromkeys(frames):
            if (module, offset) not in self._known and len(self._known) < _MOST_FRAMES and os.path.isfile(module):  # noqa: PTH113
                wanted.setdefault(module, []).append(offset)
        for module, offsets in wanted.items():
            with suppress(OSError, subprocess.TimeoutExpired):
                # Without the variable, it would ask a server on the network for debug information.
                environment = {**os.environ, "DEBUGINFOD_URLS": ""}
                command = [self._program, "--inlines", f"--obj={module}", *offsets]
                done = subprocess.run(command, capture_output=True, timeout=_SECONDS, env=environment)
                for offset, answer in zip(offsets, done.stdout.decode(errors="replace").split("\n\n"), strict=False):
                    self._known[module, offset] = _names(answer.splitlines(), f"({module}+{offset})")


def _names(lines: list[str], raw: str) -> list[str]:
    """Each function is followed by its place."""
    names = []
    for function, place in zip(lines[::2], lines[1::2], strict=False):
        has_line = not place.startswith(_UNKNOWN) and not place.endswith(":0:0")
        where = place.removesuffix(":0") if has_line else raw
        names.append(f" {where}" if function == _UNKNOWN else f"in {function} {where}")
    return names or [f" {raw}"]
