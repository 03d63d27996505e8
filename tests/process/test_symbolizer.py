import os
import subprocess

import pytest

from fuzzproto.execute.error_reports import error_reports
from fuzzproto.process.symbolizer import Symbolizer, symbolizer_program

SOURCE = """
#include <stdlib.h>
#include <string.h>
static inline __attribute__((always_inline)) void store(char *to, const char *from) { strcpy(to, from); }
int main(int argc, char **argv) { char *volatile name = malloc(2); store(name, argv[0]); }
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_report_reads_as_if_the_sanitizer_had_named_its_frames(compiler, tmp_path):
    (source := tmp_path / "short.c").write_text(SOURCE)
    subprocess.run([compiler, "-g", "-O1", "-fsanitize=address", "-o", tmp_path / "short", source], check=True)

    def report(options):
        environment = {**os.environ, "ASAN_OPTIONS": options}
        return subprocess.run([tmp_path / "short"], env=environment, capture_output=True, text=True).stderr

    def gist(text):
        found = next(error_reports(text))
        return found.what, found.access, [frame for frame in found.stack if frame.own]

    (program := tmp_path / "llvm-symbolizer").symlink_to(symbolizer_program())
    symbolizer, expected = Symbolizer(str(program)), gist(report("symbolize=1"))
    assert [frame.function for frame in expected[2]] == ["store", "main"]
    assert gist(symbolizer.symbolized(report("symbolize=0"))) == expected
    program.unlink()  # the same crash again needs no look-up, though its addresses are new
    assert gist(symbolizer.symbolized(report("symbolize=0"))) == expected


def test_the_users_own_choice_stands(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "log_path=reports")
    assert symbolizer_program() is None
