"""Works the probes in a target that runs on this machine, and takes their readings for each case."""

import platform
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fuzzproto.errors import JobError
from fuzzproto.execute.settings import Feedback, TargetSettings
from fuzzproto.process.probes.calls import Call, CallWatch
from fuzzproto.process.probes.edges import LARGEST_MAP, EdgeMap, is_instrumented, located
from fuzzproto.process.supervised import Probes, SupervisedProcess
from fuzzproto.session.case import Fault


class Reading(NamedTuple):
    edges: bytes = b""  # a count for each
    blocks: Sequence[int] = ()  # those that had a breakpoint
    calls: Sequence[Call] = ()


class Instruments:
    def __init__(self, settings: TargetSettings) -> None:
        self._wanted = wanted = settings.guidance
        self._map = _edge_map(wanted.feedback) if settings.command else None
        self._calls = CallWatch() if wanted.trace_calls or wanted.fail_calls else None
        variables = {
            name: value for probe in (self._map, self._calls) if probe for name, value in probe.variables.items()
        }
        # A wrapper's own work would be left out of a restart, and evidence needs a variable for each transaction.
        forks = bool(self._map) and not settings.evidence.is_wanted and is_instrumented(settings.command[0])
        self.probes = Probes(variables, forks, wanted.feedback is Feedback.BLOCKS)
        self.feedback = Feedback.NONE  # until `start`
        self.reading = Reading()
        self.logs_calls = False
        self.lifted: set[int] = set()  # blocks that need no breakpoint any more
        self._process: SupervisedProcess | None = None
        self._program = settings.command[0] if settings.command else ""

    def start(self, process: object) -> None:
        """Settles on a kind of feedback, once the target has run. The first reading holds all that it has done."""
        self._process = process = process if isinstance(process, SupervisedProcess) else None
        kind = self._wanted.feedback
        has_edges = bool(self._map and self._map.is_used)
        if kind is Feedback.EDGES and not has_edges:
            raise JobError("the target counts no edges; build it with AFL++'s afl-cc, or use --feedback blocks")
        if kind is Feedback.BLOCKS and not (process and process.traced and process.blocks):
            raise JobError(
                "--feedback blocks needs ptrace, and a program for x86-64 that has unwind tables; "
                f"{self._program} on this {platform.machine()} machine hit no breakpoint. Use --feedback replies"
            )
        if self._calls and not self._calls.is_loaded:
            raise JobError(f"the calls of {self._program} cannot be watched, as it is static, setuid or not 64-bit")
        if self._map and process and process.greeting and (size := process.greeting[0]):
            if size >= LARGEST_MAP:
                raise JobError(f"the target has {size:,} edges, and the limit is {LARGEST_MAP:,}; instrument less")
            self._map.resize(size)
        self._map = self._map if has_edges else None
        self.feedback = (Feedback.EDGES if has_edges else Feedback.REPLIES) if kind is Feedback.AUTO else kind
        self.end()

    @property
    def compiled_words(self) -> list[bytes]:
        return self._process.greeting[1] if self._process and self._process.greeting else []

    @property
    def is_forked(self) -> bool:
        return bool(self._process and self._process.greeting)

    def executables(self) -> list[Path]:
        """Behind a wrapper, the programs that run now are the ones that count."""
        running = (Path(f"/proc/{task}/exe") for task in (self._process.tasks if self._process else ()))
        programs = {path.resolve() for path in running if path.exists()}
        return sorted(programs, key=str) or [located(self._program)]

    def begin(self) -> None:
        if self.feedback is Feedback.EDGES and self._map:
            self._map.clear()
        elif self.feedback is Feedback.BLOCKS and (process := self._process):
            if loose := {*self.reading.blocks, *process.blocks} - self.lifted:
                process.rearm(loose)
            process.blocks = []

    def arm(self, fault: Fault | None) -> None:
        if self._calls:
            self._calls.begin(fault, self.logs_calls)

    def end(self) -> None:
        if self._process and (self._calls or self.feedback.is_coverage):
            blocks, self._process.blocks = self._process.blocks, []
            edges = self._map.read() if self._map else b""
            self.reading = Reading(edges, blocks, self._calls.end() if self._calls else ())
        elif self._calls:
            self._calls.end()


def _edge_map(feedback: Feedback) -> EdgeMap | None:
    try:
        return EdgeMap() if feedback in (Feedback.AUTO, Feedback.EDGES) else None
    except JobError:
        if feedback is Feedback.EDGES:
            raise
        return None
