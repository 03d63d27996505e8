"""Finds the copies that `tcpdump -i any` makes of a packet, one for each interface that it crosses."""

from collections import Counter, OrderedDict

# For each Linux cooked link type: the header's size, and its part that tells the interface and the direction.
# Version 1 has no interface number, only the direction and the kind of device.
COOKED_HEADERS = {113: (16, slice(0, 4)), 276: (20, slice(4, 11))}
_REMEMBERED = 256  # packets; a copy follows its original at once


class CopyFilter:
    """A packet that was sent twice passes the same place twice. A copy passes another place."""

    def __init__(self) -> None:
        self._recent: OrderedDict[bytes, Counter[bytes]] = OrderedDict()

    def is_copy(self, link_type: int, frame: bytes) -> bool:
        size, place = COOKED_HEADERS[link_type]
        packet = frame[size:]
        passes = self._recent[packet] = self._recent.pop(packet, Counter())
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        times_sent = max(passes.values(), default=0)
        passes[frame[place]] += 1
        return passes[frame[place]] <= times_sent
