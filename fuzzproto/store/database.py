"""Writes and reads run.db. docs/run-folder.md describes the tables."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.execute.executor import FailureKind
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import case_from_json, case_to_json
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from fuzzproto.store.records import Batch, Cell, Finding, Run, Setup

VERSION = 1
FILE_NAME = "run.db"

_APPLICATION_ID = int.from_bytes(b"fzpr")
_LETTERS = dict(zip(Outcome, "sjucrfHC", strict=True))
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE run (setup TEXT NOT NULL, sessions TEXT NOT NULL, ended TEXT NOT NULL);
CREATE TABLE batches (first_case INTEGER NOT NULL, seconds REAL NOT NULL, outcomes TEXT NOT NULL);
CREATE TABLE tallies (
    session INTEGER, leg INTEGER, heuristic TEXT, outcome TEXT, cases INTEGER NOT NULL,
    PRIMARY KEY (session, leg, heuristic, outcome)
) WITHOUT ROWID;
CREATE TABLE findings (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, signature TEXT NOT NULL, confirmed INTEGER NOT NULL,
    case_number INTEGER NOT NULL, cases TEXT NOT NULL, output TEXT NOT NULL, hits INTEGER NOT NULL
);
"""


def check_unused(folder: Path) -> None:
    if (folder / FILE_NAME).exists():
        raise JobError(f"{folder} already holds a run, which is never overwritten; choose another --out")
    if folder.exists() and not folder.is_dir():
        raise JobError(f"{folder} is a file, and a run needs a folder; choose another --out")


class RunWriter:
    """Keeps a `Run` and its database in step. Each call is one transaction."""

    def __init__(self, run: Run, database: sqlite3.Connection) -> None:
        self.run, self._database = run, database

    def add_batch(self, batch: Batch) -> None:
        letters = "".join(map(_LETTERS.__getitem__, batch.outcomes))
        rows = [
            (cell.session + 1, cell.leg + 1, cell.heuristic, cell.outcome.value, cases)
            for cell, cases in batch.tallies.items()
        ]
        with self._database as database:
            database.execute("INSERT INTO batches VALUES (?, ?, ?)", (batch.first + 1, batch.seconds, letters))
            database.executemany(
                "INSERT INTO tallies VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (session, leg, heuristic, outcome) DO UPDATE SET cases = cases + excluded.cases",
                rows,
            )
        self.run.tallies.update(batch.tallies)
        self.run.seconds = batch.seconds

    def put_finding(self, finding: Finding) -> None:
        cases = json.dumps([case_to_json(case) for case in finding.cases])
        row = (
            finding.id,
            finding.kind.value,
            finding.signature,
            finding.confirmed,
            finding.number + 1,
            cases,
            finding.output,
            finding.hits,
        )
        with self._database as database:
            database.execute("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.run.failures[finding.id] = finding

    def end(self, reason: str) -> None:
        with self._database as database:
            database.execute("UPDATE run SET ended = ?", (reason,))
        self.run.ended = reason


@contextmanager
def create_run(run: Run) -> Iterator[RunWriter]:
    folder = Path(run.folder)
    path = folder / FILE_NAME
    check_unused(folder)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise JobError(f"cannot create {path}: {error.strerror}; choose another --out") from None
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            database.executescript(f"BEGIN; {_SCHEMA}")
            database.execute(
                "INSERT INTO run VALUES (?, ?, '')", (json.dumps(asdict(run.setup)), dump_sessions(run.sessions))
            )
            database.commit()
            yield RunWriter(run, database)
    except sqlite3.Error as error:
        raise JobError(f"cannot write {path}: {error}; what was stored before is kept. Free some space") from None


def read_run(folder: Path) -> Run:
    path = folder if folder.name == FILE_NAME else folder / FILE_NAME
    if not path.is_file():
        raise JobError(
            f"{folder} is not a run folder: it has no {FILE_NAME}; give the folder that 'fuzzproto fuzz' made"
        )
    try:
        # Not opened read-only: after a kill, the first reader has to roll the last transaction back.
        with closing(sqlite3.connect(path, timeout=30)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            database.execute("BEGIN")
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise JobError(f"{path} is not a fuzzproto run")
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise JobError(
                    f"{path} has format version {version}, and this fuzzproto reads up to {VERSION}; upgrade fuzzproto"
                )
            return _read(database, path)
    except (sqlite3.Error, ValueError, KeyError, TypeError, AttributeError) as error:
        raise JobError(f"cannot read {path}, which may be damaged: {error}") from None


def _read(database: sqlite3.Connection, path: Path) -> Run:
    setup, sessions, ended = database.execute("SELECT setup, sessions, ended FROM run").fetchone()
    tallies = Counter(
        {
            Cell(session - 1, leg - 1, heuristic, Outcome(outcome)): cases
            for session, leg, heuristic, outcome, cases in database.execute("SELECT * FROM tallies")
        }
    )
    failures = {
        key: Finding(
            key,
            FailureKind(kind),
            signature,
            bool(confirmed),
            number - 1,
            tuple(map(case_from_json, json.loads(cases))),
            output,
            hits,
        )
        for key, kind, signature, confirmed, number, cases, output, hits in database.execute(
            "SELECT * FROM findings ORDER BY id"
        )
    }
    seconds = database.execute("SELECT coalesce(max(seconds), 0) FROM batches").fetchone()[0]
    return Run(
        str(path.parent),
        Setup(**json.loads(setup)),
        load_sessions(sessions.encode(), str(path)),
        tallies,
        failures,
        seconds,
        ended,
    )
