"""A real manager and a real local cluster, whose engines only replay the batches of a short real run."""

import json
import tempfile
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock, patch

import peers
from fuzzproto.api.working import running
from fuzzproto.campaign.brief import brief_for
from fuzzproto.campaign.crew import Crew
from fuzzproto.campaign.file import read_campaign
from fuzzproto.campaign.seat import Errand, Left
from fuzzproto.campaign.trials import run_campaign
from fuzzproto.engine.fuzz import Started
from fuzzproto.engine.limits import Limits
from fuzzproto.engine.scouts import Alone
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import Batch

_SECONDS = 20
_BATCHES_PER_SECOND, _MOST_AT_ONCE = 4, 8  # so an engine that waits over 2 s for the manager falls behind


class _Engines:
    def __init__(self, start: Started, batches: list[Batch]) -> None:
        self.start, self.batches = start, batches
        self.sent: dict[str, tuple[float, int]] = {}  # up to when, and how many


_engines: list[_Engines] = []  # the local cluster's workers are threads, and share it


def _exchange(errand: Errand) -> list[object]:
    engines, now = _engines[-1], time.monotonic()
    until, sent = engines.sent.get(errand.ticket, (now, 0))
    due = int((now - until) * _BATCHES_PER_SECOND)
    numbers = range(sent, sent + min(due, _MOST_AT_ONCE))
    engines.sent[errand.ticket] = until + due / _BATCHES_PER_SECOND, numbers.stop
    batches = [engines.batches[number % len(engines.batches)]._replace(from_plan=0) for number in numbers]
    return [
        *[engines.start] * (not errand.turn),
        *batches,
        *[Left("")] * any(isinstance(each, Alone) for each in errand.mail),
    ]


def served(count: int, folder: Path) -> tuple[float, float]:
    """The share of the batches that were logged, and their cases per second."""
    peer, file = peers.lighttpd(folder), folder / "simulated.yaml"
    target = {"inputs": str(peer.capture), "command": peer.command, "target": peer.url}
    engines = [{"engine": "guided", "count": count}]
    file.write_text(json.dumps({"version": 1, **target, "time": _SECONDS, "engines": engines}))
    _engines.append(_Engines(_engines[0].start, _engines[0].batches) if _engines else _recorded(file))
    with patch.object(Crew, "task", staticmethod(_exchange)):
        run = read_run(
            run_campaign(file, Path(tempfile.mkdtemp(dir=folder)), False, lambda _: nullcontext(Mock()), print)
        )
    batches = sum(sent for _, sent in _engines[-1].sent.values())
    return min(1.0, batches / (count * _SECONDS * _BATCHES_PER_SECOND)), run.cases / run.seconds


def _recorded(file: Path) -> _Engines:
    campaign = read_campaign(file)
    with running(replace(brief_for(campaign.experiments[0], campaign, Mock(), seed=1).job, limits=Limits(5))) as worker:
        events = list(worker.events())
    (start,) = (event for event in events if isinstance(event, Started))
    return _Engines(start, [event for event in events if isinstance(event, Batch)])
