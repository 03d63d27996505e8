"""The counters of a build with GCC's --coverage, as gcov reads them."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fuzzproto.coverage.counters import CounterFiles
from fuzzproto.coverage.records import FileCoverage, FunctionCoverage
from fuzzproto.coverage.tools import tool_output
from fuzzproto.errors import JobError

_FOR_CLANG = "With clang, use -fprofile-instr-generate -fcoverage-mapping instead of --coverage."


class GcovCounters(CounterFiles):
    method = "gcov"

    def variables(self, programs: Sequence[Path]) -> dict[str, str]:
        return {"GCOV_PREFIX": str(self._folder), "GCOV_PREFIX_STRIP": "0"}

    def read(self, programs: Sequence[Path]) -> list[FileCoverage]:
        """A header's code is in several objects, whose counts are added up."""
        lines: defaultdict[str, Counter[int]] = defaultdict(Counter)
        calls: defaultdict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
        own_lines: defaultdict[tuple[str, str | None], set[int]] = defaultdict(set)
        for path, source in self._sources():
            for line in source["lines"]:
                lines[path][line["line_number"]] += line["count"]
                own_lines[path, line.get("function_name")].add(line["line_number"])
            for function in source["functions"]:
                calls[path][function["name"], function["start_line"]] += function["execution_count"]
        return [
            FileCoverage(
                path,
                [FunctionCoverage(name, at, len(own_lines[path, name]), n) for (name, at), n in calls[path].items()],
                dict(lines[path]),
            )
            for path in sorted(lines)
        ]

    def _sources(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for counts in sorted(self._folder.rglob("*.gcda")):
            notes = Path("/", counts.relative_to(self._folder)).with_suffix(".gcno")
            if not notes.is_file():
                raise JobError(
                    f"gcov needs {notes}, which the compiler wrote; keep the folder of the build in its place"
                )
            counts.with_suffix(".gcno").symlink_to(notes)
            try:
                report = json.loads(tool_output("gcov", ["--json-format", "--stdout", counts]))
            except JobError as error:
                raise JobError(f"{error}\n{_FOR_CLANG}") from None
            for source in report["files"]:
                yield os.path.normpath(Path(report["current_working_directory"], source["file"])), source
