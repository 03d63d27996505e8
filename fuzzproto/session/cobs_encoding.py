"""Consistent Overhead Byte Stuffing. It needs a library, so only the scripts that use it embed this file."""

from cobs import cobs

from fuzzproto.session.stdlib_encodings import Encoding


def _decode_cobs(data: bytes) -> bytes:
    try:
        return bytes(cobs.decode(data))
    except cobs.DecodeError as error:
        raise ValueError(error) from None


def cobs_encoding() -> Encoding:
    return Encoding(cobs.encode, _decode_cobs)
