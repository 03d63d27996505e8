"""Each message is a stream's digit, a letter, and a full stop if it ends that stream's part."""

import pytest

from fuzzproto import Plugin
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.replay.plain_replies import whole_reply
from fuzzproto.replay.player import Outcome, Player, Then
from fuzzproto.replay.recording import Recording
from fuzzproto.session.model import Side
from helpers import yaml_session


class Streams(Plugin):
    def message_end(self, data):
        return 3

    def unwrap(self, message, sender):
        return message

    def ends_reply(self, message):
        return message.endswith(b".")

    def stream_id(self, message):
        return int(message[:1])


@pytest.mark.parametrize(
    ("live", "recorded", "expected"),
    [
        ("1a 1b", "1a 1b.", None),
        ("1a 1b 1c. 1d.", "1a 1b.", "1a 1b 1c."),
        ("1a.", "1a 1b 1c.", "1a."),
        ("3x 1a 3y. 1b.", "1a 1b. 3x 3y.", "1a 1b. 3x 3y."),
        ("3x. 1a.", "1a.", "1a."),
        ("1a 1b 1c", "1a 1b", "1a 1b"),
        ("1a 0z.", "1a 1b. 3x.", "1a 0z."),
        ("1a 3x 3y. 1b.", "", "3x 3y."),
    ],
)
def test_a_reply_is_whole_once_each_of_its_streams_is(live, recorded, expected):
    messages = live.encode().split()
    indexes = whole_reply(messages, recorded.encode().split(), Streams())
    assert (indexes and b" ".join(messages[at] for at in indexes).decode()) == expected


@pytest.mark.parametrize("thorough", [False, True])
def test_an_answer_that_comes_early_is_kept_for_its_turn(thorough):
    legs = zip(("client", "server") * 2, ("ask", "1a.", "go", "3b."), strict=True)
    recording = Recording([yaml_session(*((side, f'{{string: "{text}"}}') for side, text in legs))], Side.CLIENT, False)
    player = Player(recording.script(0, recording.clean[0], PluginPipeline([Streams], Side.CLIENT, 0)), thorough)
    player.start()
    action = player.received(b"3b.1a.")
    action = player.silence() if action.then is Then.LINGER else action
    assert [exchange.received for exchange in player.exchanges] == [b"1a.", b"3b."]
    assert action.packets == [b"go"] and player.outcome is Outcome.SUCCEEDED
