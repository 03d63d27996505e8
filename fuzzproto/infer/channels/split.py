"""Takes a session apart again for testing a client, which opens its connections to the server when it likes."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzproto.infer.revise import with_echoes_moved, with_tokens
from fuzzproto.session.model import ChannelAction, Leg, Port, Session, Token, leaves, underived

_UP_TO_THE_CLIENT = (ChannelAction.OPEN, ChannelAction.CLOSE)


def by_connection(session: Session) -> Iterator[Session]:
    """A session for each connection to the server's own port, with the channels that are announced on it."""
    owners = {
        leaf.rule.channel: leg.channel
        for leg in session.legs
        for leaf in leaves(leg.tokens)
        if isinstance(leaf.rule, Port)
    }
    services = [number for number in range(len(session.channels) + 1) if number not in owners]
    if len(services) == 1:
        yield session
        return
    for service in services:
        numbers = [service, *(channel for channel, owner in owners.items() if owner == service)]
        kept = [
            index
            for index, leg in enumerate(session.legs)
            if leg.channel in numbers and not (leg.channel == service and leg.action in _UP_TO_THE_CLIENT)
        ]
        places = {index: at for at, index in enumerate(kept)}
        legs = tuple(_renumbered(with_echoes_moved(session.legs[index], places), numbers) for index in kept)
        own, *others = map(session.channel, numbers)
        if legs:
            yield replace(session, legs=legs, client=own.client, server=own.server, channels=tuple(others))


def _renumbered(leg: Leg, numbers: list[int]) -> Leg:
    def with_new_channel(token: Token) -> Token:
        if not isinstance(token.rule, Port):
            return token
        return (
            replace(token, rule=Port(numbers.index(token.rule.channel)))
            if token.rule.channel in numbers
            else underived(token)
        )

    return replace(with_tokens(leg, with_new_channel), channel=numbers.index(leg.channel))
