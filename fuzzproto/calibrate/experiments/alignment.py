"""For a value that grows only by whole words: it is padded, or it is in an encoding such as base64."""

from itertools import islice

from fuzzproto.calibrate.experiments.leg_state import LegReading, LegState
from fuzzproto.calibrate.experiments.probes import WORD
from fuzzproto.calibrate.experiments.trial import Experiment
from fuzzproto.infer.rivals.encodings import with_value_decoded
from fuzzproto.infer.rivals.padding import padding_revisions
from fuzzproto.infer.rivals.revision import cheapest_sets


def find_padding(state: LegState, point: int, most_trials: int) -> Experiment[bool]:
    """An inner and an outer padding may both be missing."""
    smallest = WORD
    while smallest > 2 and (yield from state.grows(state.reading, point, smallest // 2)):
        smallest //= 2
    for alignment in dict.fromkeys((smallest, 4, 2, WORD)):
        revisions = padding_revisions(state.flat, point, alignment)
        for chosen in islice(cheapest_sets(revisions), max(len(revisions), most_trials)):
            rival = state.reading.with_fields([each.field for each in chosen], point)
            if rival and (yield from state.grows(rival, point, *range(1, WORD))):
                state.adopt(rival)
                return True
    return False


def find_encoding(state: LegState, point: int, only: str = "") -> Experiment[None]:
    """An encoding that is the `only` one to try need not let the value grow by less than a word."""
    for leg, (start, _) in with_value_decoded(state.reading.leg, point, only):
        rival = LegReading.of(leg)
        group = rival.flat.token_at(start)
        inner = rival.flat.offsets[rival.flat.layers[group.id].start]
        if (yield from state.grows(rival, inner, WORD, *(() if only else (1, 2)))):
            state.adopt(rival, starts_over=True)
            return
