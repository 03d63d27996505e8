"""A real manager and a real local cluster, whose engines only replay the batches of a short real run."""

import json
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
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


@dataclass
class _Engine:
    began: float
    due: int = 0
    sent: int = 0
    has_left: bool = False


@dataclass
class _Team:
    start: Started
    batches: list[Batch]
    engines: dict[str, _Engine] = field(default_factory=dict)


_teams: list[_Team] = []  # the local cluster's workers are threads, and share it


def _exchange(errand: Errand) -> list[object]:
    team, now = _teams[-1], time.monotonic()
    engine = team.engines.setdefault(errand.ticket, _Engine(now))
    if engine.has_left:
        return []
    due = int((now - engine.began) * _BATCHES_PER_SECOND)
    numbers = range(engine.sent, engine.sent + min(due - engine.due, _MOST_AT_ONCE))
    engine.due, engine.sent = due, numbers.stop
    engine.has_left = any(isinstance(each, Alone) for each in errand.mail)
    batches = [team.batches[number % len(team.batches)]._replace(from_plan=0) for number in numbers]
    return [*[team.start] * (not errand.turn), *batches, *[Left("")] * engine.has_left]


def served(count: int, folder: Path) -> tuple[float, float]:
    """The share of the batches that were logged, and their cases per second."""
    peer, file = peers.lighttpd(folder), folder / "simulated.yaml"
    target = {"inputs": str(peer.capture), "command": peer.command, "target": peer.url}
    engines = [{"engine": "guided", "count": count}]
    file.write_text(json.dumps({"version": 1, **target, "time": _SECONDS, "engines": engines}))
    _teams.append(replace(_teams[0], engines={}) if _teams else _recorded(file))
    with patch.object(Crew, "task", staticmethod(_exchange)):
        run = read_run(
            run_campaign(file, Path(tempfile.mkdtemp(dir=folder)), False, lambda _: nullcontext(Mock()), print)
        )
    team = _teams[-1].engines.values()
    seconds = max(each.due for each in team) / _BATCHES_PER_SECOND  # a manager that falls behind overruns its time
    return sum(each.sent for each in team) / sum(each.due for each in team), run.cases / seconds


def _recorded(file: Path) -> _Team:
    campaign = read_campaign(file)
    with running(replace(brief_for(campaign.experiments[0], campaign, Mock(), seed=1).job, limits=Limits(5))) as worker:
        events = list(worker.events())
    (start,) = (event for event in events if isinstance(event, Started))
    return _Team(start, [event for event in events if isinstance(event, Batch)])
