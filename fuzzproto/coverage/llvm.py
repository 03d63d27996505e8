"""The counters of a build with LLVM's source-based coverage, as llvm-cov reads them."""

from collections.abc import Sequence
from pathlib import Path

from fuzzproto.coverage.counters import CounterFiles
from fuzzproto.coverage.lcov import read_lcov
from fuzzproto.coverage.records import FileCoverage
from fuzzproto.coverage.tools import tool_output
from fuzzproto.errors import JobError
from fuzzproto.process.probes.binary import Binary
from fuzzproto.process.probes.signatures import has_signature

_BIAS = "__llvm_profile_counter_bias"


class LlvmCounters(CounterFiles):
    method = "llvm-cov"

    def variables(self, programs: Sequence[Path]) -> dict[str, str]:
        """With %c the counters are mapped to the file, so that they survive any end. Other builds refuse that."""
        continuous = "%c" if any(map(_relocates_counters, programs)) else ""
        return {"LLVM_PROFILE_FILE": str(self._folder / f"{continuous}%m.profraw")}

    def read(self, programs: Sequence[Path]) -> list[FileCoverage]:
        if not (raw := [path for path in self._folder.glob("*.profraw") if path.stat().st_size]):
            return []
        if not (mapped := [path for path in programs if has_signature(path, b"__llvm_covmap")]):
            raise JobError("the target counts, but has no map from its counters to lines; add -fcoverage-mapping")
        merged = self._folder / "merged.profdata"
        tool_output("llvm-profdata", ["merge", "-sparse", "-o", merged, *raw])
        objects = [str(mapped[0]), *(f"-object={path}" for path in mapped[1:])]
        return read_lcov(tool_output("llvm-cov", ["export", "-format=lcov", f"-instr-profile={merged}", *objects]))


def _relocates_counters(program: Path) -> bool:
    """Otherwise the symbol is only another name for the runtime's default."""
    if not has_signature(program, _BIAS.encode()):
        return False
    binary = Binary(program)
    return binary.address_of(_BIAS) != binary.address_of(f"{_BIAS}_default")
