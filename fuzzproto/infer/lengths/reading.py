"""One way to read some bytes as a length, with what the search knows of it."""

from collections.abc import Mapping, Sequence

from fuzzproto.infer.lengths.formats import LengthStyle
from fuzzproto.session.numbers import Codec


class LengthReading:
    """The offsets are those of a `SizedElement`. Most readings keep the defaults, which the class holds for speed.

    What is keyed by a number is keyed by the size of the tag, since a reading may belong to chains of several formats.
    """

    score = 0.0  # of its number and value, and of its context
    doubt = 0.0  # counts against it only where no element leads to it
    is_text = False
    splits_text = False  # its value is text that goes on behind it
    is_vouched = False  # by its context
    tag_scores: Mapping[int, float] = {}  # how well the bytes before it fit a familiar format
    links: Sequence[tuple[int, "LengthReading", float]] = ()  # the tag's size, a possible next element, and a score
    leads: Mapping[int, float] = {}  # the score of the link from an accepted element to this one

    # From the latest pass:
    alone = 0.0  # its score as the last of its chain
    tails: Mapping[int, tuple[float, "LengthReading"]] = {}  # the best chain that goes on from here
    is_open = True  # it nests with the accepted elements
    is_in_tag = False

    is_accepted = False
    is_chained = False
    tag = 0
    margin = 0.0  # the score of its chain
    refund = 0.0  # what its chain paid to start here, and gets back if it starts earlier

    def __init__(self, style: LengthStyle, codec: Codec, at: int, after: int, first: int, value: int, end: int) -> None:
        self.style, self.codec = style, codec
        self.first = first  # where the length starts, or the header that it counts
        self.at, self.after, self.value, self.end, self.stop = at, after, value, end, end

    @property
    def size(self) -> int:
        return self.end - self.value
