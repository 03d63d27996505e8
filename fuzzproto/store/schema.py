"""The tables of run.db, and the packing of their blobs. docs/reference/run-folder.md describes the format."""

import json
import struct
import zlib
from collections.abc import Sequence
from itertools import starmap

from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import ChannelEvent, Transcript, TranscriptEntry
from fuzzproto.session.model import ChannelAction, Side
from fuzzproto.store import campaign

VERSION = 2  # to version 1 it adds tables, and keys in the JSON; their readers fill those in
FILE_NAME = "run.db"
APPLICATION_ID = int.from_bytes(b"fzpr")
LETTERS: dict[Outcome | None, str] = {
    Outcome.SUCCEEDED: "s",
    Outcome.REJECTED: "j",
    Outcome.UNANSWERED: "u",
    Outcome.CLOSED: "c",
    Outcome.RESET: "r",
    Outcome.REFUSED: "f",
    Outcome.HUNG: "H",
    Outcome.CRASHED: "C",
    Outcome.UNPROVEN: "p",
    Outcome.UNREACHED: "n",
    None: "-",  # skipped
}
ADDED_TABLES = """
CREATE TABLE IF NOT EXISTS warnings (text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS untested (session INTEGER NOT NULL, leg INTEGER NOT NULL, reason TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS checks (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS fields (
    session INTEGER, leg INTEGER, token INTEGER, heuristic TEXT, cases INTEGER NOT NULL,
    PRIMARY KEY (session, leg, token, heuristic)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS code_coverage (totals TEXT NOT NULL);
"""
TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE run (setup TEXT NOT NULL, sessions TEXT NOT NULL, ended TEXT NOT NULL);
CREATE TABLE batches (
    first_case INTEGER NOT NULL, seconds REAL NOT NULL, began REAL NOT NULL, outcomes TEXT NOT NULL,
    times BLOB NOT NULL, cases BLOB NOT NULL, planned INTEGER NOT NULL, reached INTEGER NOT NULL
);
CREATE TABLE corpus (seconds REAL NOT NULL, after_cases INTEGER NOT NULL, details TEXT NOT NULL);
CREATE TABLE transitions (
    source TEXT, session INTEGER, leg INTEGER, state TEXT, cases INTEGER NOT NULL, UNIQUE (source, session, leg, state)
);
CREATE TABLE aims (session INTEGER, leg INTEGER, token INTEGER, call TEXT, UNIQUE (session, leg, token, call));
CREATE TABLE solver (attempts INTEGER, lost INTEGER, tried INTEGER, solved INTEGER, confirmed INTEGER);
CREATE TABLE tallies (
    session INTEGER, leg INTEGER, heuristic TEXT, outcome TEXT, cases INTEGER NOT NULL,
    PRIMARY KEY (session, leg, heuristic, outcome)
) WITHOUT ROWID;
CREATE TABLE rules (name TEXT PRIMARY KEY, cases INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE findings (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, signature TEXT NOT NULL, confirmed INTEGER NOT NULL,
    hits INTEGER NOT NULL, details TEXT NOT NULL, packets BLOB NOT NULL
);
CREATE TABLE transcripts (case_number INTEGER PRIMARY KEY, client TEXT NOT NULL, packets BLOB NOT NULL);
{ADDED_TABLES}{campaign.TABLES}"""


def pack_packets(packets: Transcript) -> bytes:
    rows = [(number, sender, data.hex(), *(event or ())) for number, sender, data, event in packets]
    return zlib.compress(json.dumps(rows).encode(), 1)


def unpack_packets(packed: bytes) -> tuple[TranscriptEntry, ...]:
    return tuple(starmap(_transcript_entry, json.loads(zlib.decompress(packed))))


def _transcript_entry(
    number: int, sender: str, data: str, action: str = "", datagrams: bool = False, port: int = 0
) -> TranscriptEntry:
    event = ChannelEvent(ChannelAction(action), datagrams, port) if action else None
    return TranscriptEntry(number, Side(sender), bytes.fromhex(data), event)


def pack_times(times: Sequence[float]) -> bytes:
    """Milliseconds after the first."""
    return struct.pack(f"<{len(times)}i", *[round((time - times[0]) * 1000) for time in times])


def unpack_times(began: float, packed: bytes) -> list[float]:
    return [began + offset / 1000 for (offset,) in struct.iter_unpack("<i", packed)]
