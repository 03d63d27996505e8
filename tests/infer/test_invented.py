"""From one conversation of a protocol that nobody has described, with no help from a live target."""

import pytest

from fuzzproto.replay.player import Player
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Move
from fuzzproto.session.edits import Edit, insert
from fuzzproto.session.model import Side
from helpers import session, slow
from invented import Protocol, Refused

ADDED = b"+" * 20


def grown_field_is_accepted(seed):
    protocol = Protocol(seed)
    ticket, values = protocol.ticket(), [protocol.values() for _ in range(5)]
    turns = []
    for number in range(5):
        turns += [b">" + protocol.request(number, ticket, values[number]), b"<" + protocol.reply(number, ticket)]
    recording = Recording([session(*turns)], Side.CLIENT, False)

    number = protocol.random.randint(1, 4)
    which = protocol.random.randrange(len(values[number]))
    value, flat = values[number][which], recording.flat_legs[0][2 * number]
    middle = flat.recorded.rindex(protocol.fields(values[number])) + len(protocol.fields(values[number]))
    middle -= len(protocol.fields(values[number])) - len(protocol.fields(values[number][: which + 1])) + len(value) - 2
    leaf = next(leaf for leaf in flat.leaves if flat.extent(leaf.id)[1] > middle)
    edit = Edit(leaf.id, insert(ADDED, middle - flat.extent(leaf.id)[0]))

    fresh = protocol.ticket()
    player = Player(recording.script(0, (*recording.clean[0][:number], Move(0, 2 * number, (edit,)))), thorough=True)
    action = player.start()
    for earlier in range(number):
        player.received(protocol.reply(earlier, fresh))
        action = player.silence()
    try:
        return protocol.parse(action.packets[-1], number, fresh)[which] == value[:2] + ADDED + value[2:]
    except (Refused, IndexError):
        return False


@pytest.mark.parametrize("count", [30, *slow(200)])
def test_a_grown_field_is_accepted_by_nine_protocols_in_ten(count):
    failed = [seed for seed in range(count) if not grown_field_is_accepted(seed)]
    print(f"{count - len(failed)} of {count} accepted")
    assert len(failed) <= count // 10, failed
