"""OpenSSL encrypts, so our decryption is checked against an independent implementation."""

import struct
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from OpenSSL import SSL

from fuzzproto.api.inputs import InputOptions, read_input
from fuzzproto.capture.read import read_capture
from fuzzproto.errors import JobError
from fuzzproto.session.model import TlsDetails, TransportType
from helpers import fuzzproto, pcap, read, refusal, said
from tls_recordings import TALK, Peers, written

NO_ENCRYPT_THEN_MAC = 1 << 19
UDP = TransportType.UDP


@pytest.fixture(autouse=True)
def no_default_keylog(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SSLKEYLOGFILE", raising=False)


def decrypted(content, keylog):
    Path("keys").write_bytes(keylog.encode() if isinstance(keylog, str) else keylog)
    return read_capture(BytesIO(content), "test", "keys")


def plain(peers, wire=None):
    capture = decrypted(written(wire or peers.wire, transport=UDP if peers.dtls else TransportType.TCP), peers.keylog)
    assert capture.warnings == []
    return capture.flows[0]


def frames_of(content):
    at = 24
    while at < len(content):
        size = int.from_bytes(content[at + 8 : at + 12], "little")
        yield content[at + 16 : (at := at + 16 + size)]


SUITES_1_2 = "AES128-GCM-SHA256 AES256-GCM-SHA384 CHACHA20-POLY1305 AES256-CCM AES128-CCM8 AES128-SHA AES256-SHA384"
SUITES_1_3 = "AES_128_GCM_SHA256 AES_256_GCM_SHA384 CHACHA20_POLY1305_SHA256 AES_128_CCM_SHA256 AES_128_CCM_8_SHA256"


@pytest.mark.parametrize(
    "settings",
    [
        *({"suite": f"TLS_{name}"} for name in SUITES_1_3.split()),
        *(
            {"version": SSL.TLS1_2_VERSION, "suite": f"ECDHE-ECDSA-{name}", "dtls": dtls}
            for name in SUITES_1_2.split()
            for dtls in (False, True)
        ),
        *(
            {"version": version, "suite": "ECDHE-ECDSA-AES256-SHA", "options": options}
            for version in (SSL.TLS1_VERSION, SSL.TLS1_1_VERSION, SSL.TLS1_2_VERSION)
            for options in (0, NO_ENCRYPT_THEN_MAC)
        ),
        {"suite": "ECDHE-ECDSA-AES128-SHA256", "options": NO_ENCRYPT_THEN_MAC, "dtls": True},
    ],
    ids=str,
)
def test_versions_and_suites(settings):
    flow = plain(Peers(**settings).connect().say().close())
    assert (said(flow), flow.tls_from, flow.tls) == (TALK, 0, TlsDetails(True, "chat", "example.test"))


def test_records_are_merged_and_keep_their_frames():
    peers = Peers().connect().say([b">one", b">two", b"<" + b"x" * 100_000])
    content = written(peers.wire)
    request, reply = decrypted(content, peers.keylog).flows[0].turns
    last = len(list(frames_of(content))) - 3
    assert (request.data, request.frames) == (b"onetwo", ((0, last - 3), (3, last - 2)))
    assert (reply.data, reply.frames) == (b"x" * 100_000, ((0, last - 1), (65536, last)))


def test_a_record_may_be_interrupted_by_the_other_side():
    peers = Peers().connect().say([b"<slow reply", b">hurry"])
    *handshake, reply, request = peers.wire
    assert said(plain(peers, [*handshake, reply[:4], request, b"<" + reply[4:]])) == [b">hurry", b"<slow reply"]


@pytest.mark.parametrize(
    ("version", "options"), [(SSL.TLS1_2_VERSION, 0), (SSL.TLS1_2_VERSION, SSL.OP_NO_TICKET), (SSL.TLS1_3_VERSION, 0)]
)
def test_resumption_needs_no_line_of_its_own_before_tls_1_3(version, options):
    peers = Peers(version, options=options).connect().say().close()
    first, first_keylog = peers.wire, peers.keylog
    peers.connect(peers.client.get_session()).say()
    keylog = peers.keylog if version == SSL.TLS1_3_VERSION else first_keylog
    assert list(map(said, decrypted(written(first, peers.wire), keylog).flows)) == [TALK, TALK]


def test_renegotiation():
    peers = Peers(SSL.TLS1_2_VERSION).connect().say(TALK[:2])
    peers.client.renegotiate()
    with pytest.raises(SSL.WantReadError):
        peers.client.do_handshake()
    assert said(plain(peers.settle().say(TALK[2:]))) == TALK and len(peers.lines) == 2


@pytest.mark.parametrize(
    "before", [[b"<220 hi\r\n", b">STARTTLS\r\n", b"<220 go\r\n"], [b"<greeting", b">\x20\0\0\x01wants TLS"]]
)
def test_a_switch_in_mid_conversation(before):
    peers = Peers().connect().say()
    flow = plain(peers, before + peers.wire)
    assert (said(flow), flow.tls_from, flow.tls.is_from_start) == (before + TALK, len(before), False)


def test_the_tls_client_may_be_the_tcp_server():
    def swapped(pieces):
        return [(b"<" if piece[:1] == b">" else b">") + piece[1:] for piece in pieces]

    peers = Peers().connect().say()
    assert said(plain(peers, swapped(peers.wire))) == swapped(TALK)


def test_dtls_with_duplicates_late_retransmissions_and_a_second_association():
    peers = Peers(dtls=True).connect().say([b">same", b">same"])
    first = [*(piece for piece in peers.wire for _ in range(2)), *peers.wire[:5]]
    assert said(plain(peers, first + peers.connect().say().wire)) == [b">same", b">same", *TALK]


def test_a_gap_keeps_what_came_before():
    peers = Peers().connect().say([*TALK, b"<bye"])
    frames = list(frames_of(written(peers.wire)))
    del frames[-6]
    capture = decrypted(pcap(frames, 101), peers.keylog)
    assert said(capture.flows[0]) == [TALK[0], b"<", TALK[2], b"<"] and "incomplete" in capture.warnings[0]


def test_secrets_inside_a_pcapng():
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    peers = Peers().connect().say()
    blocks = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)), block(1, struct.pack("<HHI", 101, 0, 0))]
    blocks += [block(3, struct.pack("<I", len(frame)) + frame) for frame in frames_of(written(peers.wire))]
    blocks.append(block(10, struct.pack("<II", 0x544C534B, len(peers.keylog)) + peers.keylog.encode()))
    assert said(read(b"".join(blocks)).flows[0]) == TALK


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_key_logs_as_people_save_them(encoding):
    peers = Peers().connect().say()
    lines = [*(line.upper() for line in peers.lines), "# a comment", "", "RSA 00 11", *(x[:-9] for x in peers.lines)]
    assert said(decrypted(written(peers.wire), "\r\n".join(lines).encode(encoding)).flows[0]) == TALK


@pytest.mark.parametrize(
    ("settings", "change", "cause"),
    [
        ({}, lambda lines: Peers().connect().lines, "no entry"),
        ({}, lambda lines: [line for line in lines if "HANDSHAKE" in line], "_TRAFFIC_SECRET_0 line is missing"),
        ({}, lambda lines: [line for line in lines if "SERVER" in line], "CLIENT_HANDSHAKE_TRAFFIC_SECRET line is"),
        ({}, lambda lines: [line[:-32] for line in lines], "line is cut off"),
        ({}, lambda lines: [line[:-8] + "0" * 8 if "_0 " in line else line for line in lines], "do not decrypt"),
        ({"version": SSL.TLS1_2_VERSION}, lambda lines: [lines[0][:-8] + "0" * 8], "do not decrypt"),
        ({"version": SSL.TLS1_2_VERSION}, lambda lines: [lines[0][:40]], "line is cut off"),
        ({"dtls": True}, lambda lines: [lines[0][:-8] + "0" * 8], "do not decrypt"),
        ({"version": SSL.TLS1_2_VERSION, "suite": "ECDHE-ECDSA-NULL-SHA"}, lambda lines: lines, "cipher suite 0xc006"),
        ({}, lambda lines: ["# only a comment"], "empty key log"),
        ({}, lambda lines: ["-----BEGIN PRIVATE KEY-----"], "a private key"),
        ({}, lambda lines: ["hello"], "not a key log"),
    ],
)
def test_a_bad_key_log_is_an_error_only_if_it_was_named(settings, change, cause, monkeypatch):
    peers = Peers(**settings).connect().say()
    content = written(peers.wire, transport=UDP if peers.dtls else TransportType.TCP)
    with pytest.raises(JobError, match=cause) as error:
        decrypted(content, "\n".join(change(peers.lines)))
    monkeypatch.setenv("SSLKEYLOGFILE", "keys")
    capture = read(content)
    assert capture.flows[0].tls_from is None and len(capture.warnings) == 1
    assert not any(line.split()[2][:12] in f"{error.value}{capture.warnings}" for line in peers.lines)


@pytest.mark.parametrize("start", [1, 2, -3])
def test_a_capture_that_starts_within_or_after_the_handshake(start):
    peers = Peers().connect().say()
    with pytest.raises(JobError, match="lacks the whole handshake"):
        decrypted(written(peers.wire[start:]), peers.keylog)


@pytest.mark.parametrize("variable", ["", "missing", ".", "keys"])
def test_the_variable_is_the_default_and_never_an_error(variable, monkeypatch):
    peers = Peers().connect().say()
    Path("keys").write_text(peers.keylog)
    monkeypatch.setenv("SSLKEYLOGFILE", variable)
    capture = read(written(peers.wire, peers.wire))
    if variable == "keys":
        assert (said(capture.flows[0]), capture.warnings) == (TALK, [])
    else:
        (warning,) = capture.warnings
        assert all(word in warning for word in ("flows 1, 2", "SSLKEYLOGFILE", "--keylog", "fuzzproto record"))


def test_flows_without_plain_text_are_left_out_and_the_others_keep_their_numbers():
    peers, unknown = Peers(), Peers().connect().say().wire
    wires = unknown, peers.connect().close().wire, peers.connect().say().wire, unknown
    Path("in.pcap").write_bytes(written(*wires, ports=[443, 443, 443, 993]))
    Path("keys").write_text(peers.keylog)
    notes = []
    assert [item.number for item in read_input("in.pcap", notes.append, InputOptions(keylog="keys"))] == [3, 4]
    assert [note.split(": ")[1] for note in notes] == [
        "flow 1 is left out",
        "flow 2 is left out",
        "flow 4 is kept encrypted",
    ]


@pytest.mark.parametrize("settings", [{}, {"version": SSL.TLS1_VERSION}, {"dtls": True}], ids=str)
def test_damage_never_raises(settings):
    peers = Peers(**settings).connect().say()

    @given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 300), st.integers(0, 255)), min_size=1, max_size=3))
    def check(damage):
        wire = list(map(bytearray, peers.wire))
        for number, at, value in damage:
            piece = wire[number % len(wire)]
            piece[1 + at % (len(piece) - 1)] = value
        try:
            capture = decrypted(written(wire, transport=UDP if peers.dtls else TransportType.TCP), peers.keylog)
        except JobError as error:
            assert "cannot decrypt" in str(error)
        else:
            assert all(flow.first_frame for flow in capture.flows)

    check()


def test_the_command_line():
    peers = Peers().connect().say()
    Path("in.pcap").write_bytes(written(peers.wire))
    Path("keys").write_text(peers.keylog)
    assert "GET /secret" in fuzzproto("show", "in.pcap", "--keylog", "keys", "--no-dissect", status=0).stdout
    assert "not a key log" in refusal("show", "in.pcap", "--keylog", "in.pcap")


def test_the_ciphers_are_imported_only_when_needed():
    Path("in.pcap").write_bytes(written(TALK))
    code = (
        "import sys; from fuzzproto.capture.read import read_capture; read_capture(open('in.pcap', 'rb'), '');"
        "sys.exit('fuzzproto.capture.tls.ciphers' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
