"""Prepares recordings for plugins: unwraps them, and names and marks the tokens that plugins work on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, count

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.plugin import Plugin
from fuzzproto.extend.registry import fault_of
from fuzzproto.infer.draft import Draft
from fuzzproto.infer.revise import as_one_leaf, underived, with_tokens
from fuzzproto.session.model import Calculated, Echo, Kind, Leg, Session, Side, Token, TransportType, walk


def as_flow(session: Session) -> Flow:
    turns = [Turn(leg.sender, leg.src, leg.dst, leg.data, ((0, leg.frame or 0),), leg.missing) for leg in session.legs]
    return Flow(session.transport, session.client, session.server, turns)


def unwrapped(flow: Flow, chain: PluginPipeline) -> Flow:
    """Each message becomes a turn."""
    turns = [
        turn._replace(data=message, frames=turn.frames[:1])
        for turn in flow.turns
        for message in chain.unwrapped(turn.data, flow.transport is TransportType.UDP, turn.sender)
        if message
    ]
    is_framed = any(type(plugin).message_end is not Plugin.message_end for plugin in chain.unwrappers[-1:])
    return replace(flow, turns=turns, is_framed=is_framed)


def marked(session: Session, chain: PluginPipeline, side: Side) -> Session:
    """Only the legs of the side that we play are changed."""
    legs = [_marked(leg, chain) if leg.sender is side else leg for leg in session.legs]
    ids = [{token.id for token in walk(leg.tokens)} for leg in legs]

    def mended(leaf: Token) -> Token:
        return underived(leaf) if isinstance(leaf.rule, Echo) and leaf.rule.token not in ids[leaf.rule.leg] else leaf

    return replace(session, legs=tuple(with_tokens(leg, mended) for leg in legs))


def _marked(leg: Leg, chain: PluginPipeline) -> Leg:
    known = {token.name for token in walk(leg.tokens)}
    if fields := [each for plugin in chain.plugins for each in _fields(plugin, leg.data) if each[2] not in known]:
        draft = Draft.of(leg)
        for start, end, name in fields:
            draft.carve(start, end, name, as_leaf=name in chain.computers)
        leg = replace(leg, tokens=draft.build())
    ids = count(max(token.id for token in walk(leg.tokens)) + 1)

    def mark(token: Token, outer: str) -> Token:
        if token.name in chain.computers:
            return replace(underived(token), rule=Calculated())
        token = replace(token, children=tuple(mark(child, token.name) for child in token.children))
        if token.name == outer or token.name not in chain.wrappers:  # leaves bear the name of the field around them
            return token
        if token.children:
            return replace(token, wrapped=True)
        return Token(token.id, Kind.GROUP, children=(replace(token, id=next(ids)),), name=token.name, wrapped=True)

    return replace(leg, tokens=tuple(mark(token, "") for token in as_one_leaf(leg, chain.computers).tokens))


def _fields(plugin: Plugin, message: bytes) -> Iterator[tuple[int, int, str]]:
    fields = plugin.fields(message)
    if not hasattr(fields, "items") or not all(isinstance(where, slice) for where in fields.values()):
        raise fault_of(plugin.fields, "it must return a mapping from names to slices")
    spans = sorted((*where.indices(len(message))[:2], name) for name, where in fields.items())
    for (start, end, name), (inner, outer, other) in combinations(spans, 2):
        if start < inner < end < outer:
            raise fault_of(plugin.fields, f"'{name}' and '{other}' overlap; one must hold the other, or follow it")
    yield from (span for span in spans if span[0] < span[1])


def unused_names(chain: PluginPipeline, sessions: Sequence[Session], side: Side) -> Iterator[str]:
    """Warns of a plugin that would do nothing. Some of its names may rightly be absent, but hardly all."""
    legs = (leg for session in sessions for leg in session.legs if leg.sender is side)
    known = {token.name for leg in legs for token in walk(leg.tokens)}
    for plugin in chain.plugins:
        for method, owners in (("compute", chain.computers), ("wrap", chain.wrappers)):
            names = [name for name, owner in owners.items() if owner is plugin]
            if bool(names) == (getattr(type(plugin), method) is getattr(Plugin, method)):
                raise fault_of(type(plugin), f"it needs both '{method}s' and the method '{method}', or neither")
            if names and known.isdisjoint(names):
                yield f"{type(plugin).__name__}.{method} is never called: no leg has a field named {', '.join(names)}"
