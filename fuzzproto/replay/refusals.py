"""Tells an answer that refuses a message from one that only differs from the usual one.

A refusal needs evidence: an error code or word that the usual answer lacks, silence, or the end of the connection.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto

from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.reply import Reply

_HEAD = 160  # bytes in which an answer gives its verdict
_STATUS = rb"\A(?:[A-Z]+/[\d.]+ )?"  # what may stand before a status code
_DENIAL = re.compile(
    _STATUS + rb"(?:40[137]|42[19]|53[05])\b|(?<![a-z])(?:denied|forbidden|unauthori[sz]ed|not authori[sz]ed|noauth"
    rb"|wrongpass|not logged in|authenticat\w+ (?:failed|required)|locked|banned|too many|rate.limit)(?![a-z])",
    re.IGNORECASE,
)
_ERROR = re.compile(
    _STATUS + rb"[45]\d\d\b|\A-[A-Z]{3,}\b|\A\S{1,12} (?:NO|BAD)\b"
    rb"|(?i:(?<![a-z])(?:err|error|fatal|fail|failed|failure|invalid|refused|rejected|nac?k)(?![a-z]))"
)
_DONE_ALREADY = re.compile(_STATUS + rb"409\b|(?<![a-z])(?:already|exists|duplicate)(?![a-z])", re.IGNORECASE)
_FIRST_WORD = re.compile(rb"[A-Za-z]{2,}")


class Answer(Enum):
    USUAL = auto()
    OTHER = auto()  # it differs, with no sign of a refusal
    DONE_ALREADY = auto()  # an error that an earlier conversation explains, such as "exists"
    ALIKE = auto()  # different messages get the same unusual answer
    ERROR = auto()
    DENIAL = auto()  # for want of a login, or from a lock-out, a ban or a rate limit
    SILENCE = auto()
    ENDED = auto()  # the connection

    @property
    def is_refusal(self) -> bool:
        return self not in (Answer.USUAL, Answer.OTHER, Answer.DONE_ALREADY)


def answers_of(usual: Mapping[int, Reply], exchanges: Mapping[int, Exchange], outcome: Outcome) -> dict[int, Answer]:
    """All three go by the leg that we sent. `outcome` is that of the conversation."""
    answers = {leg: answer_to(reply, exchanges.get(leg), outcome) for leg, reply in usual.items()}
    unusual: dict[object, list[int]] = {}
    for leg, answer in answers.items():
        if answer is Answer.OTHER and (mark := _difference(usual[leg], exchanges[leg].received)):
            unusual.setdefault(mark, []).append(leg)
    for legs in unusual.values():
        live, recorded = [exchanges[leg].received for leg in legs], [usual[leg].example for leg in legs]
        # Otherwise it may be a new version number, in answers that are as full as ever.
        has_lost_content = len(set(live)) < len(set(recorded)) or sum(map(len, live)) < sum(map(len, recorded))
        if len(legs) > 1 and has_lost_content:
            answers |= dict.fromkeys(legs, Answer.ALIKE)
    return answers


def answer_to(usual: Reply, exchange: Exchange | None, outcome: Outcome) -> Answer:
    if exchange and (verdict := exchange.verdict):  # a plugin knows best
        if verdict.word == "accept":
            return Answer.USUAL
        if verdict.is_denial:
            return Answer.DENIAL
        return Answer.DONE_ALREADY if _DONE_ALREADY.search(verdict.reason.encode()) else Answer.ERROR
    if not exchange or not exchange.received:
        return Answer.SILENCE if (exchange.outcome if exchange else outcome) is Outcome.UNANSWERED else Answer.ENDED
    if usual.resembles(exchange.received, exchange.sent):
        return Answer.USUAL
    live, recorded = first_line(exchange.received), first_line(usual.example)
    if _DENIAL.search(live) and not _DENIAL.search(recorded):
        return Answer.DENIAL
    if _ERROR.search(live) and not _ERROR.search(recorded):
        return Answer.DONE_ALREADY if _DONE_ALREADY.search(live) else Answer.ERROR
    return Answer.OTHER


def is_denial(reply: bytes) -> bool:
    return bool(_DENIAL.search(first_line(reply)))


def is_error(reply: bytes) -> bool:
    return is_denial(reply) or bool(_ERROR.search(first_line(reply)))


def first_line(data: bytes) -> bytes:
    """Of text, only the first line: a page may well speak of errors."""
    line, line_end, _ = data[:_HEAD].partition(b"\n")
    return line if line_end and line.isascii() and line.strip().decode().isprintable() else data[:_HEAD]


def _difference(usual: Reply, data: bytes) -> object:
    """Where an answer first differs, and how. Datagrams tend to be independent questions, so they have none."""
    if usual.packets:
        return None
    if word := _FIRST_WORD.match(data):
        return None if usual.example.startswith(word[0]) else word[0]
    if usual.is_text:
        return None
    return next((at, data[at : at + 1]) for at in usual.verdict if data[at : at + 1] != usual.example[at : at + 1])
