import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.numbers import Codec


@pytest.mark.parametrize(
    ("name", "value", "written"),
    [
        ("u8", 7, b"\x07"),
        ("u16be", 258, b"\x01\x02"),
        ("u24le", 258, b"\x02\x01\x00"),
        ("varint", 321, b"\xc1\x02"),
        ("varint:2", 1, b"\x81\x00"),
        ("ber", 127, b"\x7f"),
        ("ber", 300, b"\x82\x01\x2c"),
        ("ber:5", 7, b"\x84\x00\x00\x00\x07"),
        ("decimal:3", 7, b"007"),
        ("HEX", 255, b"FF"),
    ],
)
def test_known_encodings(name, value, written):
    codec = Codec.named(name)
    assert (codec.name, codec.encode(value), codec.decode(written)) == (name, written, (value, len(written)))


@given(st.sampled_from(["u64be", "u64le", "varint", "ber", "decimal", "hex"]), st.integers(0, 2**64 - 1))
def test_every_value_comes_back(name, value):
    codec = Codec.named(name)
    assert codec.decode(b"!" + codec.encode(value) + b"!", 1)[0] == value


def test_values_that_do_not_fit_wrap():
    assert Codec.named("u8").encode(257) == b"\x01"
    assert Codec.named("u16be").encode(-1) == b"\xff\xff"


@pytest.mark.parametrize(
    ("name", "data"), [("u16be", b"\x01"), ("varint", b"\x80"), ("ber", b"\x82\x01"), ("hex", b"x")]
)
def test_a_partial_number_is_none(name, data):
    assert Codec.named(name).decode(data) is None


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("crc32", 0xCBF43926),
        ("crc16-xmodem", 0x31C3),
        ("crc16-ibm-3740", 0x29B1),
        ("adler32", 0x091E01DE),
        ("xor8", 0x31),
        ("crc16-modbus", 0x4B37),
        ("crc8-smbus", 0xF4),
        ("crc32-iscsi", 0xE3069283),
    ],
)
def test_published_check_values(name, check):
    assert checksum_named(name).compute(b"123456789") == check


def test_internet_checksum_of_rfc_1071():
    assert checksum_named("internet").compute(bytes.fromhex("0001f203f4f5f6f7")) == 0xFFFF - 0xDDF2
