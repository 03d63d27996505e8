"""The HTTP/2 plugin against the h2 library, without a network."""

import subprocess
import sys
from pathlib import Path

import h2.events
import pytest
from fuzzproto.plugins.http2 import quirks
from fuzzproto.plugins.http2.frames import ACK, END_HEADERS, PREFACE, SETTING, FrameType, Http2Frame, window_update
from fuzzproto.plugins.http2.reader import FrameReader
from fuzzproto.plugins.http2.writer import FrameWriter
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.settings import SettingCodes
from hpack import Encoder
from hypothesis import given
from hypothesis import strategies as st

from conversations import capture, to_server
from fuzzproto import JobError
from fuzzproto.api.inputs import InputOptions
from fuzzproto.api.seeds import load_chosen
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.registry import Extensions
from fuzzproto.replay.player import Outcome, Player, Then
from fuzzproto.replay.recording import Recording
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import WHOLE_LEG, Edit, Repeat, replace
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Kind, Side, leaves, walk
from helpers import TARGETS

REQUEST = [(":method", "POST"), (":scheme", "http"), (":authority", "shop.test")]
NOTE = b'{"title": "milk", "count": 2}'
ORDER = b"\x0a\x04lamp\x10\x02\x1a\x03\x08\x84\x07\x22\x01a\x22\x01b"
SETTINGS, NOTE_LEG, ORDER_HEADERS, ORDER_LEG = range(4)  # among the client's moves


class Server:
    """Answers each whole request, and gives back the window for what it has read."""

    def __init__(self, status="200"):
        self.h2 = H2Connection(H2Configuration(client_side=False, validate_inbound_headers=False))
        self.h2.initiate_connection()
        self.status, self.requests, self.events = status, {}, []

    def answer(self, data):
        for event in self.h2.receive_data(data):
            self.events.append(type(event))
            if isinstance(event, h2.events.RequestReceived):
                self.requests[event.stream_id] = [dict(event.headers), b""]
            elif isinstance(event, h2.events.DataReceived):
                self.requests[event.stream_id][1] += event.data
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, h2.events.StreamEnded):
                self.h2.ping(b"are you?")
                self.h2.send_headers(event.stream_id, [(":status", self.status)], end_stream=True)
        return self.h2.data_to_send()


def sessions_of(folder, status="200", side=Side.CLIENT, first_step=0):
    client, server, steps = H2Connection(), Server(status), []
    client.initiate_connection()
    requests = [
        ([(":path", "/notes"), ("content-length", str(len(NOTE)))], NOTE),
        ([(":path", "/store.Orders/Place"), ("content-type", "application/grpc")], len(ORDER).to_bytes(5) + ORDER),
    ]
    for stream, (headers, body) in zip((1, 3), requests, strict=True):
        client.send_headers(stream, REQUEST + headers, priority_weight=9)
        client.send_data(stream, body[:7], pad_length=5)
        client.send_data(stream, body[7:], end_stream=True)
        answer = server.answer(sent := client.data_to_send())
        client.receive_data(answer)
        steps += [(to_server(80), b">" + sent), (to_server(80), b"<" + answer)]
    return load_chosen(capture(folder, *steps[first_step:]), InputOptions(side=side), print)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return Recording(sessions_of(tmp_path_factory.mktemp("http2")), Side.CLIENT, False)


def new_pipeline(side=Side.CLIENT):
    return PluginPipeline(Extensions(("http2",)).plugins(), side, 80)


def play(recording, moves, server):
    player = Player(recording.script(0, tuple(moves), new_pipeline()))
    action = player.start()
    packets = action.packets
    while answer := server.answer(b"".join(packets)):
        action = player.received(answer)
        packets = [*(action.packets if action else ()), *player.own_packets()]
        if action and action.then is Then.CLOSE:
            break
    return player


def edited(recording, position, which, change):
    """`which` is a token's name, or the bytes of a leaf."""
    moves = list(recording.clean[0])
    flat = recording.flat_legs[0][moves[position].leg]
    token = flat.named[which] if isinstance(which, str) else next(leaf for leaf in flat.leaves if leaf.data == which)
    moves[position] = moves[position]._replace(edits=(Edit(token.id, change),))
    return moves


def test_only_frames_with_meaning_are_legs_and_headers_are_text(recording):
    (session,) = recording.sessions
    assert [leg.sender.value[0] for leg in session.legs] == list("ccsccs")
    assert session.legs[1].data.endswith(b":path: /notes\r\ncontent-length: 29\r\n\r\n" + NOTE)
    assert {token.typed for leg in session.legs for token in walk(leg.tokens)} == {"", "json", "protobuf"}
    assert load_sessions(dump_sessions([session]).encode(), "test")[0].legs[1].tokens == session.legs[1].tokens


def test_settings_and_pings_are_acknowledged(recording):
    server = Server()
    assert play(recording, recording.clean[0], server).outcome is Outcome.SUCCEEDED
    assert {h2.events.SettingsAcknowledged, h2.events.PingAckReceived} <= set(server.events)


@pytest.mark.parametrize("size", [0, 300, 20_000, 200_000])
def test_a_grown_value_arrives_whole_within_frame_sizes_and_windows(recording, size):
    server = Server()
    play(recording, edited(recording, NOTE_LEG, b"milk", replace(b"A" * size)), server)
    headers, body = server.requests[1]
    assert body == NOTE.replace(b"milk", b"A" * size) and headers[b"content-length"] == b"%d" % len(body)
    server = Server()
    play(recording, edited(recording, ORDER_LEG, b"lamp", replace(b"A" * size)), server)
    _, body = server.requests[3]
    assert int.from_bytes(body[:5]) == len(body) - 5 and body.endswith(b"A" * size + ORDER[6:])


@pytest.mark.parametrize("value", [b"B" * 40_000, b"x\r\ny", b"\0\xff"], ids=["continued", "line break", "binary"])
def test_a_mutated_header_leaves_the_next_request_as_it_was(recording, value):
    server = Server()
    server.h2.update_settings({SettingCodes.HEADER_TABLE_SIZE: 100})
    play(recording, edited(recording, NOTE_LEG, b"shop", replace(value)), server)
    assert [headers[b":authority"] for headers, _ in server.requests.values()] == [value + b".test", b"shop.test"]


def test_requests_get_new_streams_in_any_order(recording):
    settings, note, *order = recording.clean[0]
    server = Server()
    assert play(recording, [settings, *order, note._replace(times=2), *order], server).outcome is Outcome.SUCCEEDED
    paths = {stream: headers[b":path"][:6] for stream, (headers, _) in server.requests.items()}
    assert paths == {1: b"/store", 3: b"/notes", 5: b"/notes", 7: b"/store"}


@pytest.mark.parametrize("quirk", [16, 32, 33, 36, 37, 48, 49, 52, quirks.HUFFMAN])
def test_an_allowed_quirk_changes_only_the_frames(recording, quirk):
    server = Server()
    play(recording, edited(recording, NOTE_LEG, "quirk of headers and data", replace(bytes([quirk]))), server)
    assert server.requests[1][1] == NOTE and server.requests[3][0][b":authority"] == b"shop.test"


def test_each_quirk_gives_other_bytes(recording):
    flat = recording.flat_legs[0][recording.clean[0][NOTE_LEG].leg]
    numbers = {0, *quirks.HEADERS_FRAME, *quirks.DATA_FRAME, *quirks.SETTINGS_FRAME}
    edits = (Edit(flat.named["quirk of headers and data"].id, replace(bytes([number]))) for number in numbers)
    assert len({new_pipeline().render(flat, [edit], None, 0, None) for edit in edits}) == len(numbers)


def test_a_wrong_length_or_stream_stays_wrong(recording):
    flat = recording.flat_legs[0][0]

    def sent(token, change):
        return new_pipeline().render(flat, [Edit(token, change)], None, 0, None).removeprefix(PREFACE)

    usual = sent(WHOLE_LEG, Repeat(1))
    assert sent(flat.named["payload length"].id, replace((7).to_bytes(4))) == b"\0\0\7" + usual[3:]
    assert sent(flat.named["stream"].id, replace(b"\xff" * 4)) == usual[:5] + b"\xff" * 4 + usual[9:]
    assert sent(WHOLE_LEG, Repeat(2)) == 2 * usual


def test_an_error_status_is_a_rejection_unless_it_was_recorded(recording, tmp_path):
    exchange, _ = play(recording, recording.clean[0], Server("404")).exchanges
    assert exchange.verdict[:3] == ("reject", "404 Not Found", False)
    assert play(recording, recording.clean[0], Server("401")).exchanges[0].verdict.is_denial
    missing = Recording(sessions_of(tmp_path, "404"), Side.CLIENT, False)
    assert play(missing, missing.clean[0], Server("404")).outcome is Outcome.SUCCEEDED


def test_a_server_answers_on_the_stream_that_asked(tmp_path):
    (session,) = sessions_of(tmp_path, side=Side.SERVER)
    answer = Recording([session], Side.SERVER, False).flat_legs[0][-1]
    client, pipeline = H2Connection(), new_pipeline(Side.SERVER)
    client.initiate_connection()
    client.send_headers(77, [*REQUEST, (":path", "/")], end_stream=True)
    assert len(pipeline.unwrapped(client.data_to_send(), False)) == 1
    events = client.receive_data(pipeline.render(answer, (), None, 0, None))
    assert [event.stream_id for event in events if isinstance(event, h2.events.ResponseReceived)] == [77]
    assert pipeline.render(answer, (), None, 0, None) == b""


@pytest.mark.slow
def test_a_recording_that_lacks_its_start_is_named_and_never_succeeds(tmp_path, capsys):
    (session,) = sessions_of(tmp_path, first_step=2)
    assert "lacks the start of its HTTP/2 connection" in capsys.readouterr().out
    pipeline = new_pipeline()
    goaway = window_setting(100).on_wire() + Http2Frame(FrameType.GOAWAY, 0, 0, (1).to_bytes(8)).on_wire()
    verdict = pipeline.read(pipeline.unwrapped(goaway, False), [session.legs[-1].data])
    assert verdict.is_denial and "lacks the start" in verdict.reason


def headers_frame(stream, fields, encoder=None):
    return Http2Frame(FrameType.HEADERS, END_HEADERS, stream, (encoder or Encoder()).encode(fields))


def window_setting(size):
    return Http2Frame(FrameType.SETTINGS, 0, 0, SETTING.pack(SettingCodes.INITIAL_WINDOW_SIZE, size))


def test_the_rest_of_a_large_message_is_not_read_as_further_messages():
    reader, size = FrameReader(), 1 << 14
    reader.read(headers_frame(1, {"content-type": "application/grpc"}))
    pieces = [(70 * size + 1).to_bytes(5), *[bytes(size)] * 70, b"\0", b"\0\0\0\0\1a"]
    plain = [each for piece in pieces for each in reader.read(Http2Frame(FrameType.DATA, 0, 1, piece))]
    assert [each.is_grpc for each in plain] == [False, False, True]
    assert b"".join(each.payload for each in plain) == b"".join(pieces)


def test_headers_are_read_with_any_table_size_that_mutated_settings_allow():
    encoder = Encoder()
    encoder.header_table_size = (1 << 32) - 1
    (plain,) = FrameReader().read(headers_frame(1, {":status": "401"}, encoder))
    assert plain.payload == b":status: 401\r\n"


def test_what_never_ends_is_not_held_without_limit():
    reader, streams = FrameReader(), range(1, 601, 2)
    reader.read(Http2Frame(FrameType.HEADERS, 0, 1, b"\x80"))
    assert any(reader.read(Http2Frame(FrameType.CONTINUATION, 0, 1, bytes(1 << 14))) for _ in range(100))
    assert any(reader.read(headers_frame(stream, {"content-length": "9"})) for stream in streams)
    reader = FrameReader()
    assert any(reader.read(Http2Frame(FrameType.DATA, 0, stream, bytes(1 << 14))) for stream in streams)


def test_a_small_window_of_ours_is_given_back():
    writer = FrameWriter(is_client=True)
    writer.write(window_setting(1023))
    writer.take()
    writer.heed(Http2Frame(FrameType.DATA, 0, 1, bytes(1023)))
    assert window_update(1, 1023).on_wire() in writer.take()


def test_new_settings_are_acknowledged_before_they_are_used():
    writer, data = FrameWriter(is_client=True), Http2Frame(FrameType.DATA, 0, 1, b"waits")
    writer.heed(window_setting(0))
    writer.write(window_setting(100))
    writer.write(data)
    writer.take()
    writer.heed(window_setting(100))
    assert writer.take() == Http2Frame(FrameType.SETTINGS, ACK, 0).on_wire() + data.on_wire()


FRAMES = st.builds(
    Http2Frame, st.integers(0, 10), st.integers(0, 255), st.integers(0, 3), st.binary(max_size=30), st.integers(0, 90)
)


@given(st.lists(FRAMES, max_size=12), st.binary(max_size=20), st.sampled_from(Side))
def test_any_frames_may_be_received_and_sent(recording, frames, noise, side):
    pipeline, flat = new_pipeline(side), recording.flat_legs[0][0]
    for frame in frames:
        plain = bytearray(frame.in_plain_form())
        plain[6] = frame.quirk
        assert isinstance(pipeline.render(flat, [Edit(WHOLE_LEG, replace(bytes(plain)))], None, 0, None), bytes)
        pipeline.read(pipeline.unwrapped(frame.on_wire(), False), [flat.recorded])
    pipeline.read(pipeline.unwrapped(noise, False))


@pytest.mark.parametrize("form", ["source", "descriptor set"])
def test_a_proto_file_names_the_fields(tmp_path, monkeypatch, form):
    path = TARGETS / "orders.proto"
    if form == "descriptor set":
        options = [f"-I{TARGETS}", f"-o{tmp_path}/orders.pb", "orders.proto"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], check=True)
    monkeypatch.setenv("FUZZPROTO_PROTO", str(path if form == "source" else tmp_path / "orders.pb"))
    (session,) = sessions_of(tmp_path)
    named = {leaf.name: leaf.kind for leaf in leaves(session.legs[4].tokens) if leaf.name.startswith("Order")}
    assert list(named) == ["Order.article", "Order.count", "Order.parcel.grams", "Order.notes", "Order.notes[1]"]
    assert named["Order.parcel.grams"] is Kind.NUMBER
    assert next(each for each in walk(session.legs[4].tokens) if each.name == "field Order.count").typed == "protobuf"


@pytest.mark.parametrize(
    ("name", "problem"),
    [("absent.proto", "cannot read"), ("wrong.proto", "cannot compile"), ("wrong.pb", "is no desc")],
)
def test_a_bad_proto_file_is_named(tmp_path, monkeypatch, name, problem):
    for wrong in ("wrong.proto", "wrong.pb"):
        Path(tmp_path, wrong).write_text("message {")
    monkeypatch.setenv("FUZZPROTO_PROTO", str(tmp_path / name))
    with pytest.raises(JobError, match=problem):
        sessions_of(tmp_path)
