"""Keeps a run folder up to date with what the workers report: the database first, then the files made from it."""

import errno
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from fuzzproto.api.runs import analysis_for_page
from fuzzproto.session.model import Side
from fuzzproto.session.text import harmless
from fuzzproto.solve.records import SolverStats
from fuzzproto.store.folder import FINDINGS, LOG, PAGE, write_private
from fuzzproto.store.records import ActiveChecks, Logged, StatsUpdate
from fuzzproto.store.writer import RunWriter
from fuzzproto.triage.baseline import BaselineEntry, known_among
from fuzzproto.triage.finding import FindingRecord, Hits, Merged

_LARGEST_LOG = 100 << 20
_PAGE_SHARE = 0.01  # of the time, at most
_LONGEST_PAGE_GAP = 60.0


class RunRecorder:
    def __init__(
        self,
        writer: RunWriter,
        baseline: Sequence[BaselineEntry],
        on_found: Callable[[FindingRecord | Merged], None],
        on_tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.writer, self._run, self._folder = writer, writer.run, Path(writer.run.folder)
        self._baseline, self._on_found, self._on_tick = baseline, on_found, on_tick
        self._page_due = 0.0
        self._at_line_start = True

    def catch_up(self) -> None:
        """Writes what a kill may have cut short."""
        for finding in self._run.findings:
            self._if_room(self._write_bundle, finding)

    def take(self, event: object) -> None:
        writer = self.writer
        match event:
            case StatsUpdate():
                writer.add_stats(event)
            case SolverStats():
                writer.add_solver_stats(event)
            case ActiveChecks():
                writer.add_checks(event.names)
            case Hits():
                writer.count_hits(event)
            case Logged():
                self._if_room(self._write_log, event)
            case Merged():
                writer.merge(event)
                shutil.rmtree(self._folder / FINDINGS / str(event.gone), ignore_errors=True)
                self._if_room(self._write_bundle, event.kept)
                self._on_found(event)
            case FindingRecord():
                before = self._run.failures.get(event.id)
                writer.put_finding(event)
                if event.confirmed:
                    self._if_room(self._write_bundle, event)
                if before is None or before.confirmed != event.confirmed:
                    self._on_found(event)

    def tick(self) -> None:
        if time.monotonic() >= self._page_due:
            self.write_page(live=True)
        self._on_tick()

    def write_page(self, live: bool) -> None:
        from fuzzproto.report.html import REFRESH_SECONDS, html

        started, run = time.monotonic(), self._run
        analysis = analysis_for_page(run) if not live and run.side is Side.SERVER else None
        page = html(run, known_among(run.findings, self._baseline), analysis, live)
        self._if_room(write_private, self._folder / PAGE, page.encode())
        took = time.monotonic() - started if self._page_due else 0.0  # the first time includes loading the template
        self._page_due = started + min(_LONGEST_PAGE_GAP, max(REFRESH_SECONDS, took / _PAGE_SHARE))

    def _write_bundle(self, finding: FindingRecord) -> None:
        from fuzzproto.report.bundle import bundle

        folder = self._folder / FINDINGS / str(finding.id)
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
        for name, content in bundle(finding, self._run).items():
            write_private(folder / name, content, 0o700 if name.endswith(".py") else 0o600)

    def _write_log(self, logged: Logged) -> None:
        """Each line gets our own time, since a device's clock is often wrong."""
        path, text = self._folder / LOG, []
        for moment, piece in logged.pieces:
            stamp = datetime.fromtimestamp(moment).isoformat(timespec="milliseconds")
            for line in harmless(piece.replace("\r", "")).splitlines(keepends=True):
                text.append(f"{stamp} {line}" if self._at_line_start else line)
                self._at_line_start = line.endswith("\n")
        with suppress(FileNotFoundError):
            if path.stat().st_size > _LARGEST_LOG:
                path.replace(path.with_suffix(".log.1"))
        path.touch(0o600)
        with path.open("a", encoding="utf-8") as file:
            file.writelines(text)

    def _if_room(self, write: Callable[..., None], *arguments: object) -> None:
        try:
            if not self.writer.is_full:
                write(*arguments)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self.writer.spend_reserve()
