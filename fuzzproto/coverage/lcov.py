"""lcov's trace files: llvm-cov and coverage.py export them, and genhtml and most CI services read them."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from fuzzproto.coverage.records import FileCoverage, FunctionCoverage


def lcov_text(files: Iterable[FileCoverage]) -> str:
    return "".join(line.replace("\n", " ") + "\n" for file in files for line in _record(file))


def _record(file: FileCoverage) -> Iterator[str]:
    """Readers drop a file that has no lines, so without any, each function's first line stands for it."""
    functions = [(max(1, each.line), each.name, each.calls) for each in file.functions]
    lines = file.lines or {line: calls for line, _, calls in sorted(functions, key=lambda each: each[2])}
    yield f"SF:{file.path}"
    yield from (f"FN:{line},{name}" for line, name, _ in functions)
    yield from (f"FNDA:{calls},{name}" for _, name, calls in functions)
    yield from (f"FNF:{len(functions)}", f"FNH:{sum(calls > 0 for _, _, calls in functions)}")
    yield from (f"DA:{line},{count}" for line, count in sorted(lines.items()))
    yield from (f"LF:{len(lines)}", f"LH:{sum(map(bool, lines.values()))}", "end_of_record")


def read_lcov(text: str) -> list[FileCoverage]:
    records = re.findall(r"(?ms)^SF:(.*?)$(.*?)^end_of_record", text)
    return [_file(path, body) for path, body in records]


def _file(path: str, body: str) -> FileCoverage:
    """A function whose end is not given reaches to the next one."""
    lines = {int(line): int(count) for line, count in re.findall(r"(?m)^DA:(\d+),(\d+)", body)}
    calls = {name: int(count) for count, name in re.findall(r"(?m)^FNDA:(\d+),(.*)", body)}
    declared = re.findall(r"(?m)^FN:(\d+),(?:(\d+),)?(.*)", body)
    counted = sorted(lines)
    starts = sorted({*(int(first) for first, _, _ in declared), max(counted, default=0) + 1})
    functions = []
    for first, last, name in declared:
        following = starts[min(bisect_left(starts, int(first) + 1), len(starts) - 1)]
        size = bisect_left(counted, int(last) + 1 if last else following) - bisect_left(counted, int(first))
        functions.append(FunctionCoverage(name, int(first), size, calls.get(name, 0)))
    return FileCoverage(path, functions, lines)
