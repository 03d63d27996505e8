"""The coverage command."""

from pathlib import Path

import click

from fuzzproto.cli import options
from fuzzproto.config.settings import Settings


@click.command(cls=options.CommandAfterDashes)
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option("--lcov", metavar="FILE", help="Also write an lcov trace file.")
@click.option("--include", metavar="TEXT", multiple=True, help="Count only source files with this in their path.")
@options.with_settings("coverage")
def coverage(folder: Path, lcov: str | None, include: tuple[str, ...], settings: Settings) -> None:
    """Show which functions and lines a run's corpus reaches.

    COMMAND starts a build with gcov or llvm-cov, a Python program, or on x86-64 any program with symbols. The run's
    reports then list the largest functions that were never entered, and the words that no recording uses.

    \b
        fuzzproto coverage run --lcov run.info --isolate -- ./server-gcov {port}
    """
    from fuzzproto.process.supervisor_client import require_linux

    require_linux()
    from fuzzproto.api.code_coverage import measure_coverage
    from fuzzproto.api.export import write_text
    from fuzzproto.cli import console
    from fuzzproto.coverage.lcov import lcov_text
    from fuzzproto.report.code_coverage import code_coverage_text

    run, files = measure_coverage(folder, settings, include, console.warn)
    assert run.code_coverage
    if lcov:
        write_text(lcov_text(files), "lcov", lcov)
    if lcov != "-":
        console.show(code_coverage_text(run.code_coverage, run.folder))
