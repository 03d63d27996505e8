"""Solves for the parameters of a CRC from messages and their checksums.

Polynomials over GF(2) are held as integers. For a message M of n bits whose CRC of w bits is C, the codeword
M x^w + C is congruent to init x^n + xorout, modulo the CRC's polynomial. Adding two codewords cancels xorout. Combining
two such sums cancels init too, and leaves a multiple of the polynomial. The GCD of a few multiples reveals it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fuzzproto.session.checksums import CrcParameters

_REFLECTED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_LARGEST_COFACTOR = 8  # in degree; the GCD of few multiples often has a small factor by chance


class CrcSolution(NamedTuple):
    crc: CrcParameters
    spare_bits: int  # how many bits of the checksums agree beyond those that the parameters were solved from
    is_determined: bool  # whether it also holds for messages of other sizes

    @property
    def is_conventional(self) -> bool:
        return {self.crc.init, self.crc.xorout} <= {0, (1 << self.crc.bits) - 1}


class _Codeword(NamedTuple):
    size: int  # of the message, in bits
    value: int


def solve_crc(samples: Sequence[tuple[bytes, int]], bits: int, reflected: bool) -> Iterator[CrcSolution]:
    """The CRCs that give each message its checksum. It is quickest with the shortest messages first."""

    def codeword(data: bytes, checksum: int) -> _Codeword:
        whole = data + checksum.to_bytes(bits // 8, "little" if reflected else "big")
        return _Codeword(8 * len(data), int.from_bytes(whole.translate(_REFLECTED) if reflected else whole))

    words = [codeword(*sample) for sample in samples]
    common, multiples = 0, []
    for multiple in _multiples(words):
        multiples.append(multiple)
        common = _gcd(multiple, common)
        if 0 < common < 1 << bits:
            return
    spare_bits = bits * (len(_basis(multiples)) - 1)
    for poly in _divisors(common, bits) if spare_bits > 0 else ():
        # Bytes that are merely repeated in a message give a square, which no designer would choose.
        if "1" in f"{poly:b}"[1::2] and (solved := _solve_init(words, poly, bits)):
            init, xorout, is_determined = solved
            xorout = int(f"{xorout:0{bits}b}"[::-1], 2) if reflected else xorout
            solution = CrcSolution(CrcParameters(bits, poly ^ 1 << bits, init, reflected, xorout), spare_bits, True)
            yield solution._replace(is_determined=is_determined or solution.is_conventional)


def _multiples(words: Sequence[_Codeword]) -> Iterator[int]:
    """Multiples of the polynomial: one for each message after the first of each of two sizes."""
    first_of_size: dict[int, _Codeword] = {}
    for word in words:
        if word.size in first_of_size:
            yield word.value ^ first_of_size[word.size].value
            continue
        if len(first_of_size) >= 2:
            low, middle, high = sorted([*list(first_of_size.values())[-2:], word])
            near, far = middle.size - low.size, high.size - low.size
            # The two sums hold init times x^near + 1 and x^far + 1. Their common factor is left out of the multipliers.
            step = math.gcd(near, far)
            yield _times_series(low.value ^ middle.value, far, step) ^ _times_series(low.value ^ high.value, near, step)
        first_of_size[word.size] = word


def _times_series(value: int, degree: int, step: int) -> int:
    """Multiplies by (x^degree + 1) / (x^step + 1)."""
    product = 0
    for shift in range(0, degree, step):
        product ^= value << shift
    return product


def _divisors(multiple: int, degree: int) -> Iterator[int]:
    """The divisors of this degree that have a constant term, as the polynomial of a CRC has."""
    multiple //= multiple & -multiple or 1
    extra = multiple.bit_length() - 1 - degree
    for cofactor in range(1 << extra | 1, 2 << extra, 2) if 0 <= extra <= _LARGEST_COFACTOR else ():
        quotient, rest = 0, multiple
        while (shift := rest.bit_length() - cofactor.bit_length()) >= 0:
            quotient, rest = quotient | 1 << shift, rest ^ cofactor << shift
        if not rest:
            yield quotient


def _solve_init(words: Sequence[_Codeword], poly: int, bits: int) -> tuple[int, int, bool] | None:
    """Returns init, xorout, and whether every other solution gives the same CRC for any message."""
    first = words[0]
    others = {word.size: word for word in words if word.size != first.size}.values()

    def side_by_side(values: Iterable[int]) -> int:
        return sum(_mod(value, poly) << bits * at for at, value in enumerate(values))

    # Each bit of init has an effect on each sum of two codewords. The low bits of a vector say which bits it combines.
    effects, factors = [], [_mod(1 << word.size ^ 1 << first.size, poly) for word in others]
    for bit in range(bits):
        effects.append(side_by_side(factor << bit for factor in factors) << bits | 1 << bit)
    basis = _basis(effects)
    wanted = side_by_side(word.value ^ first.value for word in others) << bits
    solution = _reduced(wanted, basis)
    if solution >> bits:
        return None
    free = _basis(vector for vector in basis.values() if not vector >> bits)

    def xorout(init: int) -> int:
        return _mod(first.value ^ init << first.size, poly)

    ones = (1 << bits) - 1
    inits = [init for init in (0, ones) if not _reduced(init ^ solution, free)] or [solution]
    init = next((init for init in inits if xorout(init) in (0, ones)), inits[0])
    # An init that shifting by a byte leaves unchanged cannot be told from a part of xorout, and need not be.
    return init, xorout(init), not any(_mod(vector << 8 ^ vector, poly) for vector in free.values())


def _basis(vectors: Iterable[int]) -> dict[int, int]:
    """Gaussian elimination. Returns independent vectors with the same span, by their lengths."""
    basis: dict[int, int] = {}
    for vector in vectors:
        if vector := _reduced(vector, basis):
            basis[vector.bit_length()] = vector
    return basis


def _reduced(vector: int, basis: dict[int, int]) -> int:
    while vector.bit_length() in basis:
        vector ^= basis[vector.bit_length()]
    return vector


def _mod(value: int, modulus: int) -> int:
    size = modulus.bit_length()
    while (shift := value.bit_length() - size) >= 0:
        value ^= modulus << shift
    return value


def _gcd(first: int, second: int) -> int:
    """Euclid's algorithm, one bit at a time. Most of the solver's time goes here, so it makes no calls to `_mod`."""
    size = second.bit_length()
    while second:
        shift = first.bit_length() - size
        if shift < 0:
            first, second, size = second, first, size + shift
        else:
            first ^= second << shift
    return first
