"""The recorded requests, and which of them a live one is most like."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.extend.model import Model
from fuzzproto.replay.player import GREETING
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.session.case import Moves

RequestKey = tuple[int, int]  # a session, and the leg of ours after which the request came

_COMPARED = 400  # bytes
_MOST_COMPARED = 500  # distinct requests
_BLANK_LINE = re.compile(rb"\n\r?\n")


class RecordedRequest(NamedTuple):
    reply: Reply
    kind: str
    answer: Moves


class RecordedRequests:
    def __init__(self, recording: Recording, model: Model | None) -> None:
        self._model = model
        self.by_key: dict[RequestKey, RecordedRequest] = {}
        self._by_kind: dict[str, list[RequestKey]] = {}
        self._by_example: dict[bytes, list[RequestKey]] = {}
        self._answers: dict[RequestKey, bytes] = {}
        self._by_answer: dict[bytes, list[RequestKey]] = {}
        for session, replies in enumerate(recording.replies):
            for after, reply in replies.items():
                kind = recording.sessions[session].legs[reply.first_leg].name if model else ""
                following = min((leg for leg in replies if leg > after), default=len(recording.flat_legs[session]))
                answer = tuple(move for move in recording.clean[session] if after < move.leg <= following)
                self.by_key[session, after] = RecordedRequest(reply, kind, answer)
                if reply.channel:  # it comes in its turn, and need not be recognised
                    continue
                self._by_kind.setdefault(kind, []).append((session, after))
                self._by_example.setdefault(reply.example, []).append((session, after))
                self._answers[session, after] = b"".join(
                    recording.flat_legs[session][move.leg].recorded for move in answer
                )
                if answer:
                    self._by_answer.setdefault(self._answers[session, after], []).append((session, after))
        self._shapes = [
            (self.by_key[keys[0]].reply, _grams(example), keys) for example, keys in self._by_example.items()
        ][:_MOST_COMPARED]
        self._datagrams = recording.datagrams
        self._greetings = [
            tuple(move for move in moves if move.leg <= min(replies, default=move.leg))
            for moves, replies in zip(recording.clean, recording.replies, strict=True)
        ]
        self.client_speaks_first = any(GREETING in replies for replies in recording.replies)

    def greeting(self, session: int) -> Moves:
        return self._greetings[session]

    def fitting(self, request: bytes, kind: str) -> Sequence[RequestKey]:
        """All that fit equally well, in the recording's order. Named ones go by the model's word alone."""
        if "" not in self._by_kind and self._model and type(self._model).kind is not Model.kind:
            return self._by_kind.get(kind, ())
        best = self._by_example.get(request) or self._most_alike(request)
        # Requests that begin alike and had the same answer can stand for each other.
        alike, least = self._by_answer.get(self._answers[best[0]], ()), _agreement(self.by_key[best[0]].reply, request)
        return [
            *best,
            *(key for key in alike if key not in best and _agreement(self.by_key[key].reply, request) >= least),
        ]

    def _most_alike(self, request: bytes) -> list[RequestKey]:
        grams = _grams(request)
        scores = [
            (_agreement(reply, request), len(grams & ours) / len(grams | ours)) for reply, ours, _ in self._shapes
        ]
        best = max(scores)
        return [key for (_, _, keys), score in zip(self._shapes, scores, strict=True) if score == best for key in keys]

    def end(self, data: bytes, packets: int) -> int | None:
        """Where the first request ends, if all of it is here."""
        if self._datagrams:
            return len(data)
        if self._model:
            return self._model.message_end(data)
        if data in self._by_example or not self._shapes:
            return len(data)
        reply = self.by_key[self._most_alike(data)[0]].reply
        if reply.extents or data.startswith(reply.example):
            return reply.end(data, packets)
        if reply.example.endswith((b"\n\r\n", b"\n\n")):
            blank = _BLANK_LINE.search(data)
            return blank and blank.end()
        is_partial = reply.example.startswith(data) or (reply.example.endswith(b"\n") and not data.endswith(b"\n"))
        return None if is_partial else reply.end(data, packets) or len(data)


def _agreement(recorded: Reply, request: bytes) -> float:
    """In the opening bytes that say what a message is. The first count most, and 1 is full agreement."""
    differing = (
        rank for rank, at in enumerate(recorded.verdict, 1) if request[at : at + 1] != recorded.example[at : at + 1]
    )
    return 1 - sum(0.5**rank for rank in differing)


def _grams(data: bytes) -> set[bytes]:
    return {data[at : at + 3] for at in range(min(len(data), _COMPARED))} | {b""}
