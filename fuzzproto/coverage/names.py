"""Gives functions the names that they have in the source."""

import re

from msgspec.structs import replace

from fuzzproto.coverage.records import CoverageTotals
from fuzzproto.coverage.tools import tool_output

_FILE_PREFIX = re.compile(r"^[^:]*\.\w+:(?!:)")  # which llvm-cov gives a static function


def with_readable_names(totals: CoverageTotals) -> CoverageTotals:
    names = [_FILE_PREFIX.sub("", function.name) for function in totals.never_entered]
    if any(name.startswith(("_Z", "_R")) for name in names):
        names = tool_output("c++filt", [], "".join(f"{name}\n" for name in names)).splitlines()
    renamed = [replace(function, name=name) for function, name in zip(totals.never_entered, names, strict=True)]
    return replace(totals, never_entered=renamed)
