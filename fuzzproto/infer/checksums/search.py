"""Chooses among the checksums that fit a service's messages."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.checksums.evidence import LEAST_SHARE, MARGIN, cautious_evidence, evidence
from fuzzproto.infer.checksums.matching import LARGEST_MESSAGE, ChecksumMatcher
from fuzzproto.infer.checksums.placements import BODY_GUESSES, COMMON_COST, HEADER_GUESSES
from fuzzproto.infer.checksums.spec import SLACK, SLACK_BITS, ChecksumSpec
from fuzzproto.infer.checksums.work import work_of
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.checksums import COMMON_CHECKSUMS, checksum_named
from fuzzproto.session.model import Side

# In the units of WorkBudget.
_BODY_WORK = 70_000
_HEADER_WORK = 22_000
_SIDE_SHARE = 0.2  # of the work on both sides together, for each side alone
_LEAST_WORK = 700  # less would not get through the likeliest guesses
_LIVE_WORK = 80_000
_LIVE_OTHERS = 12


class SideChecksums(NamedTuple):
    body: ChecksumSpec | None
    header: ChecksumSpec | None


def learn_checksums(
    messages: Mapping[Side, Sequence[bytes]], taken: Mapping[Side, range], effort: float = 1.0
) -> dict[Side, SideChecksums]:
    """The checksums of each side. The sides usually share theirs, so a side must have clear evidence to differ."""
    both = list(dict.fromkeys(message for own in messages.values() for message in own))
    lengths = {taken[side] for side in messages if messages[side]}
    taken_by_both = lengths.pop() if len(lengths) == 1 else range(0)
    shared_body = find_checksum(both, taken_by_both, effort)
    shared_header = find_header_checksum(both, taken_by_both, shared_body, effort)
    learnt = {}
    for side, own in messages.items():
        body, header = (
            spec if spec and 2 * sum(bool(spec.field(message)) for message in own) > len(own) else None
            for spec in (shared_body, shared_header)
        )
        if len(own) < len(both):
            body = body or find_checksum(own, taken[side], effort * _SIDE_SHARE)
            header = header or find_header_checksum(own, taken[side], body, effort * _SIDE_SHARE)
        learnt[side] = SideChecksums(body, header)
    return learnt


def find_checksum(messages: Sequence[bytes], taken: range = range(0), effort: float = 1.0) -> ChecksumSpec | None:
    """The checksum that covers the body of most of these distinct messages.

    `taken` holds the offsets of their framing length. An `effort` below 1 leaves out the less likely guesses.
    """
    return _best(messages, taken, effort * _BODY_WORK, is_header=False)


def find_header_checksum(
    messages: Sequence[bytes], taken: range = range(0), body: ChecksumSpec | None = None, effort: float = 1.0
) -> ChecksumSpec | None:
    """The checksum that covers only a header of fixed size. It is another field than the checksum of the `body`."""
    return _best(messages, taken, effort * _HEADER_WORK, is_header=True, body=body)


def _best(
    messages: Sequence[bytes], taken: range, work: float, is_header: bool, body: ChecksumSpec | None = None
) -> ChecksumSpec | None:
    if work < _LEAST_WORK:
        return None
    matcher = ChecksumMatcher(messages, work)
    best: ChecksumSpec | None = None
    best_rank: tuple[int, ...] = (0,)
    for is_likely, step in HEADER_GUESSES if is_header else BODY_GUESSES:
        for guesses in step:
            least_bits = guesses.cost + MARGIN
            for exact, solved_bits, is_conventional in matcher.matches(guesses, is_likely, least_bits, is_header):
                spec, fitting = _with_any_slack(exact, messages, matcher.budget)
                if not fitting or _conflicts(spec, taken):
                    continue
                if body and all(_overlap(spec.field(message), body.field(message)) for message in fitting):
                    continue
                is_expected = body.algorithm == spec.algorithm if body else guesses.cost == COMMON_COST
                bits = solved_bits or (evidence if is_expected else cautious_evidence)(spec, fitting)
                bits -= SLACK_BITS * len(fitting) if spec.slack else 0
                is_usual = is_conventional if solved_bits else spec.algorithm in COMMON_CHECKSUMS
                rank = _rank(spec, fitting, is_usual, bits)
                if bits >= least_bits and rank > best_rank:
                    best, best_rank = spec, rank
        if best and best_rank[0] == len(messages) and not best.algorithm.startswith(("xor8", "sum8")):
            break
    return best


def _rank(spec: ChecksumSpec, fitting: Sequence[bytes], is_usual: bool, bits: int) -> tuple[int, ...]:
    """A part of a wide sum is a narrow sum, so the wider one wins.

    Where bytes add up to zero, any of them could be the sum: take the last, or else the one that varies most.
    """
    width, is_last = checksum_named(spec.algorithm).width, spec.offset < 0 or spec.offset == spec.header_end > 0
    varying = sum(len(set(column)) > 1 for column in zip(*map(spec.written, fitting), strict=True))
    return (
        len(fitting),
        width,
        is_last,
        is_usual,
        bits,
        varying,
        -spec.start,
        spec.offset if spec.header_end and not is_last else 0,
    )


def _with_any_slack(
    spec: ChecksumSpec, messages: Sequence[bytes], budget: WorkBudget
) -> tuple[ChecksumSpec, list[bytes]]:
    """Lets the header end a little earlier or later if more messages then fit. Returns those too."""
    fitting = _fitting(spec, messages, budget)
    if (spec.offset < 0 < spec.start or spec.offset == spec.header_end > 0) and len(fitting) < len(messages):
        loose = spec._replace(slack=SLACK)
        more = sorted(_fitting(loose, messages, budget), key=len)
        ends = [exact.header_end or exact.start for exact in map(loose.exact, more) if exact]
        # Only a longer message has a longer length.
        if len(more) > len(fitting) and ends == sorted(ends):
            return loose, more
    return spec, fitting


def _fitting(spec: ChecksumSpec, messages: Sequence[bytes], budget: WorkBudget) -> list[bytes]:
    """The messages that a checksum fits, or none if they are too few."""
    fitting, (_, per_byte) = [], work_of(spec.algorithm)
    for seen, message in enumerate(messages, 1):
        budget.spend((10 + per_byte * len(message)) * (1 + 2 * spec.slack))
        if spec.field(message):
            fitting.append(message)
        elif len(fitting) + len(messages) - seen < LEAST_SHARE * len(messages):
            return []
    return fitting


def _conflicts(spec: ChecksumSpec, taken: range) -> bool:
    """Whether the checksum overlaps the framing length, or its range starts or ends inside that."""
    overlaps = 0 <= spec.offset < taken.stop and taken.start < spec.offset + spec.codec.width
    return overlaps or spec.start in taken[1:] or spec.header_end in taken[1:]


def _overlap(first: FieldRange | None, second: FieldRange | None) -> bool:
    return bool(first and second and first.start < second.end and second.start < first.end)


def possible_checksums(message: bytes, others: Sequence[bytes]) -> Iterator[FieldRange]:
    """Every checksum that fits this message, however weak the evidence, for the target to decide among.

    They are ranked by their evidence in all the messages, less what goes on guessing them.
    """
    others = [other for other in dict.fromkeys(others) if other != message and len(other) <= LARGEST_MESSAGE]
    messages = [message, *others[:_LIVE_OTHERS]]
    ranks: dict[FieldRange, tuple[float, int, bool, bool]] = {}
    for steps, is_header, share in ((BODY_GUESSES, False, 0.75), (HEADER_GUESSES, True, 0.25)):
        matcher = ChecksumMatcher(messages, share * _LIVE_WORK, message)
        for is_likely, guesses in ((is_likely, guesses) for is_likely, step in steps for guesses in step):
            for spec, solved_bits, is_conventional in matcher.matches(guesses, is_likely, 1, is_header):
                if not (field := spec.field(message)):
                    continue
                matcher.budget.spend(8 * len(messages))
                fitting = [each for each in messages if spec.field(each)]
                score = (solved_bits or evidence(spec, fitting)) - guesses.cost - _surprise(spec)
                rank = score, len(fitting), is_conventional, spec.offset < 0
                ranks[field] = max(rank, ranks.get(field, rank))
    return iter(sorted(ranks, key=ranks.__getitem__, reverse=True))


def _surprise(spec: ChecksumSpec) -> float:
    """Roughly in bits, how much less likely this placement is than a last field that covers all the rest."""
    if spec.offset < 0:
        return 2 * (-spec.offset > spec.codec.width) + spec.start.bit_length() / 2
    return 4 + 2 * (spec.start not in (0, spec.offset + spec.codec.width)) + 2 * bool(spec.header_end)
