"""Writes run.db."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.session.case import case_to_json
from fuzzproto.session.dump import dump_sessions
from fuzzproto.store import schema
from fuzzproto.store.campaign import TABLE_OF, Row, Trial, TrialStats
from fuzzproto.store.folder import check_unused, holds_run, locked, write_private
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import Batch, Discovery, Ending, Finding, Hits, Merged, Run, SolverStats

_RESERVE, _RESERVE_SIZE = ".reserve", 1 << 20
_PUT_FINDING = "INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?)"
_ADD_TALLY = (
    "INSERT INTO tallies VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (session, leg, heuristic, outcome) DO UPDATE SET cases = cases + excluded.cases"
)
_ADD_RULE = "INSERT INTO rules VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET cases = cases + excluded.cases"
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

    def add_batch(self, batch: Batch) -> None:
        letters = "".join(map(schema.LETTERS.__getitem__, batch.outcomes))
        began = batch.times[0] if batch.times else 0.0
        run, learned = self.run, batch.learned
        reached, found = max(run.reached, learned.reached), Discovery(batch.seconds, run.cases + batch.tallies.total())
        row = (batch.first + 1, batch.seconds, began, letters, schema.pack_times(batch.times), batch.made)
        transitions = [
            (source, session + 1, leg + 1, state, cases)
            for (source, session, leg, state), cases in learned.transitions.items()
        ]
        sink_fields = [aim for aim in learned.sink_fields if aim not in run.sink_fields]
        tallies = [(cell.session + 1, cell.leg + 1, *cell[2:], cases) for cell, cases in batch.tallies.items()]
        transcripts = [
            (number + 1, client, schema.pack_packets(packets))
            for number, (client, packets) in batch.transcripts.items()
        ]
        self._write(
            ("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [(*row, batch.planned, reached)]),
            (
                "INSERT INTO corpus VALUES (?, ?, ?)",
                [(*found, json.dumps(case_to_json(case))) for case in learned.kept],
            ),
            (_ADD_TRANSITION, transitions),
            ("INSERT INTO aims VALUES (?, ?, ?, ?)", [(aim.session + 1, aim.leg + 1, *aim[2:]) for aim in sink_fields]),
            (_ADD_TALLY, tallies),
            (_ADD_RULE, list(batch.rules.items())),
            ("INSERT INTO transcripts VALUES (?, ?, ?)", transcripts * (not self.is_full)),
        )
        run.discoveries += [found] * len(learned.kept)
        run.transitions.update(learned.transitions)
        run.sink_fields += sink_fields
        run.planned = batch.planned
        run.coverage.add(batch.seconds, reached)
        run.tallies.update(batch.tallies)
        run.rules.update(batch.rules)
        run.seconds, run.next_case = batch.seconds, batch.first + len(letters)
        run.progress.add(run.seconds, run.cases)

    def add_effort(self, solver_stats: SolverStats) -> None:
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
            self._write(*statements)

    def put_finding(self, finding: Finding) -> None:
        self._write((_PUT_FINDING, [schema.finding_row(finding)]))
        self.run.failures[finding.id] = finding

    def count_hits(self, hits: Hits) -> None:
        self._write(("UPDATE findings SET hits = ? WHERE id = ?", [hits[::-1]]))
        self.run.failures[hits.finding] = replace(self.run.failures[hits.finding], hits=hits.hits)

    def merge(self, merged: Merged) -> None:
        self._write(
            (_PUT_FINDING, [schema.finding_row(merged.kept)]), ("DELETE FROM findings WHERE id = ?", [(merged.gone,)])
        )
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
            row = (json.dumps(asdict(run.setup)), dump_sessions(run.sessions))
            database.execute("INSERT INTO run VALUES (?, ?, '')", row)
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
            yield RunWriter(run, database)
    except sqlite3.Error as error:
        raise JobError(
            f"cannot write {path}: {error}; what was stored before is kept. Free some space, and go on with --resume"
        ) from None
    finally:
        with suppress(OSError):
            reserve.unlink()
