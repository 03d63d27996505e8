"""Reads run.db, also while a run writes to it."""

import json
import sqlite3
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from fuzzproto.coverage.records import CoverageTotals
from fuzzproto.errors import JobError
from fuzzproto.feedback.replies import Transition
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.reach import Untested
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.case import Case, case_from_json
from fuzzproto.session.load import load_sessions
from fuzzproto.solve.records import SolverStats
from fuzzproto.stages.discovery_buffer import SinkField
from fuzzproto.store import schema
from fuzzproto.store.campaign import Row, Trial, TrialStats, rows_in
from fuzzproto.store.case_codec import unpack_cases
from fuzzproto.store.findings import row_finding
from fuzzproto.store.folder import trial_folders
from fuzzproto.store.records import CaseTranscript, Discovery, Ending, FieldKey, Run, StatsKey
from fuzzproto.store.setup import setup_from_json

_OUTCOMES = {letter: outcome for outcome, letter in schema.LETTERS.items()}
_unpacked_cases = lru_cache(4)(unpack_cases)


class Sent(NamedTuple):
    number: int
    time: float
    outcome: Outcome | None  # None if it was skipped
    case: Case | int  # or its number in the plan


class _PackedCases(NamedTuple):
    first: int
    packed: bytes
    folder: Path


class PlayedCase(NamedTuple):
    number: int
    outcome: Outcome
    client: str
    packed: bytes | None
    stored: "_PackedCases"

    def case(self) -> Case | int:
        """Or its number in the plan."""
        with _damage_named(self.stored.folder):
            return _unpacked_cases(self.stored.packed)[self.number - self.stored.first]

    def transcript(self) -> CaseTranscript:
        with _damage_named(self.stored.folder):
            return CaseTranscript(self.client, schema.unpack_packets(self.packed) if self.packed else ())


def played_cases(folder: Path) -> Iterator[PlayedCase]:
    """A stretch at a time, so that a run that is going on can write in between."""
    done = 0
    while True:
        with _reading(folder) as (database, _):
            query = "SELECT rowid, first_case, outcomes, cases FROM batches WHERE rowid > ? ORDER BY rowid LIMIT 20"
            if not (batches := database.execute(query, (done,)).fetchall()):
                return
            (_, first_case, _, _), (done, last_first, last_letters, _) = batches[0], batches[-1]
            span = first_case, last_first + len(last_letters)
            rows = database.execute("SELECT * FROM transcripts WHERE case_number BETWEEN ? AND ?", span)
            transcripts = {number: (client, packed) for number, client, packed in rows}
        for _, first, letters, cases in batches:
            stored = _PackedCases(first - 1, cases, folder)
            for number, letter in enumerate(letters, first):
                if outcome := _OUTCOMES.get(letter):
                    yield PlayedCase(number - 1, outcome, *transcripts.get(number, ("", None)), stored)


def read_run(folder: Path) -> Run:
    with _reading(folder) as (database, path):
        setup, sessions, ended = database.execute("SELECT setup, sessions, ended FROM run").fetchone()
        tallies = Counter(
            {
                StatsKey(session - 1, leg - 1, heuristic, Outcome(outcome)): cases
                for session, leg, heuristic, outcome, cases in database.execute("SELECT * FROM tallies")
            }
        )
        findings = map(row_finding, database.execute("SELECT * FROM findings ORDER BY id"))
        run = Run(
            str(path.parent),
            setup_from_json(setup),
            load_sessions(sessions.encode(), str(path), is_lenient=True),  # format 1 could store a lost echo
            tallies,
            Counter(dict(database.execute("SELECT * FROM rules"))),
            {finding.id: finding for finding in findings},
            ended=Ending(ended) if ended else None,
        )
        played = 0
        sizes = "seconds, planned, reached, length(outcomes), length(replace(outcomes, '-', ''))"
        rows = database.execute(f"SELECT {sizes} FROM batches ORDER BY rowid")
        for run.seconds, run.planned, reached, numbered, cases in rows:
            run.next_case, played = run.next_case + numbered, played + cases
            run.progress.add(run.seconds, played)
            run.coverage.add(run.seconds, reached)
        run.discoveries += starmap(Discovery, database.execute("SELECT seconds, after_cases FROM corpus"))
        for source, session, leg, state, cases in database.execute("SELECT * FROM transitions ORDER BY rowid"):
            run.transitions[Transition(source, session - 1, leg - 1, state)] = cases
        sink_fields = database.execute("SELECT * FROM aims ORDER BY rowid")
        run.sink_fields += [SinkField(session - 1, leg - 1, token, call) for session, leg, token, call in sink_fields]
        run.solver_stats = SolverStats(*database.execute("SELECT * FROM solver").fetchone() or ())
        _read_added_tables(database, run)
        last = database.execute("SELECT began, times FROM batches WHERE outcomes != '' ORDER BY rowid DESC").fetchone()
        run.last_case_time = schema.unpack_times(*last)[-1] if last else None
        for row in rows_in(database):
            run.trial_stats = TrialStats(row) if isinstance(row, Trial) else run.trial_stats
            if run.trial_stats:
                run.trial_stats.count(row)
        return run


def _read_added_tables(database: sqlite3.Connection, run: Run) -> None:
    """Those that format 1 does not have."""
    present = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}

    def rows(table: str) -> list[Any]:
        """In the order in which they were stored."""
        return database.execute(f"SELECT * FROM {table} NOT INDEXED").fetchall() if table in present else []

    run.warnings += [text for (text,) in rows("warnings")]
    run.untested += [Untested(session - 1, leg - 1, reason) for session, leg, reason in rows("untested")]
    run.checks += [name for (name,) in rows("checks")]
    for session, leg, token, heuristic, cases in rows("fields"):
        run.fields[FieldKey(session - 1, leg - 1, token, heuristic)] = cases
    for (totals,) in rows("code_coverage"):
        run.code_coverage = msgspec.convert(json.loads(totals), CoverageTotals)


def read_campaign_rows(folder: Path) -> list[Row]:
    with _reading(folder) as (database, _):
        return list(rows_in(database))


def read_corpus(folder: Path) -> list[Case]:
    with _reading(folder) as (database, _):
        return [case_from_json(json.loads(details)) for (details,) in database.execute("SELECT details FROM corpus")]


def sent_around(folder: Path, moment: float, before: int, after: int) -> list[Sent]:
    """So many of the cases that began up to a moment, and after it."""
    with _reading(folder) as (database, _):
        earlier = _played(database, "began <= ? ORDER BY rowid DESC", moment, before, moment)
        later = _played(database, "began > ? ORDER BY rowid", moment, after, None)
    sent = sorted(earlier + later)
    count = sum(item.time <= moment for item in sent)
    return sent[max(0, count - before) : count + after]


def sent_case(folder: Path, number: int) -> tuple[Sent | None, tuple[TranscriptEntry, ...]]:
    with _reading(folder) as (database, _):
        rows = database.execute(
            "SELECT * FROM batches WHERE first_case <= ?1 AND ?1 < first_case + length(outcomes)", (number + 1,)
        )
        sent = next((item for row in rows for item in _unpacked(*row) if item.number == number), None)
        packets = database.execute("SELECT packets FROM transcripts WHERE case_number = ?", (number + 1,)).fetchone()
        return sent, schema.unpack_packets(packets[0]) if packets else ()


def _played(database: sqlite3.Connection, which: str, moment: float, enough: int, up_to: float | None) -> list[Sent]:
    sent: list[Sent] = []
    for row in database.execute(f"SELECT * FROM batches WHERE outcomes != '' AND {which}", (moment,)):
        sent += [item for item in _unpacked(*row) if item.outcome]
        if sum(up_to is None or item.time <= up_to for item in sent) >= enough:
            break
    return sent


def _unpacked(first: int, _: float, began: float, letters: str, times: bytes, cases: bytes, *__: int) -> Iterator[Sent]:
    rows = zip(letters, schema.unpack_times(began, times), _unpacked_cases(cases), strict=True)
    for number, (letter, time, case) in enumerate(rows, first - 1):
        yield Sent(number, time, _OUTCOMES[letter], case)


@contextmanager
def _reading(folder: Path) -> Iterator[tuple[sqlite3.Connection, Path]]:
    path = folder if folder.name == schema.FILE_NAME else folder / schema.FILE_NAME
    if not path.is_file() and (trials := trial_folders(folder)):
        raise JobError(f"{folder} holds several runs; name one of them, such as {trials[0]}")
    if not path.is_file():
        raise JobError(
            f"{folder} is not a run folder: it has no {schema.FILE_NAME}; give the folder that 'fuzzproto fuzz' made"
        )
    with _damage_named(path):  # noqa: SIM117
        # Not opened read-only: after a kill, the first reader has to roll the last transaction back.
        with closing(sqlite3.connect(path, timeout=30)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            database.execute("BEGIN")
            if database.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
                raise JobError(f"{path} is not a fuzzproto run")
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > schema.VERSION:
                raise JobError(
                    f"{path} has format version {version}, and this fuzzproto reads up to {schema.VERSION}; "
                    "upgrade fuzzproto"
                )
            yield database, path


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        sqlite3.Error,
        zlib.error,
        struct.error,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        msgspec.MsgspecError,
    ) as error:
        raise JobError(f"cannot read {path}, which may be damaged: {error}") from None
