"""Applies a dissector's hints to the legs of finished sessions, within a fixed amount of work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from typing import NamedTuple

from fuzzproto.infer.dissector_hints import with_hints
from fuzzproto.infer.pdml import Hint
from fuzzproto.infer.revise import with_tokens
from fuzzproto.infer.text_tokens import is_text_message
from fuzzproto.session.model import Echo, Leg, Length, Session, Span, Token, sent_leaves, walk

_MOST_TOKENS = 25_000  # of binary messages; one that is repeated with the same tokens counts once
_OTHER_FIELDS = attrgetter(*(field.name for field in fields(Token)[6:]))  # those behind `rule`


class _HintedTokens(NamedTuple):
    tokens: tuple[Token, ...]
    new_ids: Mapping[int, int]  # of the tokens that echoes refer to


class SessionHinter:
    def __init__(self, hints: Mapping[bytes, Sequence[Hint]]) -> None:
        self._hints = {data: own for data, own in hints.items() if own}
        self._done: dict[bytes, list[tuple[tuple[Token, ...], set[int], _HintedTokens]]] = {}
        self._tokens_left = _MOST_TOKENS

    def hinted(self, session: Session) -> Session:
        if not self._hints or not any(leg.data in self._hints for leg in session.legs):
            return session
        echoes = [[token.rule for token in walk(leg.tokens) if isinstance(token.rule, Echo)] for leg in session.legs]
        echoed: list[set[int]] = [set() for _ in session.legs]
        for echo in (echo for own in echoes for echo in own):
            echoed[echo.leg].add(echo.token)
        results = list(map(self._hinted_tokens, session.legs, echoed))

        def repointed(token: Token) -> Token:
            if not isinstance(rule := token.rule, Echo):
                return token
            return replace(token, rule=replace(rule, token=results[rule.leg].new_ids.get(rule.token, rule.token)))

        legs = []
        for leg, result, own in zip(session.legs, results, echoes, strict=True):
            leg = leg if result.tokens is leg.tokens else replace(leg, tokens=result.tokens)
            legs.append(with_tokens(leg, repointed) if any(results[echo.leg].new_ids for echo in own) else leg)
        return session if _loses_framing(session.legs, legs) else replace(session, legs=tuple(legs))

    def _hinted_tokens(self, leg: Leg, echoed: set[int]) -> _HintedTokens:
        data, unchanged = leg.data, _HintedTokens(leg.tokens, {})
        if not (hints := self._hints.get(data)):
            return unchanged
        done = self._done.setdefault(data, [])
        for tokens, earlier_echoed, result in done:
            if (tokens, earlier_echoed) == (leg.tokens, echoed):
                return result
        if is_text_message(data):
            result = _HintedTokens(with_hints(leg, hints).tokens, {})
        elif self._tokens_left > 0:
            tokens = with_hints(leg, hints, echoed).tokens
            ids = {token.id: at for at, token in enumerate(walk(tokens))}
            result = _HintedTokens(_renumbered(tokens, ids), {old: ids[old] for old in echoed})
            self._tokens_left -= len(ids)
        else:
            return unchanged
        done[:] = [*done[-1:], (leg.tokens, echoed, result)]
        return result


def _renumbered(tokens: tuple[Token, ...], ids: Mapping[int, int]) -> tuple[Token, ...]:
    """Ids go in wire order, since the user reads and writes ranges of them. `replace` would take thrice as long."""
    renumbered = []
    for token in tokens:
        rule, children = token.rule, token.children and _renumbered(token.children, ids)
        if isinstance(rule, Span):
            rule = replace(rule, first=ids[rule.first], last=ids[rule.last])
        renumbered.append(
            Token(ids[token.id], token.kind, token.data, children, token.codec, rule, *_OTHER_FIELDS(token))
        )
    return tuple(renumbered)


def _loses_framing(before: Sequence[Leg], after: Sequence[Leg]) -> bool:
    """A number that follows the size of different messages is their length. A dissector that denies it is wrong."""
    sizes: dict[tuple[int, int], set[int]] = {}
    for old, new in zip(before, after, strict=True):
        if old is not new and (first := next(_lengths(old), None)):
            start, end, value = first
            if not any(other_start < end and start < other_end for other_start, other_end, _ in _lengths(new)):
                sizes.setdefault((start, len(old.data) - value), set()).add(value)
    return any(len(values) > 1 for values in sizes.values())


def _lengths(leg: Leg) -> Iterator[tuple[int, int, int]]:
    """The bounds and the value of each length."""
    start = 0
    for leaf in sent_leaves(leg.tokens):
        if isinstance(leaf.rule, Length) and leaf.codec:
            yield start, start + len(leaf.data), (leaf.codec.decode(leaf.data) or (0,))[0] * leaf.rule.unit
        start += len(leaf.data)
