"""What a campaign adds to a run's log. Each record is one row of its table."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

TABLES = """
CREATE TABLE trial (experiment TEXT NOT NULL, repeat INTEGER NOT NULL, policy TEXT NOT NULL, engines TEXT NOT NULL);
CREATE TABLE work (engine TEXT NOT NULL, first_case INTEGER NOT NULL, cases INTEGER NOT NULL);
CREATE TABLE shares (engine TEXT NOT NULL, strategy TEXT NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL);
CREATE TABLE kept (
    id INTEGER PRIMARY KEY, engine TEXT NOT NULL, parent INTEGER, size INTEGER NOT NULL, duration REAL NOT NULL,
    details TEXT NOT NULL
);
CREATE TABLE discoveries (
    seconds REAL NOT NULL, engine TEXT NOT NULL, kept INTEGER, places TEXT NOT NULL, new_places INTEGER NOT NULL
);
CREATE TABLE dispatches (seconds REAL NOT NULL, engine TEXT NOT NULL, kept INTEGER NOT NULL);
CREATE TABLE events (seconds REAL NOT NULL, engine TEXT NOT NULL, event TEXT NOT NULL, detail TEXT NOT NULL);
CREATE TABLE passes (kept INTEGER NOT NULL, pass TEXT NOT NULL, result TEXT NOT NULL);
"""


class Trial(NamedTuple):
    """One repeat of one experiment."""

    experiment: str
    repeat: int
    policy: str
    engines: str  # their names, as JSON


class WorkRow(NamedTuple):
    engine: str
    first_case: int
    cases: int


class LeaseRow(NamedTuple):
    """Cases of a strategy that have been played."""

    engine: str
    strategy: str
    start: int
    stop: int


class KeptRow(NamedTuple):
    id: int
    engine: str
    parent: int | None
    size: int
    duration: float
    details: str


class CoverageRow(NamedTuple):
    seconds: float
    engine: str
    kept: int | None  # None for starting up, and for the recording
    points: str  # edges, blocks or states that the engine lacked, as JSON
    new_points: int


class Dispatch(NamedTuple):
    seconds: float
    engine: str
    kept: int


class EventKind(StrEnum):
    PLACED = "placed"
    STARTED = "started"
    NOTE = "note"
    LOST = "lost"
    ENDED = "ended"


class EngineEvent(NamedTuple):
    seconds: float
    engine: str
    event: str
    detail: str


class PassResult(NamedTuple):
    kept: int
    name: str
    result: str


Row = Trial | WorkRow | LeaseRow | KeptRow | CoverageRow | Dispatch | EngineEvent | PassResult
TABLE_OF: dict[type[Row], str] = {
    Trial: "trial",
    WorkRow: "work",
    LeaseRow: "shares",
    KeptRow: "kept",
    CoverageRow: "discoveries",
    Dispatch: "dispatches",
    EngineEvent: "events",
    PassResult: "passes",
}


def rows_in(database: sqlite3.Connection) -> Iterator[Row]:
    for kind, table in TABLE_OF.items():
        order = "" if kind is KeptRow else " ORDER BY rowid"
        yield from map(kind._make, database.execute(f"SELECT * FROM {table}{order}"))


@dataclass(slots=True)
class EngineStats:
    """Of one engine."""

    cases: int = 0
    reached: int = 0
    first: int = 0  # points that its own cases reached before any other
    received: int = 0  # cases
    taught: int = 0  # points that it owes to those
    losses: int = 0
    growth: list[tuple[float, int]] = field(default_factory=lambda: [(0.0, 0)])


class TrialStats:
    """What reports need of the rows."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.engines = defaultdict(EngineStats, {name: EngineStats() for name in json.loads(trial.engines)})
        self._makers: dict[int | None, str] = {}

    def count(self, row: Row) -> None:
        match row:
            case WorkRow(engine, _, cases):
                self.engines[engine].cases += cases
            case KeptRow():
                self._makers[row.id] = row.engine
            case CoverageRow(seconds, engine, kept, points, new_points):
                engine_stats, gained = self.engines[engine], len(json.loads(points))
                engine_stats.reached += gained
                engine_stats.first += new_points if self._makers.get(kept) == engine else 0
                engine_stats.taught += gained if self._makers.get(kept, engine) != engine else 0
                engine_stats.growth.append((seconds, engine_stats.reached))
            case Dispatch(_, engine):
                self.engines[engine].received += 1
            case EngineEvent(_, engine, EventKind.LOST) if engine in self.engines:
                self.engines[engine].losses += 1
