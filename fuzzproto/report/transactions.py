"""Writes transactions as CSV or as a capture, one at a time."""

import csv
import re
from contextlib import suppress
from io import TextIOWrapper
from ipaddress import ip_address
from typing import BinaryIO

from fuzzproto.analyze.features import spelled
from fuzzproto.analyze.transactions import Transaction, TransactionSource
from fuzzproto.capture.write import PcapConversation, PcapFile, RawPcapConversation, link_type_of
from fuzzproto.report.analysis_text import transaction_json
from fuzzproto.session.model import Side, TransportType
from fuzzproto.session.text import counted, harmless

_COLUMNS = ("number", "id", "outcome", "client", "messages", "heuristic", "description", "fields")
_SPELLED_OUT = 64  # bytes
_LARGEST_CELL = 32_000  # spreadsheets take no more
# Where cells are split at semicolons, our quotes count for nothing, so one may also start after a line break.
_BEFORE_FORMULA = re.compile(r'(?<![^;\n])(?=[ "]*[=+@-])')
_UNKNOWN_PORT = 49151
_LARGEST_DATAGRAM = 65507


class CsvWriter:
    def __init__(self, stream: BinaryIO) -> None:
        self._text = TextIOWrapper(stream, "utf-8", newline="", write_through=True)
        self._rows = csv.DictWriter(self._text, _COLUMNS)
        self._rows.writeheader()

    def __call__(self, transaction: Transaction) -> None:
        values = dict.fromkeys(pair for fields in transaction.details().fields for pair in fields.values)
        fields = "; ".join(
            f"{name}={spelled(value) if len(value) <= _SPELLED_OUT else counted(len(value), 'byte')}"
            for name, value in values
        )
        row = {**transaction_json(transaction), "fields": fields}
        self._rows.writerow({column: _as_text(str(value)) for column, value in row.items()})


def _as_text(cell: str) -> str:
    """Puts an apostrophe before whatever a spreadsheet would run as a formula."""
    return _BEFORE_FORMULA.sub("'", harmless(cell))[:_LARGEST_CELL]


class PcapWriter:
    """Builds new packets from the messages, stamped with the current time."""

    def __init__(self, stream: BinaryIO, source: TransactionSource) -> None:
        self._file, self._source = PcapFile(stream, link_type_of(source.transport)), source

    def __call__(self, transaction: Transaction) -> None:
        details, source = transaction.details(), self._source
        if source.transport.is_raw:
            frames = RawPcapConversation(self._file, server=f":{source.port}")
            for message in details.messages:
                frames.send(message.sender, message.data)
            return
        client_host, client_port = self._client(details.client, transaction.number)
        host = "::1" if ":" in client_host else "127.0.0.1"
        conversations: dict[int, PcapConversation] = {}
        for number, sender, data, _ in details.messages:
            if number not in conversations:
                own = client_host, client_port if not conversations else 1024 + (client_port + number) % 64_000
                conversations[number] = PcapConversation(
                    self._file, source.transport, own, (host, source.port or _UNKNOWN_PORT)
                )
            conversations[number].send(
                sender, data if source.transport is TransportType.TCP else data[:_LARGEST_DATAGRAM]
            )
        for conversation in conversations.values():
            conversation.close()
        if details.beacon and source.beacon_port:
            ends = (client_host, _UNKNOWN_PORT), (host, source.beacon_port)
            PcapConversation(self._file, TransportType.UDP, *ends).send(Side.CLIENT, details.beacon)

    def _client(self, address: str, number: int) -> tuple[str, int]:
        host, _, port = address.rpartition(":")
        with suppress(ValueError):
            return str(ip_address(host.strip("[]").partition("%")[0])), int(port)
        model = self._source.model
        return "127.0.0.1", (model and model.client_port) or 50_000 + number % 15_000
