"""What the legs of a session say about each of its channels."""

from typing import NamedTuple

from fuzzproto.session.model import ChannelAction, Port, Session, Side, TransportType, leaves


class ChannelPlan(NamedTuple):
    transport: TransportType
    is_announced: bool  # otherwise it goes to the server's own port
    last_leg: int
    tls_starter: Side | None


def channel_plans(session: Session) -> list[ChannelPlan]:
    rules = (leaf.rule for leg in session.legs for leaf in leaves(leg.tokens))
    announced = {rule.channel for rule in rules if isinstance(rule, Port)}
    last_legs = {leg.channel: index for index, leg in enumerate(session.legs)}
    starters = {leg.channel: leg.sender for leg in session.legs if leg.action is ChannelAction.START_TLS}
    return [
        ChannelPlan(
            session.channel(number).transport, number in announced, last_legs.get(number, -1), starters.get(number)
        )
        for number in range(len(session.channels) + 1)
    ]
