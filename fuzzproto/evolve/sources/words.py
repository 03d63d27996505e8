"""Each of the target's own words and numbers, in the place of each recorded token that could hold it."""

from collections.abc import Iterator

from fuzzproto.evolve.material import Material
from fuzzproto.evolve.vocabulary import Vocabulary
from fuzzproto.mutate.seeds import Site, Spot
from fuzzproto.session.case import Case
from fuzzproto.session.edits import Edit, replace
from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import Codec

NAME = "target-word"
_FIRST_ROUND = 100  # words
_LONGEST_NUMBER = 8


def worded(material: Material, vocabulary: Vocabulary) -> Iterator[Case]:
    """Leading keywords come first, since a new one there opens the most."""
    leading: list[tuple[Spot, Site]] = []
    others: list[tuple[Spot, Site]] = []
    for spot in material.seeds.spots:
        values = material[spot.move[:2]].values
        for site in values:
            (leading if site is values[0] else others).append((spot, site))
    words, numbers = vocabulary.words, vocabulary.numbers
    for start, end in ((0, _FIRST_ROUND), (_FIRST_ROUND, max(len(words), len(numbers)))):
        for places in (leading, others):
            for at in range(start, end):
                for spot, site in places:
                    is_word = site.shape.is_text and site.shape.kind is not Kind.NUMBER
                    fitting = list(words[at : at + 1]) if is_word else _encoded(site, *numbers[at : at + 1])
                    yield from (spot.edited(NAME, Edit(site.token, replace(value))) for value in fitting)


def _encoded(site: Site, number: int | None = None) -> list[bytes]:
    codec, size = site.shape.codec, len(site.shape.data)
    if number is None or (not codec and size > _LONGEST_NUMBER):
        return []
    codecs = [codec] if codec else [Codec(form, size) for form in ("be", "le") if size]
    return [each.encode(number) for each in codecs if each.largest is None or number <= each.largest]
