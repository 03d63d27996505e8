"""Fuzzers that run on a harness by themselves. Messages go to and fro through their corpus folders."""

import hashlib
import os
import re
import shlex
import signal
import subprocess
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.extend.campaign import Engine
from fuzzproto.process.server import last_words
from fuzzproto.process.spawn import PR_SET_PDEATHSIG, prctl

_LOOK_EVERY = 0.5  # seconds
_FIRST_WORDS = 5.0  # seconds
_SETTLED = 0.1  # seconds after which a file is taken to be whole


class _ExternalFuzzer(Engine):
    """What crashes the harness is played too, and counts only if the target fails."""

    options = ("harness",)
    _inbox: str
    _outputs: tuple[str, ...]  # patterns

    def __init__(self, settings: Mapping[str, str], folder: Path, seed: int) -> None:
        super().__init__(settings, folder, seed % 2**31 + 1)
        self._harness = shlex.split(settings["harness"])
        self._process: subprocess.Popen[bytes] | None = None
        self._files: set[Path] = set()
        self._known: set[bytes] = set()
        self._found: deque[tuple[bytes, bytes | None]] = deque()
        self._next_look = 0.0
        (folder / self._inbox).mkdir()

    def take(self, message: bytes) -> None:
        if message not in self._known:
            self._known.add(message)
            draft = self.folder / "draft"
            draft.write_bytes(message)
            draft.replace(self.folder / self._inbox / hashlib.sha1(message).hexdigest())

    def give(self, most: int) -> Iterable[tuple[bytes, bytes | None]]:
        if not self._found and time.monotonic() >= self._next_look:
            self._found += self._news()
            self._keep_running()
            self._next_look = time.monotonic() + _LOOK_EVERY
        return [self._found.popleft() for _ in range(min(most, len(self._found)))]

    def close(self) -> None:
        if self._process and self._process.poll() is None:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self._process.kill()
            self._process.wait()

    def _command(self) -> tuple[list[str], dict[str, str]]:
        raise NotImplementedError

    def _parent_of(self, path: Path) -> bytes | None:
        return None

    def _news(self) -> Iterator[tuple[bytes, bytes | None]]:
        for path in sorted({path for pattern in self._outputs for path in self.folder.glob(pattern)} - self._files):
            with suppress(OSError):  # the fuzzer has replaced it with a smaller one
                if path.stat().st_mtime < time.time() - _SETTLED:
                    self._files.add(path)
                    if (message := path.read_bytes()) not in self._known:
                        self._known.add(message)
                        yield message, self._parent_of(path)

    def _keep_running(self) -> None:
        if self._process and self._process.poll() is None:
            self._check_running()
            return
        (command, variables), log = self._command(), self.folder / "output"
        if self._process and not self._may_end():
            output = re.sub(r"\x1b[\[()][0-9;?]*[a-zA-Z]|\x0f", "", log.read_text(errors="replace")).strip()
            raise JobError(f"{command[0]} ended with status {self._process.returncode}{last_words(output)}")
        try:
            with log.open("wb") as output_file:
                self._process = subprocess.Popen(
                    command,
                    env=variables | dict(os.environ),
                    stdin=subprocess.DEVNULL,
                    stdout=output_file,
                    stderr=output_file,
                    preexec_fn=partial(prctl, PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0),
                )
        except OSError as error:
            raise JobError(f"cannot run '{command[0]}': {error.strerror}; install it on every worker") from None

    def _check_running(self) -> None:
        pass

    def _may_end(self) -> bool:
        return False


class Afl(_ExternalFuzzer):
    _inbox, _outputs = "inbox", ("out/main/queue/id*", "out/main/crashes/id*", "out/main/hangs/id*")

    def _command(self) -> tuple[list[str], dict[str, str]]:
        inbox, out = self.folder / self._inbox, self.folder / "out"
        words = ["afl-fuzz", "-M", "main", "-s", self.seed, "-i", inbox, "-F", inbox, "-o", out, "--", *self._harness]
        unasked = ("NO_UI", "QUIET", "NO_AFFINITY", "SKIP_CPUFREQ", "I_DONT_CARE_ABOUT_MISSING_CRASHES", "SYNC_TIME")
        return list(map(str, words)), {f"AFL_{name}": "1" for name in unasked}

    def _parent_of(self, path: Path) -> bytes | None:
        source = re.search(r"src:(\d+)", path.name)
        parents = self.folder.glob(f"out/main/queue/id:{source[1]},*") if source else ()
        return next(map(Path.read_bytes, parents), None)


class LibFuzzer(_ExternalFuzzer):
    """It ends at each crash of the harness, and is started again."""

    _inbox, _outputs = "corpus", ("corpus/*", "found-*")

    def _command(self) -> tuple[list[str], dict[str, str]]:
        self.seed += 1
        flags = [f"-seed={self.seed}", "-reload=1", "-timeout=5", "-close_fd_mask=3"]
        return [*self._harness, *flags, f"-artifact_prefix={self.folder}/found-", str(self.folder / self._inbox)], {}

    def _check_running(self) -> None:
        log = self.folder / "output"
        if not (status := log.stat()).st_size and status.st_mtime < time.time() - _FIRST_WORDS:
            raise JobError(f"{self._harness[0]} does not start as libFuzzer does; build it with -fsanitize=fuzzer")

    def _may_end(self) -> bool:
        return any(self.folder.glob("found-*"))
