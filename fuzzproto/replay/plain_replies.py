"""Finds the plain messages that make a reply, where a plugin says which of them end one."""

from collections import deque
from collections.abc import Sequence
from itertools import chain

from fuzzproto.extend.plugin import Plugin

_EVERY_STREAM = 0


def whole_reply(live: Sequence[bytes], recorded: Sequence[bytes], plugin: Plugin) -> list[int] | None:
    """The indexes of its live messages, in the order of the recorded ones. None while some are missing.

    With no recorded messages, it is the first request that has ended.
    """
    live_streams, streams = list(map(plugin.stream_id, live)), list(map(plugin.stream_id, recorded))
    if not recorded:
        last = next((at for at, message in enumerate(live) if plugin.ends_reply(message)), None)
        return None if last is None else [at for at in range(last + 1) if live_streams[at] == live_streams[last]]
    parts: dict[int, deque[int]] = {}
    for stream in dict.fromkeys(streams):
        own = [at for at, each in enumerate(live_streams) if each in (stream, _EVERY_STREAM)]
        usual = [message for message, each in zip(recorded, streams, strict=True) if each == stream]
        if not (count := _count([live[at] for at in own], usual, plugin)):
            return None
        parts[stream] = deque(own[:count])
    ordered = [parts[stream].popleft() for stream in streams if parts[stream]]
    return list(dict.fromkeys(chain(ordered, *parts.values())))


def _count(live: Sequence[bytes], recorded: Sequence[bytes], plugin: Plugin) -> int | None:
    """A stream's part has as many ends as the recorded one. If that stops short of an end, so may this."""
    ends = [count for count, message in enumerate(recorded, 1) if plugin.ends_reply(message)]
    wanted, trailing = len(ends), len(recorded) - max(ends, default=0)
    for count, message in enumerate(live, 1):
        if wanted:
            wanted -= plugin.ends_reply(message)
        else:
            trailing = 0 if plugin.ends_reply(message) else trailing - 1
        if not wanted and not trailing:
            return count
    return None
