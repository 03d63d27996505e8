"""Works the probes in a target that runs on this machine, and takes a coverage sample for each case."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fuzzproto.config.settings import Settings
from fuzzproto.config.values import FeedbackKind
from fuzzproto.errors import JobError
from fuzzproto.execute.observation import CoverageSample
from fuzzproto.process.probes.calls import CallWatch
from fuzzproto.process.probes.edges import LARGEST_MAP, EdgeMap, is_instrumented, located, python_variables
from fuzzproto.process.supervisor_client import Probes, SupervisedProcess
from fuzzproto.process.symbolizer import symbolizer_program
from fuzzproto.process.target import Target
from fuzzproto.session.case import Case

_NO_SAMPLE = CoverageSample()


class Instrumentation(NamedTuple):
    """What the target has turned out to offer."""

    feedback: FeedbackKind
    start_up: CoverageSample = _NO_SAMPLE  # all that it has done before the first case
    executables: Sequence[Path] = ()
    compiled_words: Sequence[bytes] = ()  # the dictionary that its compiler has made
    has_fork_server: bool = False


class Observers:
    def __init__(self, settings: Settings, counter_variables: Mapping[str, str] | None) -> None:
        self._wanted = settings.feedback or FeedbackKind.NONE
        self._program = settings.command[0] if settings.command else ""
        self._map = _edge_map(self._wanted) if settings.command else None
        self._calls = CallWatch() if settings.trace_calls or settings.fail_calls else None
        variables = {
            name: value for probe in (self._map, self._calls) if probe for name, value in probe.variables.items()
        }
        is_afl_build = bool(self._map) and is_instrumented(self._program)
        if self._wanted is FeedbackKind.EDGES and not is_afl_build:
            variables |= python_variables()  # only on request, since it slows the target
        # A wrapper's own work would be left out of a restart, and evidence needs a variable for each transaction.
        forks = is_afl_build and not settings.wants_evidence
        forks = forks and not settings.sandbox  # its children would share one scratch layer
        sandbox = settings.sandbox_keep if settings.sandbox else None
        symbolizer = symbolizer_program() if settings.command else None
        variables |= counter_variables or {}
        has_breakpoints, stops_gently = self._wanted is FeedbackKind.BLOCKS, counter_variables is not None
        self.probes = Probes(variables, forks, has_breakpoints, sandbox, symbolizer, stops_gently)
        self._process: SupervisedProcess | None = None  # set once samples are taken
        self._last_blocks: Sequence[int] = ()
        self._retired_blocks: set[int] = set()

    def start(self, target: Target | None) -> Instrumentation:
        """Settles on a kind of feedback, once the target has run. Samples are taken from now on."""
        process = target if isinstance(target, SupervisedProcess) else None
        self._map = self._map if self._map and self._map.is_used else None
        self._check(process)
        feedback = self._wanted
        if feedback is FeedbackKind.AUTO:
            feedback = FeedbackKind.EDGES if self._map else FeedbackKind.REPLIES
        if not process:
            return Instrumentation(feedback)
        handshake = process.handshake
        if self._map and handshake and handshake.map_size:
            if (size := handshake.map_size) >= LARGEST_MAP:
                raise JobError(f"the target has {size:,} edges, and the limit is {LARGEST_MAP:,}; instrument less")
            self._map.resize(size)
        self._process = process if self._calls or feedback.is_coverage else None
        words = handshake.dictionary if handshake else []
        return Instrumentation(feedback, self.end(), self._executables(process), words, bool(handshake))

    def begin(self) -> None:
        if not self._process:
            return
        if self._map:
            self._map.clear()
        elif self.probes.blocks and (hit := {*self._last_blocks, *self._process.take_blocks()} - self._retired_blocks):
            self._process.rearm(hit)
            self._process.take_blocks()

    def arm(self, case: Case) -> None:
        """From now on, the target's calls are those of this case."""
        if self._calls:
            self._calls.begin(case.fault, case.logs_calls)

    def end(self) -> CoverageSample:
        calls = self._calls.end() if self._calls else ()
        if not self._process:
            return _NO_SAMPLE
        self._last_blocks = self._process.take_blocks()
        return CoverageSample(self._map.read() if self._map else b"", self._last_blocks, calls)

    def retire_blocks(self, blocks: Iterable[int]) -> None:
        """These need no breakpoint any more."""
        self._retired_blocks.update(blocks)

    def _check(self, process: SupervisedProcess | None) -> None:
        if self._wanted is FeedbackKind.EDGES and not self._map:
            raise JobError(
                "the target counts no edges; build it with AFL++'s afl-cc, or use --feedback blocks. "
                "A Python program must run without -E, -I and -S, and keep the PYTHONPATH that it is given"
            )
        if self._wanted is FeedbackKind.BLOCKS and not (process and process.traced and process.reached_code):
            raise JobError(
                "--feedback blocks needs ptrace, and a program for x86-64 that has unwind tables; "
                f"{self._program} on this {platform.machine()} machine hit no breakpoint. Use --feedback replies"
            )
        if self._calls and not self._calls.is_loaded:
            raise JobError(f"the calls of {self._program} cannot be watched, as it is static, setuid or not 64-bit")

    def _executables(self, process: SupervisedProcess) -> list[Path]:
        """Behind a wrapper, the programs that run now are the ones that count."""
        running = (Path(f"/proc/{task}/exe") for task in process.tasks)
        programs = {path.resolve() for path in running if path.exists()}
        return sorted(programs, key=str) or [located(self._program)]


def _edge_map(feedback: FeedbackKind) -> EdgeMap | None:
    try:
        return EdgeMap() if feedback in (FeedbackKind.AUTO, FeedbackKind.EDGES) else None
    except JobError:
        if feedback is FeedbackKind.EDGES:
            raise
        return None
