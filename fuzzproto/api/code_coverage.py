"""Plays a run's corpus against a build that counts, and keeps the result for the run's reports."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fuzzproto.api.inputs import Notify
from fuzzproto.api.run_recorder import RunRecorder
from fuzzproto.api.single_worker import replay_corpus
from fuzzproto.config.settings import Settings
from fuzzproto.config.values import FeedbackKind
from fuzzproto.coverage.breakpoints import entered_functions
from fuzzproto.coverage.gcov import GcovCounters
from fuzzproto.coverage.llvm import LlvmCounters
from fuzzproto.coverage.names import with_readable_names
from fuzzproto.coverage.python import PythonCounters
from fuzzproto.coverage.records import FileCoverage, totals_of
from fuzzproto.coverage.words import unused_words
from fuzzproto.engine.jobs.corpus import CorpusPlayed
from fuzzproto.errors import JobError
from fuzzproto.process.probes.edges import located
from fuzzproto.process.runtimes import is_runtime
from fuzzproto.session.text import counted
from fuzzproto.store.records import Run
from fuzzproto.store.writer import reopen_run

_BREAKPOINTS = "breakpoints"
_PYTHON = re.compile(r"python[\d.]*")
_NO_COUNTERS = (
    "the target wrote no counters, and no function with a symbol was seen to run. Build it with gcc --coverage or "
    "with clang -fprofile-instr-generate -fcoverage-mapping, or on x86-64 give a program that is not stripped"
)


class _Measurement(NamedTuple):
    method: str
    files: list[FileCoverage]
    played: CorpusPlayed


def measure_coverage(
    folder: Path, settings: Settings, include: Sequence[str], note: Notify
) -> tuple[Run, list[FileCoverage]]:
    if not settings.command:
        raise JobError("coverage has to start the target itself; give its command after --")
    with reopen_run(folder) as writer:
        run = writer.run
        method, files, played = _from_counters(run, settings, note) or _from_breakpoints(run, settings)
        files = _included(files, include) if include else files
        if played.failures:
            note(f"the target failed in {counted(len(played.failures), 'case')}, and may have lost counts then")
        if not played.cases:
            note(f"{run.folder} has kept no case, so this is the coverage of its recording alone")
        if method == _BREAKPOINTS and any(_PYTHON.fullmatch(path.name) for path in played.programs):
            note(
                "these are the functions of Python itself. To measure a Python program, run it with Python 3.11 or "
                "later, and without -E, -I or -S"
            )
        sources = [Path(file.path) for file in files]
        programs = sources if method == PythonCounters.method else _own(played.programs)
        words = unused_words(run.sessions, programs, _own_sources(sources, played.programs))
        writer.put_code_coverage(with_readable_names(totals_of(files, method, played.cases, words)))
        RunRecorder(writer, (), lambda _: None).write_page(live=False)
        return run, files


def _from_counters(run: Run, settings: Settings, note: Notify) -> _Measurement | None:
    """Each kind is asked for, since a wrapper may hide which one the target has."""
    with tempfile.TemporaryDirectory(prefix="fuzzproto-") as scratch:
        # A server may change to another user. Only it is told the inner folder's name.
        folder = Path(tempfile.mkdtemp(dir=scratch))
        folder.parent.chmod(0o711)
        folder.chmod(0o777)
        kinds = [kind(folder) for kind in (GcovCounters, LlvmCounters, PythonCounters)]
        named = [path for path in map(located, settings.command) if path.is_file()]
        variables = {name: value for kind in kinds for name, value in kind.variables(named).items()}
        if settings.sandbox:
            settings = replace(settings, sandbox_keep=(*settings.sandbox_keep, str(folder)))
        played = replay_corpus(run, settings, note, variables)
        programs = list(dict.fromkeys(path.resolve() for path in (*played.programs, *named)))
        results = (_Measurement(kind.method, kind.read(programs), played) for kind in kinds)
        return next((result for result in results if result.files), None)


def _from_breakpoints(run: Run, settings: Settings) -> _Measurement:
    if settings.no_trace:
        raise JobError(f"{_NO_COUNTERS}, and leave --no-trace out")
    played = replay_corpus(run, replace(settings, feedback=FeedbackKind.BLOCKS), lambda _: None)
    if not (files := entered_functions(played.reached_code)):
        raise JobError(_NO_COUNTERS)
    return _Measurement(_BREAKPOINTS, files, played)


def _included(files: Sequence[FileCoverage], texts: Sequence[str]) -> list[FileCoverage]:
    if chosen := [file for file in files if any(text in file.path for text in texts)]:
        return chosen
    raise JobError(f"--include matches none of {counted(len(files), 'source file')}, such as {files[0].path}")


def _own_sources(paths: Sequence[Path], programs: Sequence[Path]) -> list[Path]:
    """Without the system's headers, and the programs that stand for their sources when those are unknown."""
    return [path for path in paths if path not in programs and not is_runtime("", str(path))]


def _own(programs: Sequence[Path]) -> list[Path]:
    """Without the system's libraries."""
    return [path for path in programs if not (".so" in path.suffixes and str(path).startswith(("/lib", "/usr/lib")))]
