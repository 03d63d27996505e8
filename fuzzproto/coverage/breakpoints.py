"""The functions that an unmodified program has entered, from the breakpoints that it hit."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from fuzzproto.coverage.records import FileCoverage, FunctionCoverage
from fuzzproto.coverage.tools import tool_output
from fuzzproto.process.probes.binary import Binary
from fuzzproto.process.runtimes import is_runtime
from fuzzproto.process.supervisor_client import CodeOffset


def entered_functions(reached: Collection[CodeOffset]) -> list[FileCoverage]:
    """By source file where there is debug information, and otherwise by program. A stripped program gives none."""
    files: defaultdict[str, list[FunctionCoverage]] = defaultdict(list)
    for program in sorted({path for path, _ in reached}):
        for source, function in _functions(program, sorted(offset for path, offset in reached if path == program)):
            files[source].append(function)
    return [FileCoverage(path, functions) for path, functions in sorted(files.items())]


def _functions(program: str, hit: list[int]) -> Iterator[tuple[str, FunctionCoverage]]:
    binary = Binary(Path(program))
    if not (functions := [each for each in binary.named_functions() if not is_runtime(each.name, "")]):
        return
    addresses = "".join(f"{function.address:#x}\n" for function in functions)
    places = tool_output("addr2line", ["-e", program], addresses).splitlines()
    for function, place in zip(functions, places, strict=True):
        source, _, rest = place.rpartition(":")
        line = int(number) if (number := rest.partition(" ")[0]).isdigit() else 0
        start = binary.offset(function.address)
        is_entered = bisect_left(hit, start + function.size) > bisect_left(hit, start)
        if not is_runtime(function.name, f"{source}:{line}" if line else ""):
            yield source if line else program, FunctionCoverage(function.name, line, function.size, int(is_entered))
