"""Joins a channel player to its channels."""

from collections.abc import Iterable

from fuzzproto.replay.channel_player import ChannelPlayer
from fuzzproto.replay.player import Outcome
from fuzzproto.transport.base import Interest
from fuzzproto.transport.channels.channel_set import ChannelSet
from fuzzproto.transport.player_connection import PlayerConnection, Timing

_ARRIVAL_SHARE = 0.2  # of the time for a stall; after many mutations the peer has no reason to open its channel


class ChannelConnection(PlayerConnection):
    """The end of a channel ends only the wait for a reply on it. The conversation goes on with the other channels."""

    has_channels = True

    def __init__(self, channels: ChannelSet, player: ChannelPlayer, timing: Timing) -> None:
        super().__init__(channels, player, timing)
        self._channels = channels

    @property
    def layer_problem(self) -> str:
        return self._channels.problem

    def interests(self) -> Iterable[Interest]:
        return self._channels.interests()

    def start(self, now: float) -> None:
        super().start(now)
        self._catch_up(now)

    def fetch(self) -> bool:
        return not self.finished

    def poll(self, now: float) -> bool:
        if self.finished:
            return False
        has_moved = self._channels.poll(now)
        if has_moved and self.outbox:
            self._restart_wait(now)
        return self._catch_up(now) or has_moved

    def silence(self, now: float) -> None:
        if self.outbox:
            self._channels.give_up()
            self.flush(now)
            self._restart_wait(now)
        else:
            super().silence(now)
        self._catch_up(now)

    def _catch_up(self, now: float) -> bool:
        """Handles all that the channels hold already, since no descriptor will tell of that again."""
        has_acted = False
        while not self.finished and self._next_event(now):
            has_acted = True
        return has_acted

    def _next_event(self, now: float) -> bool:
        channels, waiting = self._channels, len(self.outbox)
        if waiting:
            self.flush(now)
        if channels.is_refused:
            self.on_end(Outcome.REFUSED)
        elif len(self.outbox) < waiting:
            self._restart_wait(now)
        elif (data := channels.take()) is not None:
            self.on_data(data, now)
        elif not self.outbox and (how := channels.ending()):
            self._perform(self.player.silence(how), now)
        else:
            return False
        return True

    def _restart_wait(self, now: float) -> None:
        super()._restart_wait(now)
        if self.outbox and self._channels.awaits_arrival:
            self.deadline = now + _ARRIVAL_SHARE * self._timing.stall
