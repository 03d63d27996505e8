"""The answering responder, as transcripts."""

from ipaddress import IPv4Interface

from fuzzproto.infer.reflected_ids import with_reflected_ids
from fuzzproto.replay.answering import AnsweringScript, CaseProgress, Responder
from fuzzproto.replay.player import Outcome, Player
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace
from fuzzproto.session.model import Side, TransportType
from helpers import session

STORE = session(b">LIST all\n", b"<one two\n", b">GET one\n", b"<first\n", b">QUIT\n", b"<bye\n")
GARBLED = Move(0, 3, (Edit(WHOLE_LEG, replace(b"garbled\n")),))


def talk(sessions, moves, *connections):
    """Each connection is a list of requests, in which None is a silence. Returns all answers, and the outcome."""
    recording = Recording(with_reflected_ids(sessions), Side.SERVER, sessions[0].transport is TransportType.UDP)
    responder = Responder(recording, None, IPv4Interface("127.0.0.1/8"))
    progress = CaseProgress(
        responder, Case((moves,), moves[0].session, moves[0].leg, "test") if moves else responder.clean_case(0)
    )
    answers = []
    for requests in connections:
        script = AnsweringScript(responder, lambda _: progress)
        player = Player(script)
        answers += player.start().packets
        for request in requests:
            if request is None:
                script.note_silence()
            action = player.silence() if request is None else player.received(request)
            answers += action.packets if action else ()
    return answers, progress.outcome


def test_each_request_gets_the_answer_that_fits_it_in_any_order():
    answers, outcome = talk([STORE], None, [b"GET two\n", b"LIST some\n", b"LIST all\n", b"QUIT\n"])
    assert (answers, outcome) == ([b"first\n", b"one two\n", b"one two\n", b"bye\n"], Outcome.SUCCEEDED)


def test_requests_may_come_in_pieces_or_together():
    assert talk([STORE], None, [b"LIST", b" all\nGET one\nQUIT\n"])[0] == [b"one two\n", b"first\n", b"bye\n"]


def test_the_mutation_is_served_once_on_whichever_connection_asks_for_it():
    answers, outcome = talk([STORE], (Move(0, 1), GARBLED, Move(0, 5)), [b"LIST all\n"], [b"GET one\n", b"GET one\n"])
    assert (answers, outcome) == ([b"one two\n", b"garbled\n", b"first\n"], Outcome.REJECTED)


def test_after_a_mutation_a_silent_client_gets_the_rest_unasked():
    answers, outcome = talk([STORE], (Move(0, 1), GARBLED, Move(0, 5)), [b"LIST all\n", b"GET one\n", None])
    assert (answers[-2:], outcome) == ([b"garbled\n", b"bye\n"], Outcome.UNANSWERED)


def test_answers_can_be_out_of_order():
    assert talk([STORE], (Move(0, 3), Move(0, 1)), [b"LIST all\n"])[0] == [b"first\n"]


def test_a_server_may_speak_first():
    greeting = session(b"<hello\n", b">NAME bob\n", b"<welcome\n")
    assert talk([greeting], None, [b"NAME eve\n"]) == ([b"hello\n", b"welcome\n"], Outcome.SUCCEEDED)


def test_tags_and_short_ids_are_echoed():
    tagged = session(b">a001 LOGIN bob\r\n", b"<a001 OK done\r\n")
    assert talk([tagged], None, [b"b77 LOGIN bob\r\n"])[0] == [b"b77 OK done\r\n"]
    question = b"\x00\x01\x00\x00\x00\x00\x00\x00\x04host\x04test\x00"
    lookups = [
        session(
            b">" + tag + b"\x01\x00" + question + kind,
            b"<" + tag + b"\x81\x80" + question + kind + tail,
            transport=TransportType.UDP,
        )
        for tag, kind, tail in ((b"\x5a\xc3", b"\x00\x01\x00\x01", b"four"), (b"\x91\x0e", b"\x00\x1c\x00\x01", b"six"))
    ]
    (answer,), _ = talk(lookups, None, [b"\xab\xcd\x01\x00" + question + b"\x00\x1c\x00\x01"])
    assert answer.startswith(b"\xab\xcd\x81\x80") and answer.endswith(b"six")
