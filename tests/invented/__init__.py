"""Invents protocols: each has a writer and a strict parser that share nothing with fuzzproto."""

from invented.checksums import internet
from invented.protocol import Protocol
from invented.strict import Refused

__all__ = ["Protocol", "Refused", "internet"]
