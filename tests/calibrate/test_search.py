"""The search for relations, against a function that stands in for the target."""

import base64
import zlib
from contextlib import suppress
from types import SimpleNamespace

import pytest

from fakes import stage_context
from fuzzproto.calibrate.experiments.lessons import lessons_of_all
from fuzzproto.calibrate.experiments.search import RelationSearch
from fuzzproto.calibrate.experiments.trial import TrialResult
from fuzzproto.calibrate.result import UnfinishedSearch
from fuzzproto.execute.observation import Observation
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.reach import Reach
from fuzzproto.replay.recording import Recording
from fuzzproto.session.edits import Edit, insert
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.stages.late_experiments import LateExperimentStage
from helpers import yaml_session

FINE = ("server", "{string: fine}")


def blob(data):
    return f"{{blob: '{data.hex()}'}}"


def around(write, value=b"lantern"):
    """The tokens of a message in which nothing but the value has been recognised."""
    head, tail = write(value).split(value)
    return ", ".join(
        [*([blob(head)] if head else []), f"{{string: {value.decode()}}}", *([blob(tail)] if tail else [])]
    )


def written_by(write, value=b"lantern"):
    """A strict target: it takes a message only if `write` makes it from some text."""

    def accepts(data):
        starts = range(max(0, len(write(value).split(value)[0]) - 1), 24)
        texts = (data[start:end] for start in starts for end in range(max(start + 1, len(data) - 24), len(data) + 1))
        return any(text.isalnum() and len(text) < 400 and _writes(write, text, data) for text in texts)

    return accepts


def _writes(write, text, data):
    with suppress(OverflowError, ValueError):
        return write(text) == data


def new_search(*legs):
    recording = Recording([yaml_session(*legs)], Side.CLIENT, False)
    return recording, RelationSearch(SimpleNamespace(recording=recording, reach=Reach()))


def settle(accepts, *legs):
    """Returns the legs as the search leaves them, and its lessons."""
    recording, search = new_search(*legs)
    with suppress(StopIteration):
        trial = next(search.trials)
        while True:
            is_accepted = accepts(FlatMessage(trial.leg).render(trial.edits))
            trial = search.trials.send(TrialResult.ACCEPTED if is_accepted else TrialResult.REFUSED)
    return search.recording().flat_legs[0], list(lessons_of_all(recording, search.recording()))


def with_more(flat, value, more):
    offset = flat.expanded.rindex(value) + 1
    at = flat.leaf_at(offset)
    return flat.render([Edit(flat.leaves[at].id, insert(more, offset - flat.offsets[at]))])


def padded(data, size=4):
    return data + bytes(-len(data) % size)


def quic(number):
    return bytes([number]) if number < 64 else (0x4000 | number).to_bytes(2)


def coap(number):
    return bytes([0xB0 | number]) if number < 13 else bytes([0xBD, number - 13])


WRITERS = {
    "nested": lambda v: (
        b"\xf0" + (len(v) + 5).to_bytes(4, "little") + b"\xe1" + len(v).to_bytes(2, "little") + v + b"\xe2\xe3"
    ),
    "whole message": lambda v: b"\xf0\xf1" + (len(v) + 6).to_bytes(2) + b"\xe1" + v + b"\xe2",
    "words": lambda v: b"\x81\xca" + (len(padded(bytes(1) + v)) // 4).to_bytes(2) + padded(bytes([len(v)]) + v),
    "padding outside": lambda v: b"\xf0\xf1" + len(v).to_bytes(2) + padded(v) + b"\xe1\xe2",
    "high bits": lambda v: b"\xf0" + (len(v) << 4 | 9).to_bytes(2) + v,
    "low bits": lambda v: b"\xf0" + (0xA000 | len(v)).to_bytes(2) + v,
    "bcd": lambda v: b"\xf0" + bytes.fromhex(f"{len(v):04}") + v,
    "quic twice": lambda v: b"\xf0" + quic(len(quic(len(v)) + v) + 1) + b"\xe1" + quic(len(v)) + v,
    "coap": lambda v: b"\x40\x01\xf3\xe9" + coap(len(v)) + v + b"\xff\xe1",
    "apart": lambda v: b"\xf0" + len(v).to_bytes(2, "little") + b"\xe1\xe2\xe3\xe4\xe5" + v + b"\xe6",
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_lengths_that_the_target_needs_are_found(name):
    write = WRITERS[name]
    (flat, _), _ = settle(written_by(write), ("client", around(write)), FINE)
    for size in (1, 2, 3, 50, 150):
        assert with_more(flat, b"lantern", b"x" * size) == write(b"l" + b"x" * size + b"antern")


def test_a_chain_of_binary_values_is_taken_apart():
    values = [b"\xd1\x9c\xe7\x88\xf3\xa4", b"\xb2\xc5\x96\xe9\xfa\x8b\xdc\xad\x9e", b"\x87\xf8\xc9\xba\xeb"]

    def write(items):
        return b"".join(bytes([0xA0 + at]) + len(item).to_bytes(2, "little") + item for at, item in enumerate(items))

    def accepts(data):
        items, rest = [], data
        while len(rest) >= 3:
            size = int.from_bytes(rest[1:3], "little")
            items, rest = [*items, rest[3 : 3 + size]], rest[3 + size :]
        return len(items) == 3 and write(items) == data

    (flat, _), _ = settle(accepts, ("client", blob(write(values))), FINE)
    for value in values:
        longer = [each[:1] + b"x" * 300 + each[1:] if each is value else each for each in values]
        assert with_more(flat, value, b"x" * 300) == write(longer)


def test_a_length_that_the_target_does_not_want_is_dropped():
    tokens = "{blob: f0}, {id: 0, length: 1, as: u8}, {id: 1, string: lantern}"
    _, told = settle(lambda data: data.startswith(b"\xf0\x07"), ("client", tokens), FINE)
    assert told == ["leg 1: token 0 is not the length of token 1"]


def test_a_length_stays_if_the_target_only_limits_the_size():
    def accepts(data):
        return data[0] == 0xF0 and data[1] <= min(7, len(data) - 2)

    assert settle(accepts, ("client", "{blob: f0}, {length: 1, as: u8}, {id: 1, string: lantern}"), FINE)[1] == []


@pytest.mark.parametrize("answer", [True, False])
def test_nothing_is_learned_from_a_target_that_never_changes_its_mind(answer):
    assert settle(lambda data: answer, ("client", around(WRITERS["nested"])), FINE)[1] == []


def test_a_frozen_length_is_left_alone():
    tokens = "{blob: f0}, {id: 0, length: 1, as: u8, frozen: true}, {id: 1, string: lantern}"
    assert settle(lambda data: data.startswith(b"\xf0\x07"), ("client", tokens), FINE)[1] == []


def test_random_bytes_in_base64_are_recognised_by_what_the_target_takes():
    def accepts(data):
        with suppress(ValueError):
            return data == bytes([0xF0, len(data) - 2]) + base64.b64encode(base64.b64decode(data[2:]))

    _, told = settle(accepts, ("client", "{blob: f0}, {length: 1, as: u8}, {id: 1, string: 5xQ9zK2w8Ew=}"), FINE)
    assert len(told) == 1 and told[0].endswith("is encoded as base64")


def test_a_checksum_that_one_message_cannot_prove_is_found():
    def write(value):
        return b"\xf0" + value + bytes([sum(b"\xf0" + value) % 256])

    (flat, _), _ = settle(lambda data: data == write(data[1:-1]), ("client", around(write)), FINE)
    assert with_more(flat, b"lantern", b"xy") == write(b"lxyantern")


def test_the_size_before_compression_is_found():
    def write(value):
        return b"\xf0" + len(value).to_bytes(2) + zlib.compress(value)

    tokens = "{blob: f0 00 07}, {encoding: zlib, group: [{string: lantern}]}"
    (flat, _), _ = settle(
        lambda data: data == write(zlib.decompress(data[3:])) if data[3:4] == b"x" else False, ("client", tokens), FINE
    )
    assert with_more(flat, b"lantern", b"xyz" * 100) == write(b"l" + b"xyz" * 100 + b"antern")


def test_a_format_is_corrected_in_a_leg_that_gets_no_answer():
    def write(value):
        return b"\xf0" + quic(len(value)) + value

    leg = ("client", "{blob: f0}, {length: 1, as: u8}, {id: 1, string: lantern}")
    (_, _, last), _ = settle(written_by(write), leg, FINE, leg)
    assert with_more(last, b"lantern", b"x" * 80) == write(b"l" + b"x" * 80 + b"antern")


def test_the_search_goes_on_in_the_run_and_its_cases_carry_their_repairs():
    write, accepts, notes = WRITERS["nested"], written_by(WRITERS["nested"]), []
    recording, search = new_search(("client", around(write)), FINE)
    unfinished, stored = UnfinishedSearch(search, next(search.trials)), recording.flat_legs[0][0]
    stage = LateExperimentStage(stage_context(recording.sessions), unfinished, recording, notes.append)
    while cases := stage.next_cases(1):
        is_accepted = accepts(stored.render(cases[0].moves[0].edits))
        stage.observe(cases[0], Observation(Outcome.SUCCEEDED if is_accepted else Outcome.REJECTED))
    sent = [stored.render(case.moves[0].edits) for case in stage.repaired.next_cases(500)]
    assert write(b"A" * 600) in sent and "a later experiment on leg 1" in notes[0]
