"""From one conversation of a protocol that nobody has described, fuzzproto grows a value so that it is accepted."""

import os
import signal
from itertools import count, islice
from random import Random

import anycrc
import pytest

from fuzzproto.replay.player import Player
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Move
from fuzzproto.session.edits import Edit, insert
from fuzzproto.session.model import Side
from helpers import eventually, is_listening, session, slow
from invented import Protocol, Refused
from invented.checksums import CATALOGUE, fletcher
from invented.client import converse, trigger_bug
from invented.features import FEATURES
from invented.harness import failed_seeds, server_command
from invented.lengths import Nibble, Quic

ADDED = b"+" * 20
FIRST_SEED = int(os.environ.get("INVENTED_FIRST_SEED", "10000"))
PORTS = count(21000)


@pytest.fixture(scope="module")
def protocols():
    return [Protocol(seed) for seed in range(40)] + [Protocol(seed, rich=True) for seed in range(160)]


def accepts(protocol, data, ticket):
    try:
        return bool(protocol.parse(data, protocol.planted[0], ticket))
    except Refused:
        return False


def test_every_feature_is_drawn(protocols):
    assert {feature for protocol in protocols for feature in protocol.features} == FEATURES.keys()


def test_the_writers_agree_with_published_values():
    for name, crc in CATALOGUE.items():
        assert crc(b"123456789") == anycrc.Model(name).calc(b"123456789"), name
    assert (fletcher(b"abcde", 1, "little"), fletcher(b"abcde", 2, "little")) == (0xC8F0, 0xF04FC729)
    assert [Quic().write(value).hex() for value in (37, 15293, 494878333)] == ["25", "7bbd", "9d7f3e7d"]
    assert [Nibble(11, 0).write(value).hex() for value in (12, 13, 269)] == ["bc", "bd00", "be0000"]


def test_a_parser_accepts_its_own_grown_requests_and_only_one_has_the_bug(protocols):
    for protocol in protocols:
        ticket, triggers = protocol.tickets.fresh(), []
        assert protocol.ticket_in(protocol.reply(0, ticket)) == ticket
        for number, recorded in enumerate(protocol.recorded):
            for position in (None, *range(len(recorded))):
                values = protocol.grown(number, position)
                assert protocol.parse(protocol.request(number, ticket, values), number, ticket) == values
                if protocol.triggers_bug(number, values):
                    triggers.append((number, position))
        assert triggers == [protocol.planted]


def test_a_parser_refuses_a_stale_length_checksum_or_ticket(protocols):
    for protocol in protocols:
        (number, position), frame, ticket = protocol.planted, protocol.frame, protocol.tickets.recorded
        old, new = (protocol.request_payload(number, ticket, protocol.grown(number, at)) for at in (None, position))
        old_header, new_header = (frame.header(protocol.types[number], len(payload)) for payload in (old, new))
        valid = frame.checked(new_header, new)
        assert accepts(protocol, frame.stuffed(valid), ticket)
        if frame.length:
            assert not accepts(protocol, frame.stuffed(frame.checked(old_header, new)), ticket)
        if frame.checksum:
            stale = valid[: -frame.checksum.width] + frame.checked(old_header, old)[-frame.checksum.width :]
            assert stale == valid or not accepts(protocol, frame.stuffed(stale), ticket)
        if ticket:
            assert not accepts(protocol, frame.stuffed(valid), ticket[:-1] + bytes([ticket[-1] ^ 1]))


def test_a_parser_refuses_a_stale_length_in_the_body(protocols):
    pick, tried = Random(0), 0
    for protocol in protocols:
        (number, position), ticket = protocol.planted, protocol.tickets.recorded
        payload = protocol.request_payload(number, ticket, protocol.recorded[number])
        at = payload.rfind(protocol.recorded[number][position])
        if at >= 0 and not protocol.body.name.startswith(("rest", "xml")):
            longer = payload[: at + 1] + pick.randbytes(40) + payload[at + 1 :]
            assert not accepts(protocol, protocol.frame.write(protocol.types[number], longer), ticket)
            tried += 1
    assert tried > 50


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize("seeds", [3, pytest.param(300, marks=pytest.mark.long)])
@pytest.mark.parametrize("rich", [False, True])
def test_a_client_that_knows_the_protocol_can_crash_its_server(background, rich, seeds):
    for seed in range(seeds):
        protocol, port = Protocol(seed, rich), next(PORTS)
        server = background(*server_command(protocol, port))
        eventually(lambda port=port: is_listening(port))
        first, second = (converse(protocol, port, protocol.recorded) for _ in range(2))
        assert first[1:] == [protocol.reply(number, b"") for number in (1, 2, 3)]
        assert first[0] != second[0] or not protocol.ticket_size
        trigger_bug(protocol, port)
        assert server.wait(20) == -signal.SIGABRT, seed


def is_accepted_without_a_target(protocol):
    recording = Recording([session(*protocol.conversation())], Side.CLIENT, False)

    number, which = protocol.planted
    values, flat = protocol.recorded[number], recording.flat_legs[0][2 * number]
    value = values[which]
    end = flat.recorded.rindex(protocol.body.write(values)) + len(protocol.body.write(values[: which + 1]))
    middle = end - len(value) + 2
    leaf = next(leaf for leaf in flat.leaves if flat.extent(leaf.id)[1] > middle)
    edit = Edit(leaf.id, insert(ADDED, middle - flat.extent(leaf.id)[0]))

    fresh = protocol.tickets.fresh()
    player = Player(recording.script(0, (*recording.clean[0][:number], Move(0, 2 * number, (edit,)))), thorough=True)
    action = player.start()
    for earlier in range(number):
        player.received(protocol.reply(earlier, fresh))
        action = player.silence()
    try:
        return protocol.parse(action.packets[-1], number, fresh)[which] == value[:2] + ADDED + value[2:]
    except (Refused, IndexError):
        return False


@pytest.mark.parametrize("seeds", [30, *slow(200)])
def test_without_a_target_a_grown_field_is_accepted_by_nine_plain_protocols_in_ten(seeds):
    # Only a live target can tell a small counter from a constant, or a cookie that holds its own size from a length.
    undecidable = ("counter", "size-first", "size-second")
    decidable = (each for each in map(Protocol, count()) if not each.tickets.name.startswith(undecidable))
    failed = [each.seed for each in islice(decidable, seeds) if not is_accepted_without_a_target(each)]
    print(f"{seeds - len(failed)} of {seeds} accepted")
    assert len(failed) <= seeds // 10, failed


@pytest.mark.slow
@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(
    ("rich", "seed"),
    [
        *[(False, 0), (False, 1), (True, 0), (True, 1)],
        pytest.param(True, 10039, id="the recorded ticket comes up during calibration"),
        pytest.param(True, 10052, id="a value at the very start of a plain form"),
    ],
)
def test_the_command_finds_the_planted_bug(tmp_path, rich, seed):
    assert failed_seeds([Protocol(seed, rich)], tmp_path) == []


@pytest.mark.long
@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(("rich", "seeds", "allowed"), [(True, 100, 10), (False, 200, 2)], ids=["rich", "plain"])
def test_the_command_finds_the_planted_bug_in_nearly_all_protocols(tmp_path, rich, seeds, allowed):
    failed = failed_seeds([Protocol(FIRST_SEED + at, rich) for at in range(seeds)], tmp_path)
    assert len(failed) <= allowed, failed
