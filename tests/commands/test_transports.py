from dataclasses import replace
from pathlib import Path

import pytest

from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.model import TransportType
from helpers import SCRIPTED, fixed, fuzz, fuzzproto, refusal, session, session_file, yaml_session
from peers import certificate

pytestmark = pytest.mark.usefixtures("network")
PING = (b">PING\n", b"<200 PONG\n")


def scripted(habit, address="{port}", *more):
    return ["--", *SCRIPTED, habit, address, *more]


def whole_legs(*texts):
    return fixed(*(f'leg: 1, text: "{text}\\n"' for text in texts))


def heard():
    return Path("heard").read_text()


@pytest.mark.parametrize("options", [[], ["--timeout", "0.2"]], ids=["idle", "timeout"])
def test_each_outcome_is_told_from_the_others(options):
    cases = whole_legs("PING too", "what", "!mute", "!close", "!reset", "!die")
    outcomes = fuzz(session_file(*PING), *cases, *options, *scripted("plain"), status=1)["outcomes"]
    assert outcomes == dict.fromkeys(outcomes, 1) | {"refused": 0, "hung": 0, "unproven": 0, "unreached": 0}


@pytest.mark.parametrize(
    ("url", "habit", "address", "transport"),
    [
        ("tcp://[::1]:{port}", "ipv6", "{port}", TransportType.TCP),
        ("tcp://localhost:{port}", "plain", "{port}", TransportType.TCP),
        ("unix://stream.sock", "plain", "stream.sock", TransportType.TCP),
        ("unix://datagram.sock", "datagrams", "datagram.sock", TransportType.UDP),
        ("udp://127.0.0.1:{port}", "datagrams", "{port}", TransportType.UDP),
    ],
)
def test_transports(url, habit, address, transport):
    recording = session_file(*PING, transport=transport)
    result = fuzz(recording, "--cases", 300, "--target", url, *scripted(habit, address), status=0)
    assert result["outcomes"]["succeeded"] > 20 and not result["unconfirmed"]


@pytest.mark.slow
def test_a_unix_socket_is_cleared_for_the_restart():
    result = fuzz(session_file(*PING), *whole_legs("!die", "PING"), "--target", "unix://s", *scripted("plain", "s"))
    assert (len(result["findings"]), result["outcomes"]["succeeded"]) == (1, 1)


@pytest.mark.slow
def test_tls_with_a_server_name_and_a_client_certificate(tmp_path):
    server, client = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    target = ["--target", "tls://127.0.0.1:{port}", *scripted("plain", "{port}", server, client)]
    result = fuzz(session_file(*PING), "--cases", 100, "--sni", "shop.test", "--cert", client, *target, status=0)
    assert result["outcomes"]["succeeded"] > 10 and "sni shop.test" in heard()
    assert "--cert" in refusal("replay", session_file(*PING), *target)


def test_a_server_that_changes_port_is_followed():
    first, answer, second, last = session(*PING, b">ACK\n", PING[1], transport=TransportType.UDP).legs
    legs = (first, replace(answer, src="10.0.0.2:999"), second, replace(last, src="10.0.0.2:999"))
    Path("s.yaml").write_text(dump_sessions([replace(session(*PING, transport=TransportType.UDP), legs=legs)]))
    fuzzproto("replay", "s.yaml", *scripted("roaming"), status=0)
    assert "followed b'ACK" in heard()


def test_a_server_that_answers_from_a_timer_loses_no_reply():
    outcomes = fuzz(session_file(*PING), *whole_legs(*["PING"] * 20), *scripted("timer"), status=0)["outcomes"]
    assert outcomes["succeeded"] == 20


def test_a_server_that_sleeps_before_an_error_is_waited_for():
    assert fuzz(session_file(*PING), *whole_legs(*["!slow"] * 5), *scripted("plain"))["outcomes"]["rejected"] == 5


@pytest.mark.slow
def test_a_server_that_still_answers_errors_but_no_good_request_has_hung():
    (finding,) = fuzz(session_file(*PING), *whole_legs("PING", "!jam", "x", "y"), *scripted("plain"), status=1)[
        "findings"
    ]
    assert finding["kind"] == "hang" and "!jam" in finding["cause"]


def test_a_protocol_without_replies_is_fuzzed():
    result = fuzz(session_file(PING[0], transport=TransportType.UDP), "--cases", 100, *scripted("sink"), status=0)
    assert result["outcomes"]["succeeded"] == 100 < len(heard().splitlines())


@pytest.mark.slow
def test_a_server_that_exits_after_each_conversation_is_not_crashing():
    result = fuzz(session_file(*PING), *whole_legs("PING", "x", "PING"), *scripted("one-shot"), status=0)
    assert (result["outcomes"]["succeeded"], result["unconfirmed"]) == (2, [])


def test_replies_that_never_end_hold_nothing_up():
    result = fuzz(
        session_file(*PING), *whole_legs("!endless", "!drip", "PING"), "--timeout", 0.1, *scripted("plain"), status=0
    )
    assert (result["outcomes"]["rejected"], result["outcomes"]["succeeded"]) == (2, 1)


def test_source_address_and_rate_limit():
    options = ["--source", "127.0.0.9", "--rate", 50]
    result = fuzz(session_file(*PING), *whole_legs(*["PING"] * 11), *options, *scripted("peers"), status=0)
    assert {line.split()[-1] for line in heard().splitlines()} == {"127.0.0.9"}
    assert result["seconds"] >= 10 / 50


def test_an_echo_written_by_hand_carries_the_live_ticket():
    recorded = yaml_session(
        ("client", '{string: "PING\\n"}'),
        ("server", '{string: "200 ticket"}, {delimiter: "="}, {id: 0, string: stale}, {delimiter: "\\n"}'),
        ("client", '{string: "USE "}, {echo: leg 2 token 0, text: stale}, {delimiter: "\\n"}'),
        ("server", '{string: "200 used\\n"}'),
    )
    Path("s.yaml").write_text(dump_sessions([recorded]))
    assert "went as recorded" in fuzzproto("replay", "s.yaml", *scripted("ticket"), status=0).stdout


@pytest.mark.slow
def test_later_replies_that_differ_fail_a_replay_and_leave_a_run_incomplete():
    recording = session_file(*PING, b">OTHER\n", b"<200 fine\n")
    assert "diverges from the recording at leg 4" in fuzzproto("replay", recording, *scripted("plain"), status=1).stdout
    assert "diverges at leg 4" in fuzzproto("fuzz", recording, "--cases", 5, *scripted("plain"), status=3).stderr


def test_a_target_that_never_answers_stops_the_job_and_leaves_no_folder():
    assert "never answered" in refusal("fuzz", session_file(*PING), "--out", "run", "--timeout", 0.1, *scripted("mute"))
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_server_that_is_done_with_the_recorded_id_has_not_hung():
    Path("ids.yaml").write_text("""{version: 1, sessions: [{transport: udp, legs: [
        {from: client, tokens: [{id: 0, blob: "9ce1"}, {id: 1, string: ping}]},
        {from: server, tokens: [{echo: leg 1 token 0, hex: "9ce1"}, {string: pong}]}]}]}""")
    result = fuzz("ids.yaml", *fixed("leg: 1, token: 1, text: bye"), "--", *SCRIPTED, "ids", "{port}", status=0)
    assert result["outcomes"]["unanswered"] == 1 and result["unconfirmed"] == []
