"""The lines of a Python program, as coverage.py measures them. The target need not have that installed."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import coverage

from fuzzproto.coverage.counters import CounterFiles
from fuzzproto.coverage.lcov import read_lcov
from fuzzproto.coverage.records import FileCoverage
from fuzzproto.process.probes.edges import python_variables


class PythonCounters(CounterFiles):
    method = "coverage.py"

    def variables(self, programs: Sequence[Path]) -> dict[str, str]:
        """Our own copy comes first on its path, so that we can read what it writes."""
        (self._folder / "coverage").symlink_to(Path(coverage.__file__).parent)
        return python_variables(self._folder) | {"FUZZPROTO_LINES": str(self._folder / "lines")}

    def read(self, programs: Sequence[Path]) -> list[FileCoverage]:
        exported = self._folder / "exported.info"
        measured = coverage.Coverage(data_file=self._folder / "lines", config_file=False)
        measured.set_option("report:exclude_lines", [])  # a pragma excuses a line from unit tests, and not from this
        with suppress(coverage.exceptions.NoDataError):
            measured.combine(strict=True)
            measured.lcov_report(outfile=str(exported), ignore_errors=True)
            files = read_lcov(exported.read_text())
            return [FileCoverage(str(Path(file.path).absolute()), file.functions, file.lines) for file in files]
        return []
