"""Keeps a run folder up to date with what a worker reports: the database first, then the files made from it."""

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
from fuzzproto.store.folder import FINDINGS, LOG, PAGE, write_private
from fuzzproto.store.records import Batch, Finding, Hits, Logged, Merged, SolverStats
from fuzzproto.store.writer import RunWriter
from fuzzproto.triage.baseline import Known, known_among

_LARGEST_LOG = 100 << 20
_PAGE_SHARE = 0.01  # of the time, at most


class Scribe:
    def __init__(self, writer: RunWriter, baseline: Sequence[Known], tell: Callable[[Finding | Merged], None]) -> None:
        self.writer, self.run = writer, writer.run
        self._baseline, self._tell, self._folder = baseline, tell, Path(writer.run.folder)
        self._page_due = 0.0
        self._at_line_start = True

    def catch_up(self) -> None:
        """Writes what a kill may have cut short."""
        for finding in self.run.findings:
            self._if_room(self._write_bundle, finding)

    def take(self, event: object) -> None:
        writer = self.writer
        match event:
            case Batch():
                writer.add_batch(event)
            case SolverStats():
                writer.add_effort(event)
            case Hits():
                writer.count_hits(event)
            case Logged():
                self._if_room(self._write_log, event)
            case Merged():
                writer.merge(event)
                shutil.rmtree(self._folder / FINDINGS / str(event.gone), ignore_errors=True)
                self._if_room(self._write_bundle, event.kept)
                self._tell(event)
            case Finding():
                before = self.run.failures.get(event.id)
                writer.put_finding(event)
                if event.confirmed:
                    self._if_room(self._write_bundle, event)
                if before is None or before.confirmed != event.confirmed:
                    self._tell(event)
        if time.monotonic() >= self._page_due:
            self.write_page(live=True)

    def write_page(self, live: bool) -> None:
        from fuzzproto.report.html import REFRESH_SECONDS, html

        started = time.monotonic()
        analysis = analysis_for_page(self.run) if not live and self.run.side is Side.SERVER else None
        page = html(self.run, known_among(self.run.findings, self._baseline), analysis, live)
        self._if_room(write_private, self._folder / PAGE, page.encode())
        self._page_due = started + min(
            60.0, max(REFRESH_SECONDS, (time.monotonic() - started) / _PAGE_SHARE * bool(self._page_due))
        )

    def _write_bundle(self, finding: Finding) -> None:
        from fuzzproto.report.bundle import bundle

        folder = self._folder / FINDINGS / str(finding.id)
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
        for name, content in bundle(finding, self.run).items():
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
