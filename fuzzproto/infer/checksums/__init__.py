"""Finds the checksums of a service's messages: their algorithms, their offsets, and the ranges that they cover."""

from fuzzproto.infer.checksums.blocks import BlockSpec, find_block_checksums
from fuzzproto.infer.checksums.search import find_checksum, find_header_checksum, learn_checksums, possible_checksums
from fuzzproto.infer.checksums.spec import ChecksumSpec

__all__ = [
    "BlockSpec",
    "ChecksumSpec",
    "find_block_checksums",
    "find_checksum",
    "find_header_checksum",
    "learn_checksums",
    "possible_checksums",
]
