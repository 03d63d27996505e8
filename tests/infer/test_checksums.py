"""Checksums are found from a few recorded messages, and are then right for messages of any size."""

import hashlib
import zlib
from random import Random

import anycrc
import pytest

from fuzzproto.infer.checksums import find_block_checksums, find_checksum, find_header_checksum, possible_checksums
from fuzzproto.session.checksums import VERSION_1_CHECKSUMS, checksum_named, checksums_of_width, is_checksum
from fuzzproto.session.describe import describe_rule
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Edit, append
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Checksum, TransportType, leaves
from fuzzproto.session.render import FlatMessage
from helpers import session

WORDS = (b"hello", b"pump station east", b"ok", b"valve 12 open", b"a somewhat longer value", b"goodbye now")


def bodies(seed, count=6):
    pick = Random(seed)
    return [pick.randbytes(3) + pick.randbytes(size).hex().encode()[:size] for size in pick.sample(range(4, 60), count)]


def sealed(name, data, order="big"):
    width, compute = checksum_named(name)
    return compute(data).to_bytes(width, order)


def header(body):
    return b"\xa5\x5a" + body[:1] + len(body).to_bytes(2)


def in_trailer(name, body):
    return header(body) + body + sealed(name, header(body) + body)


def in_header(name, body):
    return header(body) + sealed(name, body) + body


def in_digits(name, body):
    text = body.hex("-").encode()
    return b"$" + text + b"*" + sealed(name, text).hex().upper().encode() + b"\r\n"


def in_blocks(name, size, body):
    blocks = [header(body), *(body[at : at + size] for at in range(0, len(body), size))]
    return b"".join(block + sealed(name, block, "little") for block in blocks)


@pytest.mark.parametrize(
    ("name", "data", "value"),
    [
        ("fletcher16", b"abcde", 0xC8F0),
        ("fletcher32-le", b"abcde", 0xF04FC729),
        ("fletcher32-be", b"badc\0e", 0xF04FC729),
        ("fletcher16-check-bytes", b"\1\2", 0xF804),
        ("fletcher16-mod256", bytes.fromhex("0a040000"), 0x340E),
        ("crc24-openpgp", b"123456789", 0x21CF02),
        ("crc64-xz", b"123456789", 0x995DC9BBDF1939FA),
        ("crc16:poly=1021:init=ffff:xorout=ffff:reflected", b"123456789", 0x906E),
        ("double-sha256-32", b"", 0x5DF6E0E2),
        ("md5", b"abc", int(hashlib.md5(b"abc").hexdigest(), 16)),
    ],
)
def test_check_values(name, data, value):
    assert checksum_named(name).compute(data) == value


@pytest.mark.parametrize("name", ["md5-136", "sha1-12", "sha1-0", "crc8:poly=1021", "crc16:poly=0", "crc7:poly=9", ""])
def test_bad_names(name):
    assert not is_checksum(name)
    with pytest.raises(KeyError):
        checksum_named(name)


def test_names_in_words():
    assert len(VERSION_1_CHECKSUMS) == 36
    assert describe_rule(Checksum(0, 2, "double-sha256-32")) == "first 32 bits of the double SHA-256 of tokens 0-2"
    assert describe_rule(Checksum(1, 1, "crc8:poly=7:reflected")) == "CRC-8 (poly 7, reflected) of token 1"


@pytest.mark.parametrize("write", [in_trailer, in_header, in_digits])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 8, 16, 32])
def test_known_algorithms(write, width):
    for seed, name in enumerate(list(checksums_of_width(width))[::3]):
        spec = find_checksum([write(name, body) for body in bodies(seed)])
        assert spec and spec.field(write(name, bytes(range(3, 200)))), name


@pytest.mark.parametrize("write", [in_trailer, in_header])
@pytest.mark.parametrize("bits", [8, 16, 24, 32])
@pytest.mark.parametrize("seed", range(4))
def test_an_unknown_crc_is_solved_from_six_sizes(write, bits, seed):
    poly, init, xorout = (Random(seed * 3 + at).getrandbits(bits) for at in range(3))
    name = f"crc{bits}:poly={poly | 1:x}:init={init:x}:xorout={xorout:x}{':reflected' * (seed % 2)}"
    spec = find_checksum([write(name, body) for body in bodies(seed)])
    assert spec and all(spec.field(write(name, bytes(range(size)))) for size in (1, 70, 71, 250))


@pytest.mark.parametrize(("init", "is_found"), [(0xFFFF, True), (0x1234, False)])
def test_messages_of_one_size_do_not_reveal_an_unusual_init(init, is_found):
    crc = anycrc.CRC(width=16, poly=0x2F15, init=init, refin=False, refout=False, xorout=0).calc
    *messages, longer = (data + crc(data).to_bytes(2) for data in map(Random(1).randbytes, [12] * 6 + [40]))
    spec = find_checksum(messages)
    assert spec.field(longer) if is_found else spec is None


def two_trailers(name, body):
    return header(body) + sealed(name, header(body)) + body + sealed("crc32", body)


def two_in_header(name, body):
    front = header(body) + sealed("crc32", body)
    return front + sealed(name, front) + body


def amid_header(name, body):
    front, back = header(body) + b"\7", bytes([body[1], 0, 9, body[2]])
    return front + sealed(name, front + b"\0\0" + back) + back + body + sealed("crc32", body)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (two_trailers, "xor8"),
        (two_trailers, "crc16-cms"),
        (two_trailers, "crc16:poly=2f15:init=77"),
        (two_in_header, "crc8-smbus"),
        (amid_header, "crc16-modbus"),
    ],
)
def test_a_header_and_a_body_are_both_repaired_from_a_session_file(write, name):
    messages = [write(name, bytes([129 + 7 * at, 200 - at, 255]) + word) for at, word in enumerate(WORDS)]
    found = session(*(b"><"[at % 2 :][:1] + data for at, data in enumerate(messages)), transport=TransportType.UDP)
    leg = load_sessions(dump_sessions([found]).encode(), "found.yaml")[0].legs[0]
    token = next(leaf for leaf in leaves(leg.tokens) if leaf.data == b"hello")
    assert FlatMessage(leg).render([Edit(token.id, append(b"++"))]) == write(name, b"\x81\xc8\xffhello++")


@pytest.mark.parametrize(
    ("name", "size"), [("crc16-dnp", 16), ("crc16-cms", 8), ("crc32", 32), ("sum8", 10), ("fletcher16", 20)]
)
def test_a_checksum_for_each_block(name, size):
    messages = [in_blocks(name, size, body) for body in bodies(size)]
    spec, longer = find_block_checksums(messages), in_blocks(name, size, bytes(range(200)))
    start, end, layout = spec.region(longer)
    assert (start, end, layout.size, layout.algorithm) == (5 + layout.codec.width, len(longer), size, name)
    assert spec.region(longer[:-1] + bytes([longer[-1] ^ 1])) is None
    assert find_header_checksum(messages).field(longer).bounds == (5, start)


def test_one_message_with_two_blocks_is_enough():
    short = [in_blocks("crc16-dnp", 16, word) for word in WORDS if len(word) < 16]
    assert find_block_checksums(short) is None
    assert (
        find_block_checksums([*short, in_blocks("crc16-dnp", 16, WORDS[1])]).layout.name == "blocks 16 crc16-dnp u16le"
    )


def test_a_header_and_a_short_body_are_not_blocks():
    assert find_block_checksums([in_blocks("crc32", 16, word[:4]) for word in WORDS]) is None


@pytest.mark.parametrize("seed", range(4))
def test_nothing_is_found_in_noise_text_or_repeated_fields(seed):
    pick = Random(seed)
    noise = [pick.randbytes(pick.randrange(90)) for _ in range(6)]
    text = [b" ".join(pick.sample(WORDS, 3)) + b"\r\n" for _ in range(6)]
    lengths = [b"\3\0\0" + bytes([len(body) + 4, len(body) + 7]) + body for body in bodies(seed)]
    for messages in (noise, text, lengths, [], [b""]):
        assert not (find_checksum(messages) or find_header_checksum(messages) or find_block_checksums(messages))


def test_too_little_evidence_still_ranks_the_true_checksum_first():
    message, other = (in_trailer("crc8-bluetooth", body) for body in bodies(0, 2))
    assert find_checksum([message, other]) is None
    best, *rivals = possible_checksums(message, [other])
    assert best.rule == Checksum(0, len(message) - 1, "crc8-bluetooth") and rivals


def test_ranges_that_fit_equally_are_all_offered():
    message = b"\0\0text" + zlib.crc32(b"\0\0text").to_bytes(4)
    assert next(possible_checksums(message, [])).rule == Checksum(0, 6, "crc32")
    rules = [field.rule for field in possible_checksums(b"\0\0text" + sealed("crc16-xmodem", b"text"), [])]
    assert {Checksum(start, 6, "crc16-xmodem") for start in range(3)} <= set(rules)


def test_a_range_that_starts_behind_a_length_of_varying_size():
    values = [word * times for word, times in zip(WORDS, (1, 9, 2, 10, 7, 3), strict=True)]
    messages = [b"%d:%s" % (len(value), value) + sealed("crc16-modbus", value) for value in values]
    spec = find_checksum(messages)
    assert [spec.field(message).rule.first for message in messages] == [2, 4, 2, 4, 4, 3]


def test_blocks_behind_a_header_of_varying_size():
    values = [word * times for word, times in zip(WORDS, (1, 9, 2, 10, 7, 3), strict=True)]
    parts = ([b"#%d:" % len(value), *(value[at : at + 16] for at in range(0, len(value), 16))] for value in values)
    messages = [b"".join(part + sealed("crc16-modbus", part) for part in each) for each in parts]
    blocks, of_header = find_block_checksums(messages), find_header_checksum(messages)
    assert [blocks.region(message)[0] for message in messages] == [5, 7, 5, 7, 7, 6]
    assert [of_header.field(message).end for message in messages] == [5, 7, 5, 7, 7, 6]
