"""The plugin websocket, without a network. The websockets library writes and reads the frames."""

import pytest
from fuzzproto.plugins.websocket import WebSocket
from hypothesis import given
from hypothesis import strategies as st
from websockets.extensions.permessage_deflate import PerMessageDeflate
from websockets.frames import Frame, Opcode
from websockets.protocol import OPEN, Protocol
from websockets.protocol import Side as PeerSide

from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.infer.plugin_fields import marked, unwrapped
from fuzzproto.session.edits import Edit, Shift, replace
from fuzzproto.session.model import Side, walk
from fuzzproto.session.render import FlatMessage
from helpers import flow, said, session, yaml_session

REQUEST = b"GET /chat HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
ACCEPTANCE = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: WebSocket\r\nSec-WebSocket-Accept: old\r\n\r\n"
DEFLATING = ACCEPTANCE[:-2] + b"Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n"
ORDINARY = (
    b">POST /login HTTP/1.1\r\nContent-Length: 7\r\nExpect: 100-continue\r\n\r\n",
    b"<HTTP/1.1 100 Continue\r\n\r\n",
    b">\x81\x05hello",
    b"<HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\n\x88\x02\x03\xea\r\n0\r\n\r\n",
    b">HEAD / HTTP/1.1\r\n\r\n",
    b"<HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n",
    b">GET /manual HTTP/1.1\r\n\r\n",
    b"<HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(ACCEPTANCE), ACCEPTANCE),
)


def new_pipeline(side=Side.CLIENT):
    return PluginPipeline([WebSocket], side, 80, "seed")


def plain(*messages):
    return said(unwrapped(flow(*messages), new_pipeline()))


def library(side, window=15):
    peer = Protocol(side, state=OPEN)
    peer.extensions = [PerMessageDeflate(False, False, window, window)]
    return peer


def written(peer, *fragments):
    first, *rest = fragments
    peer.send_text(first, fin=not rest)
    for count, fragment in enumerate(rest, 1):
        peer.send_ping(b"")
        peer.send_continuation(fragment, fin=count == len(rest))
    return b"".join(peer.data_to_send())


@pytest.mark.parametrize("side", Side)
@pytest.mark.parametrize(
    ("turns", "is_ours"),
    [
        ([*ORDINARY, b">" + REQUEST, b"<" + ACCEPTANCE + b"\x81\0"], True),
        ([b">" + REQUEST, b"<HTTP/1.1 100 Continue\r\n\r\n" + ACCEPTANCE], True),
        (ORDINARY, False),
        ([b">" + REQUEST, b"<HTTP/1.1 426 Upgrade Required\r\nUpgrade: websocket\r\n\r\n"], False),
        ([b">GET / HTTP/1.1\r\n\r\n", b"<HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n"], False),
    ],
)
def test_only_an_accepted_upgrade_is_recognised(turns, is_ours, side):
    (plugin,) = new_pipeline(side).plugins
    assert plugin.recognises([(turn.sender.value, turn.data) for turn in flow(*turns).turns]) is is_ours


def test_http_before_the_upgrade_passes_through():
    opening = [*ORDINARY, b">" + REQUEST, b"<" + ACCEPTANCE]
    assert plain(*opening, b"<\x81\2hi") == [*opening, b"<\x81\0\0\0\0\2hi"]
    legs = marked(session(*ORDINARY), new_pipeline(), Side.CLIENT).legs
    assert not any(token.wrapped for leg in legs for token in walk(leg.tokens))


@pytest.mark.parametrize("messages", [ORDINARY, (b">\x10\x03abc\x81\0", b"<\x81\0")])
def test_other_connections_pass_through(messages):
    assert plain(*messages) == list(messages)


def test_pipelined_requests_are_legs_of_their_own():
    first = b">PUT /a HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi"
    assert plain(first + REQUEST) == [first, b">" + REQUEST]


def test_live_replies_may_come_byte_by_byte():
    pipeline, page = new_pipeline(), b"HTTP/1.1 200 OK\r\n\r\nh\0\0\0\0\2\x03\xeaH"

    def heard(data):
        return [message for byte in data for message in pipeline.unwrapped(bytes([byte]), False)]

    assert b"".join(heard(page)) == page and pipeline.read([page[-9:]]) is None
    pipeline.render(FlatMessage(marked(session(b">" + REQUEST), pipeline, Side.CLIENT).legs[0]), (), None, 0, None)
    assert heard(ACCEPTANCE + b"\x81\2hi") == [ACCEPTANCE, b"\x81\0\0\0\0\2hi"]


def test_compressed_and_fragmented_messages_are_shown_whole_and_plain():
    client, server = library(PeerSide.CLIENT), library(PeerSide.SERVER)
    turns = [b">" + written(client, b"good morning"), b">" + written(client, b"good ", b"morning")]
    turns += [b"<" + written(server, b"good morning") + written(server, b"good ", b"morning")]
    ping, text = b"\x89" + bytes(5), b"\0\0\0\x0cgood morning"
    ours = [b">\x81\x20" + text, b">" + ping, b">\x81\x60" + text]
    theirs = [b"<\x81\0" + text, b"<" + ping, b"<\x81\0" + text]
    assert plain(b">" + REQUEST, b"<" + DEFLATING, *turns)[2:] == ours + theirs


@pytest.mark.parametrize("acceptance", [ACCEPTANCE, DEFLATING])
def test_a_mutated_message_is_compressed_if_the_live_server_agrees(acceptance):
    pipeline, server, text = new_pipeline(), library(PeerSide.SERVER, 9), bytes(range(32, 127)) * 200
    flat = FlatMessage(marked(session(b">\x81\x60\0\0\0\5hello"), pipeline, Side.CLIENT).legs[0])
    pipeline.unwrapped(acceptance, False)
    data = pipeline.render(flat, [Edit(flat.token_at(6).id, replace(text))], None, 0, None)
    server.receive_data(data * 2)
    frames = server.events_received()
    assert len(frames) >= 4 and b"".join(frame.data for frame in frames) == text * 2
    assert data[0] == (0x41 if acceptance is DEFLATING else 0x01)
    short = pipeline.render(flat, [Edit(flat.token_at(5).id, Shift(1))], None, 0, None)
    server.receive_data(short)
    assert [frame.fin for frame in server.events_received()] == [False]


def test_a_stored_frame_is_sent_as_it_was_whatever_its_quirks():
    tokens = "{name: frame, wrapped: true, group: [{blob: c1}, {name: quirks, blob: '60'}, {blob: '000000026869'}]}"
    flat = FlatMessage(yaml_session(("server", tokens)).legs[0])
    assert new_pipeline(Side.SERVER).render(flat, (), None, 0, None) == b"\xc1\2hi"


def test_what_cannot_be_inflated_stays_as_it_is():
    bomb = library(PeerSide.SERVER).extensions[0].encode(Frame(Opcode.BINARY, bytes(5 << 20))).data
    for payload in (b"\xff" * 200, bytes(bomb)):
        size = len(payload)
        assert plain(b"<\xc2\x7e" + size.to_bytes(2) + payload) == [b"<\xc2\0" + size.to_bytes(4) + payload]


def test_a_close_status_that_the_recording_has_is_no_rejection():
    pipeline = new_pipeline()
    closing = pipeline.unwrapped(b"\x88\2\x0f\xa0", False)
    assert pipeline.read(closing, closing) is None and pipeline.read(closing).reason == "closed with status 4000"


@given(st.lists(st.binary(max_size=12) | st.sampled_from([REQUEST, DEFLATING, b"\x41\1a", b"\x80\0"])))
def test_any_bytes_can_be_read(pieces):
    pipeline = new_pipeline()
    verdict = pipeline.read([message for piece in pieces for message in pipeline.unwrapped(piece, False) if message])
    assert verdict is None or verdict.word == "reject"
