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
_LARGEST_STATED = 1 << 25  # unless the plugin knows where it ends
_MOST_OWN_SENDS = 1000  # on one connection, so that a peer which keeps asking cannot hold a case up


class PluginPipeline:
    def __init__(self, classes: Sequence[type[Plugin]], side: Side, port: int, seed: str | None = None) -> None:
        self._side, self._port, self._random = side, port, Random(seed)
        self.wants_resend = self.has_heard = False
        self._partial: dict[tuple[Plugin, Side], bytes] = {}
        self._send_queue: list[bytes] = []
        self._sends_left = _MOST_OWN_SENDS
        self.warnings: list[str] = []
        self._by_channel = {0: list(map(self._new_plugin, classes))}
        self.use_channel(0)

    def _new_plugin(self, kind: type[Plugin]) -> Plugin:
        plugin = kind.__new__(kind)
        plugin.random, plugin.side, plugin.port = self._random, self._side.value, self._port
        plugin._send_queue, plugin._warnings = self._send_queue, self.warnings
        kind.__init__(plugin)
        return plugin

    def use_channel(self, channel: int, is_new: bool = False) -> None:
        """A plugin that unwraps has the state of one connection. The others, such as a login, span the session."""
        if is_new or channel not in self._by_channel:
            first = self._by_channel[0]
            self._by_channel[channel] = [self._new_plugin(type(each)) if _unwraps(each) else each for each in first]
        self.plugins = self._by_channel[channel]
        self.computers, self.wrappers = _owners(self.plugins, "computes"), _owners(self.plugins, "wraps")
        self.unwrappers = list(filter(_unwraps, self.plugins[::-1]))
        self.delimiter = self._innermost_with("ends_reply")
        self.is_multiplexed = bool(self.delimiter and self._innermost_with("stream_id"))

    @property
    def framer(self) -> Plugin | None:
        """The plugin that lays out the plain messages, if one does."""
        return self._innermost_with("plain_layout")

    def _innermost_with(self, method: str) -> Plugin | None:
        """The last plugin to unwrap a message, if it has this method."""
        innermost = self.unwrappers[-1:]
        return next((each for each in innermost if getattr(type(each), method) is not getattr(Plugin, method)), None)

    def take_own_packets(self) -> Sequence[bytes]:
        """What the plugins want to send besides the legs."""
        if not self._send_queue:
            return ()
        packets = self._send_queue[: self._sends_left]
        self._sends_left -= len(packets)
        self._send_queue.clear()
        return packets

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
        for plugin in self.unwrappers:
            whole = messages if datagrams else self._framed(plugin, sender, b"".join(messages))
            messages = [plain for message in whole for plain in _plain_messages(plugin, message, sender)]
        return messages

    def _framed(self, plugin: Plugin, sender: Side, data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), _LARGEST_MESSAGE):  # each message copies the bytes behind it
            yield from self._whole_messages(plugin, sender, data[start : start + _LARGEST_MESSAGE])

    def _whole_messages(self, plugin: Plugin, sender: Side, data: bytes) -> Iterator[bytes]:
        data = self._partial.get((plugin, sender), b"") + data
        while data:
            end = plugin.message_end(data)
            if end is not None and not (isinstance(end, int) and end > 0):
                raise fault_of(plugin.message_end, f"it must return a size above zero or None, not {end!r}")
            if (end is None or end > len(data)) and len(data) < (_LARGEST_STATED if end else _LARGEST_MESSAGE):
                break
            yield data[:end]
            data = data[end or len(data) :]
        self._partial[plugin, sender] = data

    def read(self, messages: Sequence[bytes], recorded: Sequence[bytes] = ()) -> Verdict | None:
        """Shows received messages to the plugins, and returns the first rejection, or else the last verdict."""
        verdict, defect, self.has_heard = None, None, True
        for message, plugin in product(messages, self.plugins[::-1]):
            plugin._verdict, plugin._defect, plugin._recorded_reply = None, None, recorded
            plugin.received(message)
            verdict = verdict if verdict and verdict.word == "reject" else plugin._verdict or verdict
            defect = defect or plugin._defect
        if defect:
            verdict = (verdict or Verdict("reject", defect[0], is_denial=False))._replace(defect=defect)
        self.wants_resend = bool(verdict and verdict.word == "resend")
        return verdict

    def verdict_on_silence(self) -> Verdict | None:
        reasons = filter(None, (plugin.why_unanswered() for plugin in self.plugins[::-1]))
        return next((Verdict("reject", reason) for reason in reasons), None)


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

    def parts(self, name: str) -> list[tuple[str, bytes]]:
        pieces, spans = self.rendering.pieces, self.flat.spans
        return [(child.name, b"".join(pieces[slice(*spans[child.id])])) for child in self._token(name).children]

    def _span(self, name: str) -> tuple[int, int]:
        return self.flat.spans[self._token(name).id]

    def _token(self, name: str) -> Token:
        if name not in self.flat.named:
            raise KeyError(f"this leg has no {name!r}, only: {', '.join(self.flat.named) or 'unnamed tokens'}")
        return self._focused if self._focused and self._focused.name == name else self.flat.named[name]


def _lies_in(flat: FlatMessage, token: Token, start: int, end: int) -> bool:
    """Whether the token is among these leaves, or in an encoded group that is."""
    return start <= flat.seen_from(start, *flat.spans[token.id])[0] < end


def _unwraps(plugin: Plugin) -> bool:
    return type(plugin).unwrap is not Plugin.unwrap


def _owners(plugins: Sequence[Plugin], attribute: str) -> dict[str, Plugin]:
    owners: dict[str, Plugin] = {}
    for plugin in plugins:
        names: Sequence[str] = getattr(plugin, attribute)
        for name in [names] if isinstance(names, str) else names:  # ("mac") is an easy slip for ("mac",)
            if owners.setdefault(name, plugin) is not plugin:
                raise fault_of(type(plugin), f"{type(owners[name]).__name__} has '{name}' in its {attribute} too")
    return owners


def _plain_messages(plugin: Plugin, message: bytes, sender: Side) -> list[bytes]:
    plain = _call(plugin.unwrap, message, sender.value)
    return [_as_bytes(each, plugin.unwrap) for each in (plain if isinstance(plain, list) else [plain])]


def _call_for_bytes(method: Callable[..., Any], *arguments: object) -> bytes:
    return _as_bytes(_call(method, *arguments), method)


def _call(method: Callable[..., Any], *arguments: object) -> object:
    try:
        return method(*arguments)
    except TypeError as error:
        if error.__traceback__ and not error.__traceback__.tb_next:  # the call itself does not fit
            raise fault_of(method, f"TypeError: {error}") from None
        raise


def _as_bytes(value: object, method: Callable[..., Any]) -> bytes:
    if not isinstance(value, bytes | bytearray):
        raise fault_of(method, f"{method.__name__} must return bytes, not {type(value).__name__}")
    return bytes(value)
