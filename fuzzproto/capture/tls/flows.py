"""Replaces a capture's encrypted flows by their plain text, and says what could not be decrypted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from fuzzproto.capture.flow import Flow, Turn, flows_are
from fuzzproto.capture.tls.detect import TlsStart, find_start, starts_inside_tls
from fuzzproto.capture.tls.keylog import KeyLog, read_default_keylog, read_named_keylog
from fuzzproto.capture.tls.problems import Obstacle, Undecryptable, no_handshake
from fuzzproto.errors import JobError
from fuzzproto.session.model import TlsDetails, TransportType, port_of

if TYPE_CHECKING:
    from fuzzproto.capture.tls.keys import KeySchedule

_HOW_TO_GET_KEYS = (
    "To get the plain text, capture again with SSLKEYLOGFILE=keys.txt set for the client (curl, browsers and Python "
    "write it) and add --keylog keys.txt, or use 'fuzzproto record' with tls:// URLs"
)


class Decryption(NamedTuple):
    flows: list[Flow]  # in their places; one that gave no plain text is unchanged
    left_out: frozenset[int]  # the numbers of those that should not be played
    warnings: list[str]


def decrypt_flows(flows: list[Flow], name: str, keylog_name: str | None, embedded: Sequence[bytes]) -> Decryption:
    """`embedded` are the key logs inside the capture. Only a key log that the user has named can cause an error."""
    named = read_named_keylog(keylog_name) if keylog_name else None
    starts = {
        number: start
        for number, flow in enumerate(flows, 1)
        if flow.tls_from is None and not flow.transport.is_raw
        if (start := find_start(flow)) or starts_inside_tls(flow)
    }
    if not starts:
        return Decryption(flows, frozenset(), ["no TLS or DTLS was found, so the key log is not used"] if named else [])
    keylog = KeyLog()
    for content in (*embedded, named or read_default_keylog()):
        keylog.add(content)
    plain, failures = _decrypt_each(flows, starts, keylog) if keylog or named else ({}, {})
    if failures and named and not any(flow.turns for flow in plain.values()):
        number, failure = min(failures.items(), key=lambda item: item[1].obstacle)
        raise JobError(f"cannot decrypt flow {number} of {name} with {keylog_name}: {failure}")
    if not plain and all(failure.obstacle >= Obstacle.NO_ENTRY for failure in failures.values()):
        keys = "the key log has no entry for that" if keylog else "there are no keys"
        warning = f"{flows_are(list(starts))} encrypted with TLS or DTLS, and {keys}. {_HOW_TO_GET_KEYS}"
        return Decryption(flows, frozenset(), [warning])
    return _outcome(flows, plain, failures)


def _outcome(flows: list[Flow], plain: dict[int, Flow], failures: dict[int, Undecryptable]) -> Decryption:
    """Ciphertext among the plain flows of a service would mislead inference, and could not be played with them."""
    readable = {number: flow for number, flow in plain.items() if flow.turns}
    services = {(flow.transport, port_of(flow.server)) for flow in readable.values()}
    left_out = {
        number for number in failures if (flows[number - 1].transport, port_of(flows[number - 1].server)) in services
    }
    causes = {number: str(failure) for number, failure in failures.items()}
    empty = plain.keys() - readable.keys()
    causes |= dict.fromkeys(empty, "no data follows the TLS handshake")
    if len(empty) < len(flows):
        left_out |= empty
    groups: dict[str, list[int]] = {}
    for number, cause in sorted(causes.items()):
        groups.setdefault(f"{'left out' if number in left_out else 'kept encrypted'}: {cause}", []).append(number)
    return Decryption(
        [readable.get(number, flow) for number, flow in enumerate(flows, 1)],
        frozenset(left_out),
        [f"{flows_are(numbers)} {fate}" for fate, numbers in groups.items()],
    )


def _decrypt_each(
    flows: Sequence[Flow], starts: dict[int, TlsStart | None], keylog: KeyLog
) -> tuple[dict[int, Flow], dict[int, Undecryptable]]:
    from fuzzproto.capture.tls.keys import KeySchedule  # only now is `cryptography` needed

    keys, plain, failures = KeySchedule(keylog), {}, {}
    for number, start in starts.items():
        try:
            plain[number] = _decrypted(flows[number - 1], start, keys)
        except Undecryptable as failure:
            failures[number] = failure.with_traceback(None)
    return plain, failures


def _decrypted(flow: Flow, start: TlsStart | None, keys: "KeySchedule") -> Flow:
    from fuzzproto.capture.tls.dtls import decrypt_datagrams
    from fuzzproto.capture.tls.stream import decrypt_stream

    if start is None:
        raise no_handshake()
    before, inside = flow.turns[: start.turn], flow.turns[start.turn :]
    if start.offset:
        last, inside[0] = _split(inside[0], start.offset)
        before.append(last)
    decrypt = decrypt_stream if flow.transport is TransportType.TCP else decrypt_datagrams
    turns, handshake = decrypt(inside, keys)
    details = TlsDetails(not before, handshake.alpn, handshake.server_name)
    return replace(flow, turns=before + turns, tls_from=len(before), tls=details, tls_frame=inside[0].frames[0][1])


def _split(turn: Turn, at: int) -> tuple[Turn, Turn]:
    first = tuple((offset, frame) for offset, frame in turn.frames if offset < at)
    second = {0: first[-1][1]} | {offset - at: frame for offset, frame in turn.frames if offset >= at}
    return (
        turn._replace(data=turn.data[:at], frames=first, missing=0),
        turn._replace(data=turn.data[at:], frames=tuple(second.items())),
    )
