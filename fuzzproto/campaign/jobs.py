"""What runs beside each worker's target: an engine, or the analyst that follows cases for a pass."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import fuzzproto
from fuzzproto.campaign.engines import ENGINES, gives_messages
from fuzzproto.campaign.messages import Messages
from fuzzproto.engine.fuzz import FuzzJob
from fuzzproto.engine.scouts import Shared
from fuzzproto.engine.solving import for_a_copy
from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.evolve.sources.base import Source
from fuzzproto.execute.prepare import prepared
from fuzzproto.extend.campaign import Engine
from fuzzproto.extend.registry import Extensions
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.session.case import case_key

_SCRATCH = "fuzzproto-engine-"


def without_copies(text: str) -> str:
    """Names a plugin by its file, and not by a worker's copy of that."""
    return re.sub(rf"\S*/{_SCRATCH}\w+/", "", text)


@dataclass(frozen=True, slots=True)
class Parcel:
    """All that a worker needs, apart from the target itself."""

    job: FuzzJob
    plugins: Mapping[str, bytes]  # the files among the job's
    home: Path  # the campaign file's folder
    release: str = fuzzproto.__version__

    @contextmanager
    def unpacked(self) -> Iterator[tuple[FuzzJob, Path]]:
        """Also makes a folder for the engine."""
        if self.release != fuzzproto.__version__:
            raise JobError(f"a worker has fuzzproto {fuzzproto.__version__}; install {self.release} everywhere")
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
    parcel: Parcel
    kind: str
    settings: Mapping[str, str]
    seed: int

    def run(self, channel: Channel) -> None:
        with self.parcel.unpacked() as (job, folder), ExitStack() as stack:
            kind = (ENGINES | job.target.extensions.own(Engine))[self.kind]

            def sources(mutation_index: MutationIndex) -> list[Source]:
                """Called inside the target's network, so that a harness is isolated too."""
                if not gives_messages(kind):
                    return []
                engine = stack.enter_context(closing(kind(self.settings, folder, self.seed)))
                return [Messages(engine, self.kind, mutation_index, self.seed)]

            guidance = replace(job.target.guidance, breeds=kind.breeds, solve=kind.solves)
            replace(job, target=replace(job.target, guidance=guidance), assigned=self.seed).run(channel, sources)


class Standby:
    """Loads while the first engine gets to know the target, and then gets its job by mail."""

    def run(self, channel: Channel) -> None:
        job = channel.receive(wait=None)
        assert isinstance(job, EngineJob)
        job.run(channel)


class Dependence(NamedTuple):
    kept: int
    branches: list[str]


@dataclass(frozen=True, slots=True)
class AnalystJob:
    """Takes Shared cases, and sends a Dependence for each."""

    parcel: Parcel

    def run(self, channel: Channel) -> None:
        from fuzzproto.solve.explorer import Explorer  # Triton is optional

        with (
            self.parcel.unpacked() as (job, _),
            prepared(job.sessions, for_a_copy(job.target), lambda _: None, lambda: False) as (executor, _),
        ):
            explorer = Explorer(executor, job.plan.seed)
            while isinstance(mail := channel.receive(wait=None), Shared):
                for case in mail.cases:
                    channel.send(Dependence(case_key(case), explorer.dependent_branches(case)))
