"""The edits with which a value is tested, and the places in a leg that are worth testing."""

from collections.abc import Iterator
from random import Random

from fuzzproto.session.edits import Edit, Splice, insert, overwrite
from fuzzproto.session.encodings import BlockLayout, family_of, frame_content
from fuzzproto.session.model import Kind, Length, Token
from fuzzproto.session.render import FlatMessage

WORD = 8  # growth by a multiple of this needs no other padding, whatever the alignment
_LETTERS = b"abcdefghijklmnopqrstuvwxyz"
_MOST_POINTS = 24
_MOST_FILLERS = 48
_MOST_ALTERATIONS = 8
_LARGEST_REENCODED = 1 << 16  # each filler that is tried has the groups around the value encoded again
_TEXT_VALUES = 2  # that are tested among those with the same lengths around them
_SEVERAL_VALUES = 8  # a blob of this size may hold more than one


def value_points(flat: FlatMessage) -> list[int]:
    """An offset within each value. Strings come first, and longer values before shorter ones."""
    numbers = {int(leaf.data) for leaf in flat.leaves if leaf.kind is Kind.NUMBER and leaf.data.isdigit()}
    is_text = all(leaf.is_text or leaf.encoding for leaf in flat.leaves)
    values = [(at, leaf) for at, leaf in enumerate(flat.leaves) if _is_testable(flat, at, leaf)]
    points: list[int] = []
    tested: dict[tuple[int, ...], int] = {}
    for at, leaf in sorted(values, key=lambda value: (value[1].kind is not Kind.STRING, -len(value[1].data))):
        if len(points) >= _MOST_POINTS:
            break
        if is_text:  # here a length would be plain to see
            around = tuple(item.at for item in flat.covering(leaf.id) if not flat.leaves[item.at].encoding)
            tested[around] = tested.get(around, 0) + 1
            if not (around and tested[around] <= _TEXT_VALUES) and not (
                len(leaf.data) > 2 and len(leaf.data) in numbers
            ):
                continue
        points += [flat.offsets[at] + offset for offset in _offsets_in(leaf)]
    return points


def _is_testable(flat: FlatMessage, at: int, leaf: Token) -> bool:
    if leaf.kind not in (Kind.STRING, Kind.BLOB) or leaf.rule or is_frozen(flat, leaf.id):
        return False
    if at >= flat.sent and len(flat.expanded) > _LARGEST_REENCODED:
        return False
    is_counted = at and isinstance(flat.leaves[at - 1].rule, Length)
    in_bits = family_of(flat.tokens[flat.layer_of(at).holder].encoding) == "bits"
    return len(leaf.data) >= (1 if is_counted else 2) and not in_bits


def _offsets_in(leaf: Token) -> list[int]:
    size = len(leaf.data)
    if leaf.kind is Kind.STRING:
        letters = [at for at in range(min(size, 64)) if leaf.data[at : at + 1].isalnum()]
        return letters[len(letters) // 2 :][:1] or [0]
    return [size // 2, size - 1, size // 4] if size >= _SEVERAL_VALUES else [size // 2]


def is_frozen(flat: FlatMessage, token: int) -> bool:
    return flat.tokens[token].frozen or (token in flat.parents and is_frozen(flat, flat.parents[token].id))


def grown(flat: FlatMessage, point: int, size: int) -> Edit:
    """Inserts about so many bytes, such that an encoded group around them grows by the same remainder of a word."""
    leaf, offset = _leaf_at(flat, point)
    alphabet = bytes(byte for byte in leaf.data[:64] if bytes([byte]).isalnum()) if leaf.is_text else b""
    filler = bytes(Random(0).choices(alphabet or _LETTERS, k=size + _MOST_FILLERS))
    exact = Edit(leaf.id, insert(filler[:size], offset))
    if point < len(flat.recorded):
        return exact
    edits = (Edit(leaf.id, insert(filler[: size + more], offset)) for more in range(_MOST_FILLERS))
    wanted = _whole_words if size % WORD == 0 else _part_of_a_word
    return next((edit for edit in edits if wanted(flat, point, edit)), exact)


def _whole_words(flat: FlatMessage, point: int, edit: Edit) -> bool:
    return all(size > 0 and size % WORD == 0 for size in _telling_growth(flat, point, edit))


def _part_of_a_word(flat: FlatMessage, point: int, edit: Edit) -> bool:
    return all(size % WORD for size in _telling_growth(flat, point, edit))


def _telling_growth(flat: FlatMessage, point: int, edit: Edit) -> Iterator[int]:
    """What stuffing and the checksums of blocks add is not aligned."""
    growth = layer_growth(flat, point, edit)
    for holder, size in growth.items():
        yield size
        if frame_content(name := flat.tokens[holder].encoding) or BlockLayout.named(name):
            return


def layer_growth(flat: FlatMessage, point: int, edit: Edit) -> dict[int, int]:
    """By how much the value grows, and then each encoded group around it, by the holder of the layer."""
    pieces = flat.resolve([edit])
    leaves = ((layer.holder, flat.leaf_at(start)) for layer, (start, _) in flat.places_of(point))
    return {holder: len(pieces[at]) - len(flat.pieces[at]) for holder, at in leaves}


def shrunk(flat: FlatMessage, point: int) -> Iterator[Edit]:
    leaf, _ = _leaf_at(flat, point)
    return (Edit(leaf.id, Splice(b"", 0, 0, size)) for size in (1, 4, 2, WORD) if size < len(leaf.data))


def altered(flat: FlatMessage, point: int) -> Iterator[Edit]:
    """Changes of one byte, from this one on. A digit stays a digit, and a letter a letter, also in hex."""
    leaf, offset = _leaf_at(flat, point)
    for at in range(offset, min(len(leaf.data), offset + _MOST_ALTERATIONS)):
        byte = leaf.data[at : at + 1]
        other = byte[0] - 1 if byte.isalnum() and byte not in b"0aA" else byte[0] + 1 & 0xFF
        yield Edit(leaf.id, overwrite(bytes([other]), at))


def _leaf_at(flat: FlatMessage, point: int) -> tuple[Token, int]:
    at = flat.leaf_at(point)
    return flat.leaves[at], point - flat.offsets[at]
