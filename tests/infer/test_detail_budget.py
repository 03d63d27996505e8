import zlib
from random import Random

import pytest

from fuzzproto.api import detail_budget
from fuzzproto.api.inputs import Conversation, InputOptions
from fuzzproto.api.seeds import sessions_of
from fuzzproto.infer import service_traits
from fuzzproto.session.model import Kind, leaves
from helpers import flow


def message(random):
    words = (bytes(random.choices(b"abcdefghijklmnop", k=random.randint(5, 12))) for _ in range(3))
    body = b"".join(bytes([len(word)]) + word for word in words)
    framed = b"\xa5\x5a" + len(body).to_bytes(2) + body
    return framed + zlib.crc32(framed).to_bytes(4)


def tokenized(flows, is_preview):
    found, notes = [Conversation(number, each) for number, each in enumerate(flows, 1)], []
    sessions = sessions_of(found, found, InputOptions(dissect=False, is_preview=is_preview), notes.append)
    return [leg for session in sessions for leg in session.legs], notes


def kinds(leg):
    return [leaf.kind for leaf in leaves(leg.tokens)]


@pytest.fixture
def flows():
    random = Random(1)
    return [
        flow(*(b">" + b"".join(message(random) for _ in range(count)) for count in (2, 2, 1, 1, 1, 1)))
        for _ in range(12)
    ]


def test_past_the_budget_messages_keep_only_their_envelope(flows, monkeypatch):
    monkeypatch.setattr(detail_budget, "_SMALL_CAPTURE", 1000)
    monkeypatch.setattr(detail_budget, "_MOST_STUDIED", 0)
    monkeypatch.setattr(detail_budget, "_BUDGET", 1080)  # it ends within a turn
    (short, notes), (full, no_notes) = tokenized(flows, True), tokenized(flows, False)
    assert [(leg.data, leg.frame) for leg in short] == [(leg.data, leg.frame) for leg in full]
    assert all(kinds(leg).count(Kind.LENGTH) == 4 for leg in (*short[:11], full[11], full[-1]))
    assert all(kinds(leg) == [Kind.BLOB, Kind.LENGTH, Kind.BLOB, Kind.CHECKSUM] for leg in short[11:])
    assert len(notes) == 1 and "from flow 2 on" in notes[0] and "--flow N" in notes[0] and not no_notes


def test_a_small_capture_has_no_budget(flows):
    assert tokenized(flows, True) == tokenized(flows, False)


def test_earlier_flows_leave_enough_work_to_later_ones_that_are_played(flows, monkeypatch):
    monkeypatch.setattr(service_traits, "WORK", 40_000)
    (*_, shown), (*_, played) = (tokenized(flows, is_preview)[0] for is_preview in (True, False))
    assert kinds(shown).count(Kind.LENGTH) == 1 < kinds(played).count(Kind.LENGTH)
