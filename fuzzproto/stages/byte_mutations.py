"""Small random changes to the bytes that a token has now."""

from collections.abc import Sequence
from random import Random

from fuzzproto.session.edits import Splice, insert, overwrite, replace
from fuzzproto.stages.dictionary import Dictionary

_BOUNDARY_VALUES = (0, 1, 2, 4, 8, 16, 32, 64, 127, 128, 192, 254, 255)
_LETTERS = bytes(range(0x20, 0x7F))


def any_bytes(value: bytes, is_text: bool, dictionary: Dictionary, random: Random) -> Splice:
    roll, at = random.random(), int(random.random() * len(value))
    if roll < 0.55 and value:
        return overwrite(bytes([_any_byte(value[at], is_text, random)]), at)
    if roll < 0.65 and dictionary.numbers and not is_text:
        number = random.choice(dictionary.numbers) + random.choice((0, 0, 1, -1))
        size = next(size for size in (2, 4, 8, 9) if number < 1 << 8 * size)
        data = number.to_bytes(size, random.choice(("big", "little")))
        return overwrite(data, max(0, min(at, len(value) - size)))
    size = 1 + int(random.random() ** 3 * 16)
    if roll < 0.78 and value:
        return Splice(b"", 0, at, at + size)
    at = int(random.random() * (len(value) + 1))
    if roll < 0.87 and value:
        return insert(value[random.randrange(len(value)) :][:size], at)
    return insert(bytes(_any_byte(0, is_text, random) for _ in range(size)), at)


def any_word(value: bytes, dictionary: Dictionary, random: Random) -> Splice | None:
    words = dictionary.words if dictionary.words and random.random() < 0.75 else dictionary.recorded
    if not words:
        return None
    word, roll = early_one(words, random), random.random()
    if roll < 0.6:
        return replace(word)
    return insert(word, random.choice((0, None, random.randint(0, len(value))))) if roll < 0.9 else overwrite(word, 0)


def early_one(words: Sequence[bytes], random: Random) -> bytes:
    return words[int(random.random() ** 3 * len(words))]


def _any_byte(old: int, is_text: bool, random: Random) -> int:
    roll = random.random()
    if is_text and roll < 0.7:
        return random.choice(_LETTERS)
    if roll < 0.3:
        return (old + random.randint(-8, 8)) % 256
    if roll < 0.5:
        return old ^ 1 << random.getrandbits(3)
    return random.choice(_BOUNDARY_VALUES) if roll < 0.7 else random.getrandbits(8)
