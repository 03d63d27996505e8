"""Runs the toolchain's own programs, which read the counters."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from fuzzproto.errors import JobError

_LAST_WORDS = 400  # characters


def tool_output(tool: str, arguments: Sequence[str | Path], given: str = "") -> str:
    """A tool must fit the compiler's version, so a variable such as GCOV or LLVM_COV can name another."""
    variable = tool.upper().replace("-", "_").replace("++", "XX")
    command = [*shlex.split(os.environ.get(variable) or tool), *arguments]
    remedy = f"install the {tool} that belongs to the target's compiler, or name it in the variable {variable}"
    try:
        done = subprocess.run(command, input=given, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise JobError(f"cannot run {command[0]}: {error.strerror}; {remedy}") from None
    if done.returncode:
        raise JobError(f"{command[0]} failed; {remedy}. It wrote: {done.stderr.strip()[-_LAST_WORDS:]}")
    return done.stdout
