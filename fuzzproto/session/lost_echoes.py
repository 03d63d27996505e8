"""An echo whose source token is gone, because its leg was divided anew, becomes a plain value."""

from collections.abc import Sequence
from dataclasses import replace

from fuzzproto.session.model import Echo, Leg, Token, underived, walk


def without_lost_echoes(tokens: tuple[Token, ...], legs: Sequence[Leg]) -> tuple[Token, ...]:
    def checked(token: Token) -> Token:
        if token.children:
            return replace(token, children=tuple(map(checked, token.children)))
        if not isinstance(rule := token.rule, Echo) or not 0 <= rule.leg < len(legs):
            return token
        return token if any(source.id == rule.token for source in walk(legs[rule.leg].tokens)) else underived(token)

    return tuple(map(checked, tokens))
