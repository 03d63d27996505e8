"""The phases of a session, and series of cases on one connection, against a server that is only a function."""

from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.calibrate.phases import PhaseLearner
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.replay.phases import Phases, split
from fuzzproto.replay.player import Outcome, Player, Then
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.series import Experience, Series
from fuzzproto.session.case import Case, Delivery, Focus, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace
from fuzzproto.session.model import Side
from fuzzproto.transport.player_connection import Timing
from helpers import session

USUAL = {
    b"USER": b"230 in",
    b"SYST": b"215 up",
    b"SIZE": b"213 big",
    b"FROM": b"350 go",
    b"TO": b"250 done",
    b"QUIT": b"221 bye",
}
TALK = session(*(line for word, reply in USUAL.items() for line in (b">%s\n" % word, b"<%s\n" % reply)))
RECORDING = Recording([TALK], Side.CLIENT, False)
(CLEAN,) = RECORDING.clean
PHASES = Phases(CLEAN, logout=5, starts=(1, 2, 3), login=1, independent=(1, 2, 3), check=CLEAN[2:3])


class Server:
    """SYST needs no login, and TO needs FROM."""

    def __init__(self, forgets=False):
        self.heard, self.is_in, self.has_source, self.forgets = [], False, False, forgets

    def answer(self, line):
        self.heard.append(word := line.strip())
        if word == b"USER" and not self.is_in:
            self.is_in = True
        elif not self.is_in and word not in (b"SYST", b"QUIT"):
            return b"530 who\n"
        elif word == b"FROM" or (word == b"TO" and self.has_source):
            self.has_source = word == b"FROM"
        elif word not in (b"SYST", b"SIZE", b"QUIT"):
            self.has_source = self.has_source and not self.forgets
            return b"500 what\n"
        return USUAL[word] + b"\n"

    def serve(self, player):
        action = player.start()
        while action.then is not Then.CLOSE:
            if b"QUIT" in self.heard:
                return player.closed(Outcome.CLOSED)
            action = player.received(b"".join(map(self.answer, action.packets))) or player.silence()
        return None


class Connection:
    def __init__(self, experience=None, **habits):
        self.server, self.script = Server(**habits), RECORDING.script(0, ())
        self.player = Player(self.script)
        self.series = Series(self.script.renderer, PHASES, experience or Experience(RECORDING), may_keep=True)

    def play(self, position, text, has_sibling=False, goes_on=False):
        """Returns what the server has heard of it, and the shortcut."""
        move = CLEAN[position]._replace(edits=(Edit(WHOLE_LEG, replace(text + b"\n")),))
        parts = split(Case(((*CLEAN[:position], move, *CLEAN[position + 1 :]),), 0, move.leg, "test"), PHASES)
        before = len(self.server.heard)
        self.player.start_over()
        self.script.follow(
            self.series.steps(parts, self.series.lead_in(parts), self.player.exchanges, has_sibling, goes_on)
        )
        self.server.serve(self.player)
        shortcut, _ = self.series.conclude(self.player.exchanges, may_be_stale=False)
        return b" ".join(self.server.heard[before:]), shortcut


def test_phases_are_learned_from_replies():
    steps = PhaseLearner(Profile(RECORDING, Timing(1, 1, 1), patience=3), 0).learn()
    case = next(steps)
    try:
        while True:
            Server().serve(player := Player(RECORDING.script(0, case.moves)))
            case = steps.send(Observation(player.outcome, player.exchanges))
    except StopIteration as end:
        assert end.value == PHASES


def test_rejected_messages_follow_each_other_and_the_recorded_one_ends_their_series():
    connection = Connection()
    assert connection.play(4, b"a", has_sibling=True)[0] == b"USER FROM a"
    assert connection.play(4, b"b", has_sibling=True)[0] == b"b"
    heard, shortcut = connection.play(4, b"c")
    assert heard == b"c TO" and not shortcut.doubted and connection.series.is_reusable
    assert [each.sent for each in connection.player.exchanges] == [b"c\n"]
    assert len(shortcut.earlier + shortcut.sent) == len(connection.server.heard)


def test_an_accepted_message_is_followed_by_its_transaction_or_by_all_later_legs():
    connection = Connection()
    assert connection.play(3, b"FROM ")[0] == b"USER FROM TO"
    assert connection.play(1, b"SYST ")[0] == b"SYST" and connection.series.is_reusable
    assert connection.play(2, b"SIZE ", goes_on=True)[0] == b"SIZE FROM TO QUIT" and not connection.series.is_reusable


def test_a_state_that_has_not_held_puts_its_series_in_doubt_and_ends_such_series():
    connection = Connection(forgets=True)
    connection.play(4, b"a", has_sibling=True)
    heard, shortcut = connection.play(4, b"b")
    assert heard == b"b TO SIZE" and len(shortcut.doubted) == 1 and connection.series.is_reusable
    assert [connection.play(4, text, has_sibling=True)[0] for text in (b"c", b"d")] == [b"FROM c", b"FROM d"]


def test_a_connection_that_has_lost_its_login_is_not_given_the_mutation():
    connection = Connection()
    connection.play(1, b"a")
    connection.server.is_in = False
    heard, shortcut = connection.play(4, b"b")
    assert heard == b"FROM" and shortcut.is_void and not connection.series.is_reusable


MOVES = st.builds(
    Move,
    st.just(0),
    st.sampled_from([move.leg for move in CLEAN]),
    st.sampled_from([(), (), (Edit(WHOLE_LEG, replace(b"x")),)]),
    st.sampled_from([Delivery.NORMAL] * 3 + [Delivery.MERGED]),
)


@given(st.integers(0, 6), st.lists(MOVES, min_size=1, max_size=4), st.integers(0, 6), st.none() | st.integers(0, 9))
def test_a_split_holds_all_moves_and_only_recorded_ones_come_after(first, middle, last, focus):
    moves = (*CLEAN[:first], *middle, *CLEAN[last:])
    parts = split(Case((moves,), 0, 0, "test", focus=None if focus is None else Focus(focus)), PHASES)
    if parts is None:
        assert moves == CLEAN[: len(moves)]
        return
    assert parts.before + parts.mutated + parts.inherited + parts.after == moves and parts.mutated
    assert moves[: parts.recorded] == CLEAN[: parts.recorded] and parts.recorded <= len(parts.before)
    assert any(parts.after == CLEAN[at : at + len(parts.after)] for at in range(len(CLEAN)))


def test_a_series_at_the_login_gets_another_chance_after_it_has_gone_wrong():
    experience = Experience(RECORDING)
    experience.limits[0, 0] = 1.0
    awaited = [Connection(experience).play(0, b"what", has_sibling=True)[1].awaits_sibling for _ in range(60)]
    assert not awaited[0] and awaited[-1]
