"""A player for sessions with several channels, or with a switch to TLS. Like any player, it does no I/O."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.replay.answering import AnsweringScript
from fuzzproto.replay.player import Player, Step
from fuzzproto.replay.recording import RecordedScript
from fuzzproto.replay.transcript import TranscriptWriter
from fuzzproto.session.model import ChannelAction


class Route(NamedTuple):
    """Says where a packet goes, or what to do in its place."""

    session: int
    channel: int
    action: ChannelAction | None = None


class ChannelPlayer(Player):
    """Each packet of its actions has an entry in `routes`. It is to be given only what comes on the `awaited` channel.

    The `transcript` is for whoever moves the bytes, since the player does not see them all.
    """

    def __init__(
        self,
        script: RecordedScript | AnsweringScript,
        thorough: bool = False,
        transcript: TranscriptWriter | None = None,
    ) -> None:
        super().__init__(script, thorough)
        self.renderer, self.transcript = script.renderer, transcript
        self.routes: deque[Route] = deque()
        self.awaited: Route | None = None
        self.unawaited: list[bytes] = []  # what came on other channels, once the conversation is over
        self._surplus: dict[int, bytes] = {}  # by channel: what came after the last reply on it

    @property
    def unexpected(self) -> bytes:
        return b"".join([super().unexpected, *self.unawaited])

    def start_over(self) -> None:
        super().start_over()
        self.unawaited, self._surplus = [], {}

    def own_packets(self) -> Sequence[bytes]:
        packets = super().own_packets()
        self.routes += [self.awaited or Route(0, 0)] * len(packets)
        return packets

    def _prepare(self, step: Step) -> None:
        if self.awaited:
            self._surplus[self.awaited.channel] = self._buffer
        if step.data is not None:
            leg = self.renderer.recording.sessions[step.session].legs[step.leg]
            self.routes.append(Route(step.session, leg.channel, leg.action))
            self.awaited = Route(step.session, leg.channel)
            if not self.script.keeps_surplus:
                self._surplus.pop(leg.channel, None)
                self._unwrapped = []
        if step.reply:
            self.awaited = Route(step.session, step.reply.channel)
        self._buffer = self._surplus.pop(self.awaited.channel, b"") if self.awaited else b""
        if self.script.pipeline and self.awaited:
            self.script.pipeline.use_channel(self.awaited.channel)
