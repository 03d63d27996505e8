"""Writes run.db."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from fuzzproto.coverage.records import CoverageTotals
from fuzzproto.errors import JobError
from fuzzproto.replay.reach import Untested
from fuzzproto.session.case import case_to_json
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.text import harmless
from fuzzproto.solve.records import SolverStats
from fuzzproto.store import schema
from fuzzproto.store.campaign import TABLE_OF, Row, Trial, TrialStats
from fuzzproto.store.findings import finding_row
from fuzzproto.store.folder import check_unused, holds_run, locked, write_private
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import Discovery, Ending, FieldKey, Run, StatsUpdate
from fuzzproto.store.setup import setup_to_json
from fuzzproto.triage.finding import FindingRecord, Hits, Merged

_RESERVE, _RESERVE_SIZE = ".reserve", 1 << 20
_MOST_WARNINGS = 100
_PUT_FINDING = "INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?)"
_ADD_TALLY = (
    "INSERT INTO tallies VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (session, leg, heuristic, outcome) DO UPDATE SET cases = cases + excluded.cases"
)
_ADD_FIELD = (
    "INSERT INTO fields VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (session, leg, token, heuristic) DO UPDATE SET cases = cases + excluded.cases"
)
_ADD_WARNING = "INSERT INTO warnings VALUES (?)"
_ADD_RULE = "INSERT INTO rules VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET cases = cases + excluded.cases"
_ADD_SINK_FIELD = "INSERT INTO aims VALUES (?, ?, ?, ?)"
_ADD_TRANSITION = (
    "INSERT INTO transitions VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (source, session, leg, state) DO UPDATE SET cases = cases + excluded.cases"
)

_Statement = tuple[str, Iterable[Sequence[object]]]


class RunWriter:
    """Keeps a `Run` and its database in step. Each call is one transaction."""

    def __init__(self, run: Run, database: sqlite3.Connection) -> None:
        self.run, self._database = run, database
        self.is_full = False  # the reserve has been spent, so the run has to stop
        self._deferred: list[_Statement] | None = None

    def add_stats(self, update: StatsUpdate) -> None:
        run, kept = self.run, update.discoveries.kept
        letters = "".join(map(schema.LETTERS.__getitem__, update.outcomes))
        reached = max(run.reached, update.feedback.reached)
        found = Discovery(update.seconds, run.cases + update.tallies.total())
        began = update.times[0] if update.times else 0.0
        row = (update.first + 1, update.seconds, began, letters, schema.pack_times(update.times), update.packed_cases)
        transitions = [
            (source, session + 1, leg + 1, state, cases)
            for (source, session, leg, state), cases in update.feedback.transitions.items()
        ]
        sink_fields = [each for each in update.discoveries.sink_fields if each not in run.sink_fields]
        tallies = [
            (key.session + 1, key.leg + 1, key.heuristic, key.outcome, cases) for key, cases in update.tallies.items()
        ]
        fields = [(session + 1, leg + 1, *rest, cases) for (session, leg, *rest), cases in update.fields.items()]
        transcripts = [
            (number + 1, client, schema.pack_packets(packets))
            for number, (client, packets) in update.transcripts.items()
            if not self.is_full
        ]
        self._write(
            ("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [(*row, update.planned, reached)]),
            ("INSERT INTO corpus VALUES (?, ?, ?)", [(*found, json.dumps(case_to_json(case))) for case in kept]),
            (_ADD_TRANSITION, transitions),
            (_ADD_SINK_FIELD, [(each.session + 1, each.leg + 1, each.token, each.call) for each in sink_fields]),
            (_ADD_TALLY, tallies),
            (_ADD_FIELD, fields),
            (_ADD_RULE, list(update.rules.items())),
            ("INSERT INTO transcripts VALUES (?, ?, ?)", transcripts),
        )
        run.discoveries += [found] * len(kept)
        run.transitions.update(update.feedback.transitions)
        run.sink_fields += sink_fields
        run.planned = update.planned
        run.coverage.add(update.seconds, reached)
        run.tallies.update(update.tallies)
        run.fields.update({FieldKey(*key): cases for key, cases in update.fields.items()})
        run.rules.update(update.rules)
        run.last_case_time = update.times[-1] if update.times else run.last_case_time
        run.seconds, run.next_case = update.seconds, update.first + len(letters)
        run.progress.add(run.seconds, run.cases)

    def add_solver_stats(self, solver_stats: SolverStats) -> None:
        total = SolverStats.total((self.run.solver_stats, solver_stats))
        self._write(("DELETE FROM solver", [()]), ("INSERT INTO solver VALUES (?, ?, ?, ?, ?)", [total]))
        self.run.solver_stats = total

    def add_rows(self, rows: Sequence[Row]) -> None:
        assert self.run.trial_stats
        self._write(*map(_insertion, rows))
        for row in rows:
            self.run.trial_stats.count(row)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Makes one transaction of the calls meanwhile, also of those before an error."""
        self._deferred = statements = list[_Statement]()
        try:
            yield
        finally:
            self._deferred = None
            if statements:
                self._write(*statements)

    def add_warning(self, text: str) -> None:
        text = harmless(text)
        if text not in self.run.warnings and len(self.run.warnings) < _MOST_WARNINGS:
            self._write((_ADD_WARNING, [(text,)]))
            self.run.warnings.append(text)

    def put_untested(self, untested: Sequence[Untested]) -> None:
        rows = [(each.session + 1, each.leg + 1, each.reason) for each in untested]
        self._write(("DELETE FROM untested", [()]), ("INSERT INTO untested VALUES (?, ?, ?)", rows))
        self.run.untested = list(untested)

    def add_checks(self, names: Sequence[str]) -> None:
        new = [name for name in names if name not in self.run.checks]
        self._write(("INSERT INTO checks VALUES (?)", [(name,) for name in new]))
        self.run.checks += new

    def put_code_coverage(self, totals: CoverageTotals) -> None:
        row = (json.dumps(msgspec.to_builtins(totals)),)
        self._write(("DELETE FROM code_coverage", [()]), ("INSERT INTO code_coverage VALUES (?)", [row]))
        self.run.code_coverage = totals

    def put_finding(self, finding: FindingRecord) -> None:
        self._write((_PUT_FINDING, [finding_row(finding)]))
        self.run.failures[finding.id] = finding

    def count_hits(self, hits: Hits) -> None:
        self._write(("UPDATE findings SET hits = ? WHERE id = ?", [(hits.hits, hits.finding)]))
        self.run.failures[hits.finding] = replace(self.run.failures[hits.finding], hits=hits.hits)

    def merge(self, merged: Merged) -> None:
        self._write((_PUT_FINDING, [finding_row(merged.kept)]), ("DELETE FROM findings WHERE id = ?", [(merged.gone,)]))
        self.run.failures[merged.kept.id] = merged.kept
        del self.run.failures[merged.gone]

    def end(self, reason: Ending | None) -> None:
        self._write(("UPDATE run SET ended = ?", [(reason or "",)]))
        self.run.ended = reason

    def spend_reserve(self) -> None:
        """Makes room for what is still on its way."""
        self.is_full = True
        Path(self.run.folder, _RESERVE).unlink(missing_ok=True)

    def _write(self, *statements: _Statement) -> None:
        if self._deferred is not None:
            self._deferred += statements
            return
        try:
            with self._database as database:
                for statement in statements:
                    database.executemany(*statement)
        except sqlite3.OperationalError as error:
            if self.is_full or error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
            self.spend_reserve()
            self._write(*statements)


def _insertion(row: Row) -> _Statement:
    return f"INSERT INTO {TABLE_OF[type(row)]} VALUES ({', '.join('?' * len(row))})", [row]


@contextmanager
def create_run(run: Run, trial: Trial | None = None) -> Iterator[RunWriter]:
    folder = Path(run.folder)
    check_unused(folder)
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(schema.TABLES)
        with database:
            row = (setup_to_json(run.setup), dump_sessions(run.sessions))
            database.execute("INSERT INTO run VALUES (?, ?, '')", row)
            database.executemany(_ADD_WARNING, [(text,) for text in run.warnings])
            if trial:
                database.executemany(*_insertion(trial))
                run.trial_stats = TrialStats(trial)
        content = database.serialize()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise JobError(f"cannot create {folder}: {error.strerror}; choose another --out") from None
    with locked(folder):
        if holds_run(folder):
            raise JobError(f"another fuzzproto has just made a run in {folder}; choose another --out")
        try:
            write_private(folder / schema.FILE_NAME, content)
        except OSError as error:
            raise JobError(f"cannot write to {folder}: {error.strerror}; choose another --out") from None
        with _writing(run) as writer:
            yield writer


@contextmanager
def reopen_run(folder: Path) -> Iterator[RunWriter]:
    folder = Path(read_run(folder).folder)  # for its errors, which say more than the lock's would
    with locked(folder), _writing(read_run(folder)) as writer:
        yield writer


@contextmanager
def _writing(run: Run) -> Iterator[RunWriter]:
    path, reserve = Path(run.folder, schema.FILE_NAME), Path(run.folder, _RESERVE)
    try:
        with suppress(OSError):  # if there is no room even for this, the next write says so
            write_private(reserve, bytes(_RESERVE_SIZE))
        with closing(sqlite3.connect(path, timeout=30)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            database.executescript(f"BEGIN; {schema.ADDED_TABLES} PRAGMA user_version = {schema.VERSION}; COMMIT;")
            yield RunWriter(run, database)
    except sqlite3.Error as error:
        raise JobError(
            f"cannot write {path}: {error}; what was stored before is kept. Free some space, and go on with --resume"
        ) from None
    finally:
        with suppress(OSError):
            reserve.unlink()
