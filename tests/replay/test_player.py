"""The player does no I/O, so each test is a transcript."""

from dataclasses import replace

import pytest

from fuzzproto import Plugin
from fuzzproto.calibrate.dry_run import DryRunResult
from fuzzproto.calibrate.reach import reach_of, session_reach
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.process.target import Usage
from fuzzproto.replay.player import GREETING, Outcome, Player, Then
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Move
from fuzzproto.session.model import Side, TransportType
from helpers import session, yaml_session

LOGIN = session(b"<220 hi\r\n", b">USER bob\r\n", b"<331 more\r\n", b">QUIT\r\n", b"<221 bye\r\n")


def player(recorded=LOGIN, moves=None, side=Side.CLIENT):
    recording = Recording([recorded], side, recorded.transport is TransportType.UDP)
    return Player(recording.script(0, moves or recording.clean[0]))


def greeted(**options):
    playing = player(**options)
    assert playing.start()[:2] == ([], Then.WAIT)
    assert playing.received(b"220 other words\r\n")[:2] == ([b"USER bob\r\n"], Then.WAIT)
    return playing


def test_a_clean_conversation_with_a_reply_in_pieces():
    playing = greeted()
    assert playing.received(b"331 m") is None
    assert playing.received(b"\r\n").packets == [b"QUIT\r\n"]
    assert playing.received(b"221 bye\r\n")[:2] == ((), Then.CLOSE)
    assert playing.outcome is Outcome.SUCCEEDED


def test_the_same_player_plays_the_server():
    playing = player(side=Side.SERVER)
    assert playing.start().packets == [b"220 hi\r\n"]
    assert playing.received(b"USER eve\r\n").packets == [b"331 more\r\n"]


def test_the_first_deviation_is_the_outcome_and_the_script_goes_on():
    playing = greeted()
    assert playing.received(b"500 no\r\n").packets == [b"QUIT\r\n"]
    playing.closed(Outcome.RESET)
    assert playing.outcome is Outcome.REJECTED


def test_silence_is_not_a_closed_connection():
    silent, closed = greeted(), greeted()
    assert silent.silence().packets == [b"QUIT\r\n"]
    closed.closed(Outcome.CLOSED)
    assert (silent.outcome, closed.outcome) == (Outcome.UNANSWERED, Outcome.CLOSED)


def test_a_plugin_may_take_silence_for_a_refused_login():
    class Silenced(Plugin):
        def why_unanswered(self):
            return "the key is wrong"

    recording = Recording([session(b">open\n", b"<done\n")], Side.CLIENT, False)
    playing = Player(recording.script(0, recording.clean[0], PluginPipeline([Silenced], Side.CLIENT, 7)), thorough=True)
    playing.start()
    playing.silence()
    assert playing.outcome is Outcome.UNANSWERED
    first = DryRunResult({0: playing.exchanges[0]}, {}, playing.outcome, "", True, None, Usage())
    later = first._replace(exchanges={}, outcome=Outcome.SUCCEEDED)  # it no longer waits
    (untested,) = reach_of([session_reach(recording, 0, recording.replies[0], [first, later])]).untested
    assert "does not answer (the key is wrong)" in untested.reason


def test_after_some_silences_the_rest_is_sent_without_waiting():
    playing = greeted(moves=(Move(0, 1, times=100),))
    assert [len(playing.silence().packets) for _ in range(3)] == [1, 1, 97]


def test_an_endless_reply_is_cut_off():
    playing = greeted()
    reads = next(count for count in range(1, 100) if playing.received(b"y" * 65536))
    assert reads < 10


def test_a_fresh_value_is_echoed():
    recorded = yaml_session(
        ("server", '{string: id}, {delimiter: "="}, {id: 0, string: old}, {delimiter: "\\n"}'),
        ("client", "{echo: leg 1 token 0, text: old}"),
    )
    recording = Recording([recorded], Side.CLIENT, False)
    recording.replies[0][-1] = recording.replies[0][-1].like([b"id=one\n", b"id=two\n"])
    playing = Player(recording.script(0, recording.clean[0]))
    playing.start()
    assert playing.received(b"id=brand_new\n").packets == [b"brand_new"]


@pytest.mark.parametrize(("reply", "outcome"), [(b"\x12\x34\x81\x80", "succeeded"), (b"\x12\x34\x81\x83", "rejected")])
def test_a_binary_reply_is_judged_by_its_first_bytes(reply, outcome):
    playing = player(session(b">\x12\x34\x01\x00", b"<\x12\x34\x81\x80", transport=TransportType.UDP))
    playing.start()
    playing.received(reply)
    assert playing.outcome == outcome


def test_bytes_that_repeat_the_request_or_vary_are_no_rejection():
    recorded = session(b">\x12\x34\x01\x00", b"<\x12\x34\x81\x80", transport=TransportType.UDP)
    reply = Recording([recorded], Side.CLIENT, True).replies[0][0]
    assert reply.resembles(b"\xff\x34\x81\x80", request=b"\xff\x34\x01\x00")
    assert reply.like([b"\x12\x34\x81\x01", b"\x12\x34\x81\x02"]).resembles(b"\x12\x34\x81\x03")


def test_no_reply_is_expected_to_a_leg_that_is_never_sent():
    legs = LOGIN.legs
    without_quit = replace(LOGIN, legs=(*legs[:3], replace(legs[3], send=False), legs[4]))
    assert list(Recording([without_quit], Side.CLIENT, False).replies[0]) == [GREETING, 1]
