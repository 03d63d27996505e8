"""All the encoded regions of one message."""

from collections.abc import Iterator
from itertools import chain, islice

from fuzzproto.infer.encoded.ascii import ascii_regions
from fuzzproto.infer.encoded.compressed import compressed_regions, deflate_regions
from fuzzproto.infer.encoded.region import Region
from fuzzproto.infer.encoded.utf16 import utf16_regions
from fuzzproto.session.stdlib_encodings import LARGEST_EXPANSION

_MOST_REGIONS = 64
_MOST_RATIO = 200  # of all that a message expands to, against its own size


def expansion_limit(message: bytes) -> int:
    return min(LARGEST_EXPANSION, _MOST_RATIO * len(message))


def encoded_regions(data: bytes, limit: int, with_deflate: bool = True) -> Iterator[Region]:
    """Surest first. They may overlap. The search for raw deflate is the slowest."""
    found = chain(
        compressed_regions(data, limit),
        deflate_regions(data, limit) if with_deflate else (),
        utf16_regions(data),
        ascii_regions(data),
    )
    return islice(found, _MOST_REGIONS)
