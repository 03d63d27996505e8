"""Which flows are joined, and what becomes of the ports and values that tie them."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations import CLIENT, derived, outline, passive_upload, sessions_in, to_client, to_server
from fuzzproto.api.inputs import Service
from fuzzproto.errors import JobError
from fuzzproto.infer.channels.split import by_connection
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Echo, TransportType, leaves

UDP = TransportType.UDP


def http(source, request, headers="", body=""):
    connection = to_server(80, source)
    reply = f"<HTTP/1.1 200 OK\r\nServer: web/1.4.69\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}"
    return [(connection, f">{request}\r\n\r\n".encode()), (connection, reply.encode()), (connection, None)]


def from_other_channels(session):
    rules = ((leg, leaf) for leg in session.legs for leaf in leaves(leg.tokens) if isinstance(leaf.rule, Echo))
    return [leaf.data for leg, leaf in rules if session.legs[leaf.rule.leg].channel != leg.channel]


def test_an_upload_is_one_leg_between_the_opening_and_closing_of_its_channel(tmp_path):
    session = passive_upload(tmp_path)
    assert outline(session) == [
        *(">0 PASV", "<0 227", ">1 open", ">0 STOR", "<0 150", ">1 one", ">1 close", "<1 close", "<0 226")
    ]
    assert derived(session, "port") == [b"195,80"] and derived(session, "address") == [b"192,0,2,20"]
    assert load_sessions(dump_sessions([session]).encode(), "file") == [session]


@pytest.mark.parametrize(
    ("said", "port", "address"),
    [
        (b"PORT 10,9,8,7,195,80\r\n", b"195,80", b"10,9,8,7"),  # from behind a NAT
        (b"EPRT |1|192.0.2.10|50000|\r\n", b"50000", CLIENT.encode()),
        (b'{"callback": "192.0.2.10:50000"}\n', b"50000", CLIENT.encode()),
        (b"\x07\x00\xc0\x00\x02\x0a\xc3\x50", b"\xc3\x50", b"\xc0\x00\x02\x0a"),
        (b"\x07\x00\x50\xc3\xc0\x00\x02\x0a", b"\x50\xc3", b"\xc0\x00\x02\x0a"),
    ],
)
def test_the_client_can_announce_a_port_in_text_or_binary(tmp_path, said, port, address):
    (session,) = sessions_in(tmp_path, (to_server(21), b">" + said), (to_client(50000), b">content"))
    assert outline(session)[-2:] == ["<1 open", "<1 content"]
    assert (derived(session, "port"), derived(session, "address")) == ([port], [address])


def test_both_ends_of_a_media_stream_are_announced_and_only_its_start_is_kept(tmp_path):
    control, media = to_server(554), to_client(5000, 6000, UDP)
    (session,) = sessions_in(
        tmp_path,
        (control, b">SETUP a RTSP/1.0\r\nTransport: RTP;client_port=5000\r\n\r\n"),
        (control, b"<RTSP/1.0 200 OK\r\nTransport: RTP;client_port=5000;server_port=6000\r\n\r\n"),
        *[(media, b">frame")] * 50,
    )
    assert derived(session, "port") == [b"5000", b"6000"] and outline(session)[2:] == ["<1 frame"] * 4


def test_a_port_that_was_in_use_before_its_mention_is_a_service(tmp_path):
    steps = [
        (to_server(3000), b">a\n"),
        *http(1, "GET / HTTP/1.1", body="see port 3000"),
        (to_server(3000, 2), b">b\n"),
    ]
    with pytest.raises(JobError, match="several services"):
        sessions_in(tmp_path, *steps)


def test_flow_and_port_still_choose_a_data_connection_alone(tmp_path):
    steps = [(to_server(21), b">EPSV\r\n"), (to_server(21), b"<229 (|||50000|)\r\n"), (to_server(50000), b">content")]
    for choice in ({"flow": 2}, {"service": Service("50000")}):
        assert [outline(each) for each in sessions_in(tmp_path, *steps, **choice)] == [[">0 content"]]
    assert not sessions_in(tmp_path, *steps, flow=1)[0].channels
    assert sessions_in(tmp_path, *steps, service=Service("21"))[0].channels


@pytest.mark.parametrize(
    ("headers", "body", "request_", "value"),
    [
        ("Set-Cookie: sid=-k3Xq9_TzL0; Path=/\r\n", "", "GET / HTTP/1.1\r\nCookie: sid=-k3Xq9_TzL0", "-k3Xq9_TzL0"),
        (
            "",
            '{"token":"eyJh.b2c3.Zm9v=="}',
            "GET / HTTP/1.1\r\nAuthorization: Bearer eyJh.b2c3.Zm9v==",
            "eyJh.b2c3.Zm9v==",
        ),
        ("", '{"id": 7, "size": 12}', "DELETE /items/7 HTTP/1.1", "7"),
        ("Location: /items/41\r\n", "", "GET /items/41/parts HTTP/1.1", "41"),
        ("", '{"orderId":"5f2a9c1b"}', "GET /orders/5f2a9c1b?full=1 HTTP/1.1", "5f2a9c1b"),
    ],
)
def test_an_issued_value_joins_two_connections(tmp_path, headers, body, request_, value):
    steps = [*http(1, "POST /new HTTP/1.1", headers, body), *http(2, "GET /other HTTP/1.1"), *http(3, request_)]
    together, alone = sessions_in(tmp_path, *steps)
    assert from_other_channels(together) == [value.encode()] and not alone.channels
    assert [leg.channel for leg in together.legs] == [0, 0, 1, 1]
    assert [len(each.legs) for each in by_connection(together)] == [2, 2]


def test_a_value_that_the_client_chose_joins_nothing(tmp_path):
    request = "GET /items/7 HTTP/1.1\r\nX-Key: 9f8e7d6c5b4a"
    steps = [step for source in (1, 2) for step in http(source, request, "X-Key: 9f8e7d6c5b4a\r\n", '{"id": 7}')]
    assert len(sessions_in(tmp_path, *steps)) == 2


def test_a_connection_that_stayed_open_is_closed_by_a_leg_and_each_answer_follows_its_request(tmp_path):
    first, second, third = (to_server(70, source) for source in (1, 2, 3))
    (session,) = sessions_in(
        tmp_path,
        (first, b">LOGIN\n"),
        (first, b"<OK 7f3a9c2e11\n"),
        (second, b">GET 7f3a9c2e11\n"),
        (third, b">PUT 7f3a9c2e11\n"),
        (third, b"<STORED\n"),
        (second, b"<VALUE\n"),
        (first, None),
    )
    assert outline(session)[:7] == [">0 LOGIN", "<0 OK", ">1 GET", "<1 VALUE", ">2 PUT", "<2 STORED", ">0 close"]


def test_very_many_users_of_one_login_make_short_sessions_that_each_log_in(tmp_path):
    login = http(1, "POST /login HTTP/1.1", body=json.dumps({"token": "7f3a9c2e11"}))
    users = [step for source in range(2, 40) for step in http(source, "GET /?t=7f3a9c2e11 HTTP/1.1")]
    sessions = sessions_in(tmp_path, *login, *users)
    assert all(outline(each)[0] == ">0 POST" and len(each.channels) < 10 for each in sessions)
    assert sum(len(from_other_channels(each)) for each in sessions) == 38


@given(st.integers(0, 10**6))
def test_a_binary_ticket_joins_only_the_connections_that_share_it(tmp_path_factory, seed):
    chance = random.Random(seed)
    ticket, other = (bytes(chance.sample(range(0x80, 0x100), 8)) for _ in range(2))
    first, second, third = (to_server(900, source) for source in (1, 2, 3))
    steps = [(first, b">\x01\x00"), (first, b"<\x81\x01" + ticket), (first, None), (second, b">\x02\x00" + other)]
    together, alone = sessions_in(tmp_path_factory.getbasetemp(), *steps, (third, b">\x02\x00" + ticket + b"\x00"))
    assert from_other_channels(together) == [ticket] and not alone.channels
