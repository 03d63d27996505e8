"""Runs the plugins of one connection. Legs pass through them in order, and replies in reverse order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from random import Random
from typing import Any

from fuzzproto.errors import JobError
from fuzzproto.extend.plugin import Plugin, Verdict
from fuzzproto.extend.registry import fault_of
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace
from fuzzproto.session.model import Side, Token
from fuzzproto.session.render import FlatMessage, LiveValues, Rendering

_LARGEST_MESSAGE = 1 << 20  # a message that has not ended at this size is passed on as it is


class PluginPipeline:
    def __init__(self, classes: Sequence[type[Plugin]], side: Side, port: int, seed: str | None = None) -> None:
        self._side, self._random = side, Random(seed)
        self.plugins = [plugin.__new__(plugin) for plugin in classes]
        for plugin in self.plugins:
            plugin.random, plugin.side, plugin.port = self._random, side.value, port
            type(plugin).__init__(plugin)
        self.computers, self.wrappers = _owners(self.plugins, "computes"), _owners(self.plugins, "wraps")
        self.unwrappers = [plugin for plugin in self.plugins[::-1] if type(plugin).unwrap is not Plugin.unwrap]
        self.wants_resend = self.has_heard = False
        self._partial: dict[tuple[int, Side], bytes] = {}

    def reseed(self, seed: str) -> None:
        self._random.seed(seed)

    def render(
        self,
        flat: FlatMessage,
        edits: Sequence[Edit],
        echoed: LiveValues | None,
        counter_offset: int,
        values: Mapping[str, bytes] | None,
    ) -> bytes:
        """Renders a leg. A group is wrapped after the edits inside it, and a token is computed as late as possible."""
        self.wants_resend = False
        leg = _OutgoingLeg(flat, Rendering(flat, echoed, counter_offset, values))
        for token in flat.for_plugins:
            if token.name not in (self.wrappers if token.wrapped else self.computers):
                key = "wraps" if token.wrapped else "computes"
                raise JobError(f"no plugin has '{token.name}' in its {key}; give the one that does with --plugin")
        order = list(self.computers)
        pending = sorted(
            (each for each in flat.for_plugins if not each.wrapped), key=lambda each: order.index(each.name)
        )
        steps = [*edits, *((token.id, None) for token in flat.for_plugins if token.wrapped)]
        for number, change in sorted(steps, key=lambda step: flat.reach[step[0]]):
            start, end = flat.spans[number]
            due = max((at + 1 for at, each in enumerate(pending) if _lies_in(flat, each, start, end)), default=0)
            self._compute(pending[:due], leg)
            pending = pending[due:]
            for length in (item for item in flat.computed if start <= item.at < end):  # the edit will freeze it
                self._compute([each for each in pending if _lies_in(flat, each, length.start, length.end)], leg)
            if change is None:
                name = (leg.focus(flat.tokens[number])).name
                change = replace(_call_for_bytes(self.wrappers[name].wrap, name, leg))
            leg.rendering.edit(number, change)
        self._compute(pending, leg)
        leg.focus(flat.tokens[WHOLE_LEG])
        for plugin in self.plugins:
            leg.whole = _call_for_bytes(plugin.sending, leg)
        return bytes(leg)

    def _compute(self, tokens: Sequence[Token], leg: "_OutgoingLeg") -> None:
        pieces = leg.rendering.pieces
        for token in tokens:
            at, _ = leg.flat.spans[token.id]
            for _ in range(2):  # a new size changes the lengths, which the value may cover
                size = len(pieces[at])
                pieces[at] = _call_for_bytes(self.computers[token.name].compute, leg.focus(token).name, leg)
                if len(pieces[at]) == size:
                    break

    def unwrapped(self, data: bytes, datagrams: bool, sender: Side | None = None) -> list[bytes]:
        """Decodes received bytes, and returns the plain text of each message that they complete."""
        messages, sender = [data], sender or self._side.other
        for at, plugin in enumerate(self.unwrappers):
            whole = messages if datagrams else self._framed(plugin, (at, sender), b"".join(messages))
            messages = [_call_for_bytes(plugin.unwrap, message, sender.value) for message in whole]
        return messages

    def _framed(self, plugin: Plugin, stream: tuple[int, Side], data: bytes) -> Iterator[bytes]:
        data = self._partial.get(stream, b"") + data
        while data:
            end = plugin.message_end(data)
            if end is not None and not (isinstance(end, int) and end > 0):
                raise fault_of(plugin.message_end, f"it must return a size above zero or None, not {end!r}")
            if (end is None or end > len(data)) and len(data) < _LARGEST_MESSAGE:
                break
            yield data[:end]
            data = data[end or len(data) :]
        self._partial[stream] = data

    def read(self, messages: Sequence[bytes]) -> Verdict | None:
        """Shows received messages to the plugins, and returns the first rejection, or else the last verdict."""
        verdict, self.has_heard = None, True
        for message, plugin in product(messages, self.plugins[::-1]):
            plugin._verdict = None
            plugin.received(message)
            verdict = verdict if verdict and verdict.word == "reject" else plugin._verdict or verdict
        self.wants_resend = bool(verdict and verdict.word == "resend")
        return verdict


class _OutgoingLeg:
    def __init__(self, flat: FlatMessage, rendering: Rendering) -> None:
        self.flat, self.rendering, self.kind = flat, rendering, flat.name
        self.whole: bytes | None = None  # set once a plugin's `sending` has returned
        self._focused: Token | None = None

    def focus(self, token: Token) -> Token:
        """Updates the lengths, and makes the token's name refer to this token even if others share the name."""
        self.rendering.settle()
        self._focused = token
        return token

    def __contains__(self, name: str) -> bool:
        return name in self.flat.named

    def __getitem__(self, name: str) -> bytes:
        return b"".join(self.rendering.pieces[slice(*self._span(name))])

    def __bytes__(self) -> bytes:
        return b"".join(self.rendering.pieces[: self.flat.sent]) if self.whole is None else self.whole

    def before(self, name: str) -> bytes:
        start, _ = self._span(name)
        return b"".join(self.rendering.pieces[self.flat.layer_of(start).start : start])

    def after(self, name: str) -> bytes:
        start, end = self._span(name)
        return b"".join(self.rendering.pieces[end : self.flat.layer_of(start).end])

    def _span(self, name: str) -> tuple[int, int]:
        if name not in self.flat.named:
            raise KeyError(f"this leg has no {name!r}, only: {', '.join(self.flat.named) or 'unnamed tokens'}")
        return self.flat.spans[
            (self._focused if self._focused and self._focused.name == name else self.flat.named[name]).id
        ]


def _lies_in(flat: FlatMessage, token: Token, start: int, end: int) -> bool:
    """Whether the token is among these leaves, or in an encoded group that is."""
    return start <= flat.seen_from(start, *flat.spans[token.id])[0] < end


def _owners(plugins: Sequence[Plugin], attribute: str) -> dict[str, Plugin]:
    owners: dict[str, Plugin] = {}
    for plugin in plugins:
        names: Sequence[str] = getattr(plugin, attribute)
        for name in [names] if isinstance(names, str) else names:  # ("mac") is an easy slip for ("mac",)
            if owners.setdefault(name, plugin) is not plugin:
                raise fault_of(type(plugin), f"{type(owners[name]).__name__} has '{name}' in its {attribute} too")
    return owners


def _call_for_bytes(method: Callable[..., Any], *arguments: object) -> bytes:
    try:
        value = method(*arguments)
    except TypeError as error:
        if error.__traceback__ and not error.__traceback__.tb_next:  # the call itself does not fit
            raise fault_of(method, f"TypeError: {error}") from None
        raise
    if not isinstance(value, bytes | bytearray):
        raise fault_of(method, f"{method.__name__} must return bytes, not {type(value).__name__}")
    return bytes(value)
