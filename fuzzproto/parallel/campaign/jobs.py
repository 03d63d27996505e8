"""What runs beside each target of a campaign: an engine, or the tracing of cases for the `branches` pass."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fuzzproto.engine.jobs.fuzz import FuzzJob
from fuzzproto.engine.jobs.solve import explorer_on_a_copy
from fuzzproto.engine.messages import SharedCases
from fuzzproto.engine.wiring import run_fuzzing
from fuzzproto.engine.worker import JobPipe
from fuzzproto.errors import JobError
from fuzzproto.extend.campaign import Engine
from fuzzproto.extend.registry import Extensions
from fuzzproto.parallel.campaign.engine_stage import EngineStage
from fuzzproto.parallel.campaign.engines import ENGINES, gives_messages
from fuzzproto.session.case import case_key
from fuzzproto.stages.base import Stage, StageContext
from fuzzproto.version import VERSION

_SCRATCH = "fuzzproto-engine-"


def without_copies(text: str) -> str:
    """Names a plugin by its file, and not by a worker's copy of that."""
    return re.sub(rf"\S*/{_SCRATCH}\w+/", "", text)


@dataclass(frozen=True, slots=True)
class JobBundle:
    """All that a worker on another machine needs, apart from the target itself."""

    job: FuzzJob
    plugins: Mapping[str, bytes]  # the files among the job's
    home: Path  # the campaign file's folder
    release: str = VERSION

    @contextmanager
    def unpacked(self) -> Iterator[tuple[FuzzJob, Path]]:
        """Also makes a folder for the engine."""
        if self.release != VERSION:
            raise JobError(f"a worker has fuzzproto {VERSION}; install {self.release} everywhere")
        with suppress(OSError):
            os.chdir(self.home)
        with TemporaryDirectory(prefix=_SCRATCH) as scratch:
            folder, given = Path(scratch), self.job.target.extensions.given
            copies = {name: folder / Path(name).name for name in self.plugins}
            for name, copy in copies.items():
                copy.write_bytes(self.plugins[name])
            (folder / "engine").mkdir()
            extensions = Extensions(tuple(str(copies.get(name, name)) for name in given))
            yield replace(self.job, target=replace(self.job.target, extensions=extensions)), folder / "engine"


@dataclass(frozen=True, slots=True)
class EngineJob:
    bundle: JobBundle
    kind: str
    options: Mapping[str, str]  # the engine's own, from the campaign file
    seed: int

    def run(self, channel: JobPipe) -> None:
        with self.bundle.unpacked() as (job, folder), ExitStack() as resources:
            kind = (ENGINES | job.target.extensions.own(Engine))[self.kind]

            def engine_stages(context: StageContext) -> list[Stage]:
                """Is called inside the target's network, so that a harness is isolated too."""
                if not gives_messages(kind):
                    return []
                engine = resources.enter_context(closing(kind(self.options, folder, self.seed)))
                return [EngineStage(engine, self.kind, context.index, self.seed)]

            target = job.target.with_settings(solve=kind.solves)
            job = replace(job, target=target, engine_seed=self.seed, mutates_corpus=kind.breeds)
            run_fuzzing(job, channel, resources, engine_stages)


class DependentBranches(NamedTuple):
    kept: int
    branches: list[str]


@dataclass(frozen=True, slots=True)
class BranchAnalysisJob:
    """Takes SharedCases, and sends DependentBranches for each case."""

    bundle: JobBundle

    def run(self, channel: JobPipe) -> None:
        with (
            self.bundle.unpacked() as (job, _),
            explorer_on_a_copy(job.sessions, job.target, job.plan.seed) as explorer,
        ):
            while isinstance(mail := channel.receive(wait=None), SharedCases):
                for case in mail.cases:
                    channel.send(DependentBranches(case_key(case), explorer.dependent_branches(case)))
