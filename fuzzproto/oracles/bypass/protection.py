"""What has been learned of a session: its credentials, and the messages that are refused without them."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from fuzzproto.oracles.bypass.credentials import Credential
from fuzzproto.replay.player import Exchange, Outcome

_WORD = re.compile(rb"\w+")
_COMPARED = 2048  # bytes of a reply
_LEAST_SHARE = 0.75  # the rest may be a date or a counter


class ServedReply(NamedTuple):
    """What the clean replies to a message have in common, and its refusals lack."""

    features: Set[object]
    is_text: bool

    @staticmethod
    def learned(clean: Sequence[Exchange], refusals: Sequence[bytes], is_text: bool) -> "ServedReply":
        common = set.intersection(*(_features(each.received, is_text) for each in clean))
        return ServedReply(common.difference(*(_features(each, is_text) for each in refusals)), is_text)

    def matches(self, exchange: Exchange) -> bool:
        if exchange.outcome is not Outcome.SUCCEEDED or not self.features:
            return False
        return len(self.features & _features(exchange.received, self.is_text)) >= _LEAST_SHARE * len(self.features)


class ProtectedMessage(NamedTuple):
    served: ServedReply
    refusal: bytes  # empty if the target hangs up or stays silent


class Protection(NamedTuple):
    password: Credential | None
    tickets: Mapping[int, Credential]  # by the leg that carries it
    protected: Mapping[int, ProtectedMessage]  # by leg
    other_logins: Set[int] = frozenset()  # legs that may log in as well
    logout: int | None = None

    def credential_in(self, leg: int) -> Credential | None:
        return self.password if self.password and self.password.leg == leg else self.tickets.get(leg)


def _features(reply: bytes, is_text: bool) -> set[object]:
    return set(_WORD.findall(reply[:_COMPARED]) if is_text else enumerate(reply[:_COMPARED]))
