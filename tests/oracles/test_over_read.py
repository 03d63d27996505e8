"""A longer reply is an over-read only if the raised length has caused it."""

from random import Random

import pytest

from fakes import WATCHED, FakeExecutor
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Shift, replace
from fuzzproto.session.model import Side
from fuzzproto.transport.player_connection import Timing
from fuzzproto.triage.index import FindingIndex
from fuzzproto.triage.replayer import Replayer
from fuzzproto.triage.triage import Triage
from helpers import yaml_session

TALK = yaml_session(
    ("client", '{id: 0, length: 1, as: u16be}, {id: 1, string: "kitchen"}'),
    ("server", '{id: 0, string: "ok kitchen"}'),
)
RECORDING = Recording([TALK], Side.CLIENT, False)
PROFILE = Profile(RECORDING, Timing(1, 1, 1), patience=3)
USUAL, FOREIGN = b"ok kitchen", Random(1).randbytes(200)
RAISED = Move(0, 0, (Edit(0, Shift(len(FOREIGN))),))
STORING = Move(0, 0, (Edit(1, replace(b"store")),))


def case_of(*moves):
    return Case((moves,), 0, 0, "test")


def over_reads(message, memory):
    return USUAL + FOREIGN[: int.from_bytes(message[:2]) - len(b"kitchen")]


def over_reads_once_the_heap_is_used(message, memory):
    memory["is used"] = memory.get("is used") or b"store" in message
    reply = over_reads(message, memory) if b"kitchen" in message else USUAL
    return reply if memory["is used"] else USUAL.ljust(len(reply), b"\0")


def shows_what_was_stored(message, memory):
    if b"store" in message:
        memory["stored"] = FOREIGN
    return USUAL + memory.get("stored", b"")


def delivers_once_what_was_stored(message, memory):
    if b"store" in message:
        memory["queued"] = FOREIGN
        return USUAL
    return USUAL + memory.pop("queued", b"")


def findings_of(server):
    executor = FakeExecutor(lambda messages, memory: server(b"".join(messages), memory), profile=PROFILE)
    oracles = Oracles(WATCHED, PROFILE)
    history = [case_of(STORING), case_of(RAISED)]
    *_, failure = (oracles.judge(case, executor.run(case)) for case in history)
    assert failure.kind is FailureKind.DISCLOSURE
    news = []
    index = FindingIndex((), RECORDING.flat_legs, news.append)
    Triage(Replayer(executor, oracles, lambda: False), index).examine(failure, history, 0.0)
    return news


@pytest.mark.parametrize("server", [over_reads, over_reads_once_the_heap_is_used])
def test_an_over_read_is_confirmed(server):
    (finding,) = findings_of(server)
    assert finding.confirmed and finding.what == "the reply grows with a claimed length"


@pytest.mark.parametrize("server", [shows_what_was_stored, delivers_once_what_was_stored])
def test_stored_data_of_about_the_claimed_size_is_no_finding(server):
    assert findings_of(server) == []


@pytest.mark.parametrize("moves", [(Move(0, 0), RAISED), (RAISED._replace(times=2),)])
def test_the_reply_to_another_copy_of_the_leg_is_not_judged(moves):
    exchanges = [Exchange(0, b"", USUAL + FOREIGN, 1, Outcome.SUCCEEDED)]
    oracles, observation = Oracles(WATCHED, PROFILE), Observation(Outcome.SUCCEEDED, exchanges)
    assert oracles.judge(case_of(RAISED), observation) and not oracles.judge(case_of(*moves), observation)
