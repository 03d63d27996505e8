"""The transactions in a capture, whether fuzzproto or another tool produced the traffic."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

from fuzzproto.analyze.transactions import (
    FieldValues,
    Transaction,
    TransactionDetails,
    TransactionSource,
    modelled_fields,
    split,
)
from fuzzproto.capture.flow import Flow
from fuzzproto.extend.model import Model
from fuzzproto.infer.tokenize import Tokenizer
from fuzzproto.replay.beacons import Beacons, TransactionId
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.message_end import label_of
from fuzzproto.session.model import Kind, Side, TransportType, port_of
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.text import escaped

_MOST_LEGS, _MOST_LEAVES = 12, 100  # limits on the fields that are inferred for an unknown protocol


class _CapturedTransaction(NamedTuple):
    id: TransactionId
    client: str
    messages: list[TranscriptEntry]
    flow: Flow


def beacons_to(port: int, flows: Sequence[Flow]) -> Beacons:
    beacons = Beacons()
    for turn in (turn for flow in flows if flow.transport is TransportType.UDP for turn in flow.turns):
        if port_of(turn.dst) == str(port):
            beacons.add(turn.data)
    return beacons


def capture_source(
    flows: Sequence[Flow], port: int, model: Model | None, beacons: tuple[int, Beacons] | None, side: Side | None
) -> TransactionSource:
    """`flows` are those of one service. Unless `side` is given, it is the one that most failures point to."""
    is_keyed = model and flows[0].transport is TransportType.UDP and model.key(flows[0].turns[0].data) is not None
    beacon_port, seen_beacons = beacons or (None, None)
    exchanges = list(_by_key(flows, port, model) if model and is_keyed else _by_connection(flows, model))
    outcomes = [_outcome(exchange, model, seen_beacons) for exchange in exchanges]
    suspected = Counter(map(_suspected_side, exchanges, outcomes))
    side = side or (Side.CLIENT if suspected[Side.CLIENT] > suspected[Side.SERVER] else Side.SERVER)
    tokenizer = cache(lambda: Tokenizer(flows))

    def details(exchange: _CapturedTransaction) -> TransactionDetails:
        fields = (
            modelled_fields(exchange.messages, model, side)
            if model
            else _inferred_fields(exchange.flow, side, tokenizer)
        )
        beacon = None if seen_beacons is None else seen_beacons.of(exchange.id)
        return TransactionDetails(str(exchange.id), exchange.client, exchange.messages, fields, beacon=beacon)

    transactions = [
        Transaction(number, outcome, partial(details, exchange))
        for number, (exchange, outcome) in enumerate(zip(exchanges, outcomes, strict=True), 1)
    ]
    return TransactionSource(transactions, flows[0].transport, port, side, model, beacon_port)


def _by_connection(flows: Sequence[Flow], model: Model | None) -> Iterator[_CapturedTransaction]:
    for flow in flows:
        messages = split((TranscriptEntry(1, turn.sender, turn.data) for turn in flow.turns), model, flow.transport)
        if messages:
            yield _CapturedTransaction(TransactionId(None, int(port_of(flow.client))), flow.client, messages, flow)


def _by_key(flows: Sequence[Flow], port: int, model: Model) -> Iterator[_CapturedTransaction]:
    """Groups datagrams by the model's transaction id.

    A broadcast belongs to no one flow, so the ports tell the sender. An answer without a request is left out.
    """
    exchanges: dict[tuple[bytes | None, str], _CapturedTransaction] = {}
    turns = [(turn, flow) for flow in flows for turn in flow.turns]
    for turn, flow in sorted(turns, key=lambda each: each[0].frames):
        from_server, to_server = (port_of(end) == str(port) for end in (turn.src, turn.dst))
        sender = turn.sender if from_server == to_server else Side.SERVER if from_server else Side.CLIENT
        client = "" if model.client_port else turn.src if sender is Side.CLIENT else turn.dst  # short ids collide
        transaction_id = model.key(turn.data)
        key = transaction_id, client
        if key not in exchanges and sender is Side.CLIENT:
            exchanges[key] = _CapturedTransaction(TransactionId(transaction_id), turn.src, [], flow)
        if key in exchanges:
            exchanges[key].messages.append(TranscriptEntry(1, sender, turn.data))
    return iter(exchanges.values())


def _outcome(exchange: _CapturedTransaction, model: Model | None, beacons: Beacons | None) -> Outcome:
    said: list[tuple[Literal["client", "server"], bytes]] = [
        ("client" if sender is Side.CLIENT else "server", data) for _, sender, data, _ in exchange.messages
    ]
    outcome = Outcome((model or Model()).outcome(said))
    is_unproven = outcome is Outcome.SUCCEEDED and beacons is not None and beacons.of(exchange.id) is None
    return Outcome.UNPROVEN if is_unproven else outcome


def _suspected_side(exchange: _CapturedTransaction, outcome: Outcome) -> Side | None:
    last = exchange.messages[-1].sender
    return {Outcome.UNPROVEN: Side.SERVER, Outcome.UNANSWERED: last, Outcome.REJECTED: last.other}.get(outcome)


def _inferred_fields(flow: Flow, side: Side, tokenizer: Callable[[], Tokenizer]) -> list[FieldValues]:
    """Fields for a protocol without a model: text is named by the label before it, and the rest by its offset."""
    shortened = Flow(flow.transport, flow.client, flow.server, flow.turns[:_MOST_LEGS])
    legs = [leg for leg in tokenizer().session(shortened).legs if leg.sender is side]
    found = []
    for number, flat in enumerate(map(FlatMessage, legs[:_MOST_LEGS]), 1):
        name = f"the {side}'s message {number}"
        values = [(name, flat.recorded)]
        for at, leaf in enumerate(flat.leaves[:_MOST_LEAVES]):
            label = escaped(label_of(flat, at).strip()) if leaf.is_text else ""
            label = label if label.endswith(("=", ":")) else ""
            if leaf.kind is not Kind.DELIMITER:
                values.append(
                    (f'the text after "{label}"' if label else f"offset {flat.offsets[at]} of {name}", leaf.data)
                )
        found.append(FieldValues(None, values))
    return found
