"""The transactions of a run: one for each case that was played."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from fuzzproto.analyze.transactions import (
    FieldValues,
    Transaction,
    TransactionDetails,
    TransactionSource,
    modelled_fields,
    split,
)
from fuzzproto.extend.model import Model
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.case import Case
from fuzzproto.session.describe import describe_case, describe_token
from fuzzproto.session.model import Side, TransportType, port_of
from fuzzproto.session.render import FlatMessage, flattened_legs
from fuzzproto.store.reader import PlayedCase, played_cases
from fuzzproto.store.records import Run


def rendered(case: Case, flat_legs: Sequence[Sequence[FlatMessage]], side: Side) -> Iterator[TranscriptEntry]:
    """The messages of a case that has no transcript. Echoes keep their recorded values."""
    for number, moves in enumerate(case.connections, 1):
        for move in moves:
            yield TranscriptEntry(number, side, flat_legs[move.session][move.leg].render(move.edits))


def run_source(run: Run, case_of: Callable[[Case | int], Case], model: Model | None) -> TransactionSource:
    """`case_of` gives the case for what is stored of it."""
    transport = TransportType.UDP if run.setup.datagrams else TransportType.TCP
    if run.sessions[0].transport.is_raw:
        transport = run.sessions[0].transport
    flat_legs = flattened_legs(run.sessions)

    def edited(case: Case) -> Iterator[tuple[str, bytes]]:
        for move in case.moves:
            flat = flat_legs[move.session][move.leg]
            session = f"session {move.session + 1}, " if len(flat_legs) > 1 else ""
            for token, change in move.edits:
                name = f"{session}leg {move.leg + 1}, {describe_token(flat, token)}"
                yield name, change.apply(flat.data(token), flat.tokens[token].codec)

    def details(played: PlayedCase) -> TransactionDetails:
        case, (client, packets) = case_of(played.case()), played.transcript()
        messages = split(packets or rendered(case, flat_legs, run.side), model, transport)
        fields = modelled_fields(messages, model, run.side) if model else [FieldValues(None, list(edited(case)))]
        key = model.key(messages[0].data) if model and messages else None
        name = key.hex() if key else port_of(client) or str(played.number + 1)
        is_whole = bool(packets) and run.side is Side.CLIENT
        return TransactionDetails(
            name, client, messages, fields, case.heuristic, describe_case(case, run.sessions), None, is_whole
        )

    transactions = (
        Transaction(played.number + 1, played.outcome, partial(details, played))
        for played in played_cases(Path(run.folder))
    )
    port = port_of(run.sessions[0].server)
    is_port = port.isascii() and port.isdigit() and int(port) < 1 << 16
    return TransactionSource(transactions, transport, int(port) if is_port else 0, run.side, model, is_capture=False)
