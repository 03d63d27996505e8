"""Single cases of a run, for `report --at` and `report --case`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from rich.text import Text

from fuzzproto.analyze.runs import rendered
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.case import Case, case_to_json
from fuzzproto.session.describe import describe_case
from fuzzproto.session.model import ChannelAction, Side
from fuzzproto.session.render import flattened_legs
from fuzzproto.session.text import harmless, quoted
from fuzzproto.store.records import Run

_EVENTS = {ChannelAction.OPEN: "opened", ChannelAction.CLOSE: "closed", ChannelAction.START_TLS: "started TLS"}
_BYTES_SHOWN = 400


class SentCase(NamedTuple):
    case: Case
    time: float
    outcome: Outcome | None  # None if it was skipped


def case_line(sent: SentCase, run: Run) -> Text:
    what = describe_case(sent.case, run.sessions)
    return Text(harmless(f"{_clock(sent.time)}  case {sent.case.number + 1}  {sent.outcome or 'skipped':10}  {what}"))


def cases_around(moment: float, cases: Sequence[SentCase], run: Run) -> Iterator[Text]:
    yield from (case_line(sent, run) for sent in cases if sent.time <= moment)
    yield Text(f"{_clock(moment)}  <- the time you gave", "bold")
    yield from (case_line(sent, run) for sent in cases if sent.time > moment)


def messages_of(case: Case, run: Run, packets: Sequence[TranscriptEntry]) -> list[TranscriptEntry]:
    return [packet for packet in packets or rendered(case, flattened_legs(run.sessions), run.side) if packet.data]


def transcript_text(packets: Sequence[TranscriptEntry]) -> Iterator[Text]:
    for number, sender, data, event in packets:
        what = quoted(data, _BYTES_SHOWN) if data else _EVENTS[event.action if event else ChannelAction.OPEN]
        yield Text(f"{number} {'->' if sender is Side.CLIENT else '<-'} {what}")


def sent_json(cases: Sequence[SentCase], run: Run, packets: Sequence[TranscriptEntry] = ()) -> dict[str, Any]:
    return {
        "sent": [
            {
                **case_to_json(sent.case),
                "time": datetime.fromtimestamp(sent.time).astimezone().isoformat(timespec="milliseconds"),
                "outcome": sent.outcome or "skipped",
                "description": describe_case(sent.case, run.sessions),
            }
            for sent in cases
        ],
        "transcript": [
            {"connection": number, "from": sender, "hex": data.hex()} for number, sender, data, _ in packets if data
        ],
    }


def _clock(moment: float) -> str:
    return datetime.fromtimestamp(moment).time().isoformat("milliseconds")
