"""Tells the zeros with which Ethernet fills a short frame from the message before them."""

from collections.abc import Callable, Sequence

from fuzzproto.session.numbers import U8, Codec

_PADDED_SIZES = (46, 42)  # the least payload, without and with a VLAN tag
_CODECS = (Codec("be", 2), Codec("le", 2), U8)
_HEADER_SEARCHED = 12
_MOST_UNCOUNTED = 20  # bytes of header and trailer that a length leaves out
_SAMPLE = 50


def message_sizer(payloads: Sequence[bytes]) -> Callable[[bytes], int]:
    """Returns what gives a payload's size without its padding.

    A message may end in zeros of its own, so a field that rises with the size is believed before the zeros are.
    """
    sample = list(dict.fromkeys(payloads))[:_SAMPLE]
    for at, codec in ((at, codec) for at in range(_HEADER_SEARCHED) for codec in _CODECS):
        values = [_number(payload, at, codec) for payload in sample]
        if len(set(values)) < 2:
            continue
        plus = max(_least(payload) - value for payload, value in zip(sample, values, strict=True))
        sizes = [(value + plus, payload) for payload, value in zip(sample, values, strict=True)]
        is_tight = 2 * sum(size == _least(payload) for size, payload in sizes) >= len(sample)
        if 0 <= plus <= _MOST_UNCOUNTED and is_tight and all(size <= len(payload) for size, payload in sizes):
            return lambda payload: min(len(payload), max(_least(payload), _number(payload, at, codec) + plus))
    return _least


def _least(payload: bytes) -> int:
    return len(payload.rstrip(b"\0") or payload) if len(payload) in _PADDED_SIZES else len(payload)


def _number(payload: bytes, at: int, codec: Codec) -> int:
    value, _ = codec.decode(payload, at) or (0, 0)
    return value
