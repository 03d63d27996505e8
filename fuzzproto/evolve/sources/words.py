"""Each of the target's own words and numbers, in the place of each recorded token that could hold it.

A case that gained something is tried again with the words that are likeliest to lead on from there.
"""

from collections.abc import Iterable, Iterator, Sequence

from fuzzproto.evolve.corpus import Entry
from fuzzproto.evolve.material import Material, Stock, focus_of, offspring
from fuzzproto.evolve.phrases import is_compound
from fuzzproto.evolve.sources.base import Queue
from fuzzproto.evolve.vocabulary import Vocabulary
from fuzzproto.mutate.seeds import Site, Spot
from fuzzproto.session.case import Case, Focus
from fuzzproto.session.edits import Splice, replace
from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import Codec

NAME = "target-word"
_FIRST_ROUND = 200  # words
_LONGEST_NUMBER = 8
_TINY = (b"1", b"a")  # pass most checks of a value's form
_MOST_PLACES = 12  # for a word, in a case that gained something


class Recorded(Queue):
    """Leading keywords come first, since a new one there opens the most."""

    def __init__(self, share: float, material: Material, vocabulary: Vocabulary) -> None:
        super().__init__(share)
        words, numbers, spots = vocabulary.words, vocabulary.numbers, material.seeds.spots
        self._material, self._vocabulary = material, vocabulary
        for rounds in (range(_FIRST_ROUND), range(_FIRST_ROUND, max(len(words), len(numbers)))):
            for places in (slice(1), slice(1, None)):
                self.add(self._cases(rounds, spots, places))

    def _cases(self, rounds: range, spots: Sequence[Spot], places: slice) -> Iterator[Case]:
        for at, spot in ((at, spot) for at in rounds for spot in spots):
            stock, parent = self._material[spot.move[:2]], spot.case(NAME, spot.with_moves(spot.move))
            for word in self._vocabulary.words[at : at + 1]:
                yield from _worded(stock, parent, spot.position, word, stock.values[places], bool(places.start))
            for number in self._vocabulary.numbers[at : at + 1]:
                for site in stock.values[places]:
                    focus = Focus(spot.position, site.token)
                    yield from (
                        self._material.varied(parent, NAME, focus, replace(to)) for to in _encoded(site, number)
                    )


class Onward(Queue):
    def __init__(self, share: float, material: Material, vocabulary: Vocabulary) -> None:
        super().__init__(share)
        self._material, self._vocabulary = material, vocabulary

    def admit(self, entry: Entry) -> None:
        position = focus_of(entry.case).position
        move, vocabulary = entry.case.connections[0][position], self._vocabulary
        if not entry.is_major or not move.edits:
            return
        stock = self._material[move[:2]]
        if entry.is_opening:
            self.add(self._cases(stock, entry.case, position, vocabulary.words[:_FIRST_ROUND]), is_urgent=True)
        else:
            self.add(self._cases(stock, entry.case, position, vocabulary.configured))
        tokens = dict.fromkeys(edit.token for edit in move.edits if isinstance(edit.change, Splice))
        values = (stock.value(move, token) for token in tokens if token in stock.sites)
        beside = [word for value in values for word in vocabulary.beside(value)]
        self.add(self._cases(stock, entry.case, position, (*beside, *_TINY)), is_urgent=True)

    def _cases(self, stock: Stock, parent: Case, position: int, words: Iterable[bytes]) -> Iterator[Case]:
        """The edits that gained it stay."""
        edited = {edit.token for edit in parent.connections[0][position].edits}
        sites = [site for site in stock.values if site.token not in edited and _holds_words(site)][:_MOST_PLACES]
        for word in words:
            yield from _worded(stock, parent, position, word, sites, with_phrases=True)


def _worded(
    stock: Stock, parent: Case, position: int, word: bytes, sites: Sequence[Site], with_phrases: bool
) -> Iterator[Case]:
    moves = parent.connections[0]
    phrases = stock.phrases if is_compound(word) else []
    changed = [(phrase.spelled(moves[position], word), phrase.token) for phrase in phrases if with_phrases]
    if not any(phrase.is_counted for phrase in phrases):
        tokens = (site.token for site in sites if _holds_words(site))
        changed += [(stock.changed(moves[position], token, replace(word)), token) for token in tokens]
    for move, token in changed:
        yield offspring(parent, (*moves[:position], move, *moves[position + 1 :]), NAME, Focus(position, token))


def _holds_words(site: Site) -> bool:
    return site.shape.is_text and site.shape.kind is not Kind.NUMBER


def _encoded(site: Site, number: int) -> list[bytes]:
    codec, size = site.shape.codec, len(site.shape.data)
    if _holds_words(site) or (not codec and size > _LONGEST_NUMBER):
        return []
    codecs = [codec] if codec else [Codec(form, size) for form in ("be", "le") if size]
    return [each.encode(number) for each in codecs if each.largest is None or number <= each.largest]
