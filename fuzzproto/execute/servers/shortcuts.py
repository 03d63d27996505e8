"""Plays split cases against a server, and keeps their connection open for the next where that is possible."""

from typing import NamedTuple

from fuzzproto.execute.profile import Profile
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.replay.phases import SplitCase
from fuzzproto.replay.player import Player
from fuzzproto.replay.recording import RecordedScript
from fuzzproto.replay.series import Experience, Series
from fuzzproto.session.case import Moves
from fuzzproto.transport.driver import DriverReport
from fuzzproto.transport.player_connection import PlayerConnection


class ShortPlay(NamedTuple):
    player: Player
    script: RecordedScript
    series: Series


class ShortcutPlayer:
    def __init__(self, context: ServerContext, profile: Profile) -> None:
        self._context, self._profile = context, profile
        self.experience = Experience(profile.recording)
        # Over datagrams a server may answer a repeated id from its cache, and never look at the message.
        self._may_keep = not profile.recording.datagrams
        self._kept: tuple[ShortPlay, PlayerConnection] | None = None

    @property
    def is_connected(self) -> bool:
        return self._kept is not None

    def lead_in(self, split: SplitCase) -> Moves | None:
        """None unless there is an open connection that can take the case."""
        if not self._kept:
            return None
        conversation, connection = self._kept
        if not self._profile.idle_means_silence and not connection.discard_input():
            return None
        return conversation.series.lead_in(split)

    def play(
        self, split: SplitCase, lead_in: Moves | None, has_sibling: bool, goes_on: bool
    ) -> tuple[ShortPlay, DriverReport]:
        """On the open connection, if there is a `lead_in` for that."""
        context, profile = self._context, self._profile
        if self._kept and lead_in is not None:
            conversation, connection = self._kept
            player, script, series = conversation
            player.start_over()
            script.follow(series.steps(split, lead_in, player.exchanges, has_sibling, goes_on))
            report = context.drive_on(connection, profile.idle_means_silence)
        else:
            conversation = self.begin(split, goes_on, self._may_keep, has_sibling)
            report = context.drive([conversation.player], profile.timing, profile.idle_means_silence, keep=True)
        self._kept = (conversation, report.kept) if report.kept else None
        if not conversation.series.is_reusable:
            self.disconnect()
        return conversation, report

    def check_connection(self) -> None:
        """For when the target is idle, and so has said all that it has to say."""
        if self._kept and not self._kept[1].discard_input():
            self.disconnect()

    def disconnect(self) -> None:
        if self._kept:
            _, connection = self._kept
            self._kept = None
            connection.close()

    def begin(self, split: SplitCase, goes_on: bool, may_keep: bool = False, has_sibling: bool = False) -> ShortPlay:
        player, script = self._context.player_for(self._profile.recording, split.case)
        series = Series(script.renderer, split.phases, self.experience, may_keep)
        script.follow(series.steps(split, series.lead_in(split) or (), player.exchanges, has_sibling, goes_on))
        return ShortPlay(player, script, series)
