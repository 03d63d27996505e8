"""Each of the target's own words and numbers, in the place of each recorded token that could hold it.

A case that gained something is tried again with the words that are likeliest to lead on from there.
"""

from collections.abc import Iterable, Iterator, Sequence

from fuzzproto.mutate.compound_tokens import is_compound
from fuzzproto.mutate.index import MessageFields, child_of, focus_of
from fuzzproto.mutate.sites import FieldSite, MessageSite
from fuzzproto.session.case import Case, Focus
from fuzzproto.session.edits import Splice, replace
from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import Codec
from fuzzproto.stages.base import QueueStage, StageContext
from fuzzproto.stages.corpus import CorpusEntry

NAME = "target-word"
_FIRST_ROUND = 200  # words
_LONGEST_NUMBER = 8
_TINY = (b"1", b"a")  # pass most checks of a value's form
_MOST_FIELDS = 12  # for a word, in a case that gained something


class _WordStage(QueueStage):
    share = 0.4

    def __init__(self, context: StageContext) -> None:
        super().__init__()
        self._index, self._dictionary = context.index, context.dictionary

    @staticmethod
    def applies(context: StageContext) -> bool:
        return context.is_guided and context.plan.guided_weights[NAME] > 0


class DictionaryStage(_WordStage):
    """For the recorded legs. Leading keywords come first, since a new one there opens the most."""

    def __init__(self, context: StageContext) -> None:
        super().__init__(context)
        words, numbers = self._dictionary.words, self._dictionary.numbers
        for rounds in (range(_FIRST_ROUND), range(_FIRST_ROUND, max(len(words), len(numbers)))):
            for which in (slice(1), slice(1, None)):
                self.add(self._cases(rounds, self._index.seeds.message_sites, which))

    def _cases(self, rounds: range, message_sites: Sequence[MessageSite], which: slice) -> Iterator[Case]:
        for at, message_site in ((at, message_site) for at in rounds for message_site in message_sites):
            fields, parent = (
                self._index[message_site.move.leg_id],
                message_site.case(NAME, message_site.with_moves(message_site.move)),
            )
            for word in self._dictionary.words[at : at + 1]:
                yield from _with_word(
                    fields, parent, message_site.position, word, fields.values[which], bool(which.start)
                )
            for number in self._dictionary.numbers[at : at + 1]:
                for site in fields.values[which]:
                    focus = Focus(message_site.position, site.token)
                    yield from (self._index.varied(parent, NAME, focus, replace(to)) for to in _encoded(site, number))


class DictionaryFollowUpStage(_WordStage):
    """For the cases that reached something new."""

    def on_new_entry(self, entry: CorpusEntry) -> None:
        position = focus_of(entry.case).position
        move, dictionary = entry.case.moves[position], self._dictionary
        if not entry.is_promising or not move.edits:
            return
        fields = self._index[move.leg_id]
        if entry.is_opening:
            self.add(self._cases(fields, entry.case, position, dictionary.words[:_FIRST_ROUND]), is_urgent=True)
        else:
            self.add(self._cases(fields, entry.case, position, dictionary.configured))
        tokens = dict.fromkeys(edit.token for edit in move.edits if isinstance(edit.change, Splice))
        values = (fields.value(move, token) for token in tokens if token in fields.sites)
        beside = [word for value in values for word in dictionary.beside(value)]
        self.add(self._cases(fields, entry.case, position, (*beside, *_TINY)), is_urgent=True)

    def _cases(self, fields: MessageFields, parent: Case, position: int, words: Iterable[bytes]) -> Iterator[Case]:
        """The edits that gained it stay."""
        edited = {edit.token for edit in parent.moves[position].edits}
        sites = [site for site in fields.values if site.token not in edited and _holds_words(site)][:_MOST_FIELDS]
        for word in words:
            yield from _with_word(fields, parent, position, word, sites, with_compounds=True)


def _with_word(
    fields: MessageFields, parent: Case, position: int, word: bytes, sites: Sequence[FieldSite], with_compounds: bool
) -> Iterator[Case]:
    moves = parent.moves
    compound_tokens = fields.compound_tokens if is_compound(word) else []
    changed = [
        (compound.spelled(moves[position], word), compound.token) for compound in compound_tokens if with_compounds
    ]
    if not any(compound.is_counted for compound in compound_tokens):
        tokens = (site.token for site in sites if _holds_words(site))
        changed += [(fields.changed(moves[position], token, replace(word)), token) for token in tokens]
    for move, token in changed:
        yield child_of(parent, (*moves[:position], move, *moves[position + 1 :]), NAME, Focus(position, token))


def _holds_words(site: FieldSite) -> bool:
    return site.info.is_text and site.info.kind is not Kind.NUMBER


def _encoded(site: FieldSite, number: int) -> list[bytes]:
    codec, size = site.info.codec, len(site.info.data)
    if _holds_words(site) or (not codec and size > _LONGEST_NUMBER):
        return []
    codecs = [codec] if codec else [Codec(form, size) for form in ("be", "le") if size]
    return [each.encode(number) for each in codecs if each.largest is None or number <= each.largest]
