"""Reads run.db, also while a run writes to it."""

import json
import sqlite3
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from fuzzproto.errors import JobError
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import Packet
from fuzzproto.session.load import load_sessions
from fuzzproto.store import schema
from fuzzproto.store.records import Cell, Ending, Heard, Run, Setup

_OUTCOMES = {letter: outcome for outcome, letter in schema.LETTERS.items()}


class Sent(NamedTuple):
    number: int
    time: float
    outcome: Outcome | None  # None if it was skipped


class Played(NamedTuple):
    number: int
    outcome: Outcome
    client: str
    packed: bytes | None

    def heard(self) -> Heard:
        return Heard(self.client, schema.unpack_packets(self.packed) if self.packed else ())


def played_cases(folder: Path) -> Iterator[Played]:
    """A stretch at a time, so that a run that is going on can write in between."""
    done = 0
    while True:
        with _reading(folder) as (database, _):
            query = "SELECT rowid, first_case, outcomes FROM batches WHERE rowid > ? ORDER BY rowid LIMIT 20"
            if not (batches := database.execute(query, (done,)).fetchall()):
                return
            done, span = batches[-1][0], (batches[0][1], batches[-1][1] + len(batches[-1][2]))
            rows = database.execute("SELECT * FROM transcripts WHERE case_number BETWEEN ? AND ?", span)
            transcripts = {number: (client, packed) for number, client, packed in rows}
        for _, first, letters in batches:
            for number, letter in enumerate(letters, first):
                if outcome := _OUTCOMES.get(letter):
                    yield Played(number - 1, outcome, *transcripts.get(number, ("", None)))


def read_run(folder: Path) -> Run:
    with _reading(folder) as (database, path):
        setup, sessions, ended = database.execute("SELECT setup, sessions, ended FROM run").fetchone()
        tallies = Counter(
            {
                Cell(session - 1, leg - 1, heuristic, Outcome(outcome)): cases
                for session, leg, heuristic, outcome, cases in database.execute("SELECT * FROM tallies")
            }
        )
        findings = map(schema.row_finding, database.execute("SELECT * FROM findings ORDER BY id"))
        run = Run(
            str(path.parent),
            Setup(**json.loads(setup)),
            load_sessions(sessions.encode(), str(path)),
            tallies,
            Counter(dict(database.execute("SELECT * FROM rules"))),
            {finding.id: finding for finding in findings},
            ended=Ending(ended) if ended else None,
        )
        played = 0
        sizes = "SELECT seconds, length(outcomes), length(replace(outcomes, '-', '')) FROM batches ORDER BY rowid"
        for run.seconds, numbered, cases in database.execute(sizes):
            run.next_case, played = run.next_case + numbered, played + cases
            run.progress.add(run.seconds, played)
        return run


def sent_around(folder: Path, moment: float, before: int, after: int) -> list[Sent]:
    """So many of the cases that began up to a moment, and after it."""
    with _reading(folder) as (database, _):
        earlier = _played(database, "began <= ? ORDER BY rowid DESC", moment, before, moment)
        later = _played(database, "began > ? ORDER BY rowid", moment, after, None)
    sent = sorted(earlier + later)
    count = sum(item.time <= moment for item in sent)
    return sent[max(0, count - before) : count + after]


def sent_case(folder: Path, number: int) -> tuple[Sent | None, tuple[Packet, ...]]:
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


def _unpacked(first: int, _: float, began: float, letters: str, times: bytes) -> Iterator[Sent]:
    for number, (letter, time) in enumerate(zip(letters, schema.unpack_times(began, times), strict=True), first - 1):
        yield Sent(number, time, _OUTCOMES[letter])


@contextmanager
def _reading(folder: Path) -> Iterator[tuple[sqlite3.Connection, Path]]:
    path = folder if folder.name == schema.FILE_NAME else folder / schema.FILE_NAME
    if not path.is_file():
        raise JobError(
            f"{folder} is not a run folder: it has no {schema.FILE_NAME}; give the folder that 'fuzzproto fuzz' made"
        )
    try:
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
    except (sqlite3.Error, zlib.error, struct.error, ValueError, KeyError, TypeError, AttributeError) as error:
        raise JobError(f"cannot read {path}, which may be damaged: {error}") from None
