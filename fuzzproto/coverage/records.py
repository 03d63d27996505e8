"""Code coverage, in the one form that all readers give. The names of the fields are stored, and never change."""

import msgspec


class FunctionCoverage(msgspec.Struct, frozen=True):
    name: str
    line: int  # 0 if it is not known
    size: int  # in lines, or in bytes where lines are not counted
    calls: int  # with breakpoints, 1 stands for any number


class FileCoverage(msgspec.Struct, frozen=True):
    path: str
    functions: list[FunctionCoverage]
    lines: dict[int, int] = {}  # how often each was run


class UnenteredFunction(msgspec.Struct, frozen=True):
    name: str
    place: str
    size: int


class CoverageTotals(msgspec.Struct, frozen=True):
    """What a run keeps for its reports."""

    method: str
    cases: int  # of the corpus
    functions: int
    functions_entered: int
    lines: int  # 0 if the method does not count them
    lines_reached: int
    never_entered: list[UnenteredFunction]  # the largest first
    unused_words: list[str]


def totals_of(files: list[FileCoverage], method: str, cases: int, unused_words: list[str]) -> CoverageTotals:
    functions = [(file.path, function) for file in files for function in file.functions]
    counts = [count for file in files for count in file.lines.values()]
    missed = [
        UnenteredFunction(function.name, f"{path}:{function.line}" if function.line else path, function.size)
        for path, function in functions
        if not function.calls
    ]
    missed.sort(key=lambda function: -function.size)
    entered, reached = len(functions) - len(missed), sum(map(bool, counts))
    return CoverageTotals(method, cases, len(functions), entered, len(counts), reached, missed, unused_words)
