"""A real coordinator and a real local cluster, whose engines only replay the updates of a short real run."""

import json
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest.mock import Mock, patch

import peers
from fuzzproto.api.campaigns import checked_job, run_campaign
from fuzzproto.api.single_worker import events_of
from fuzzproto.engine.messages import NoMoreWork, Started
from fuzzproto.parallel.backend import Exited
from fuzzproto.parallel.campaign.file import read_campaign
from fuzzproto.parallel.dask_backend import DaskBackend
from fuzzproto.parallel.dask_host import PollRequest
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import StatsUpdate

_SECONDS = 20
_UPDATES_PER_SECOND, _MOST_AT_ONCE = 4, 8  # so an engine that waits over 2 s for the coordinator falls behind


@dataclass
class _SimulatedEngine:
    began: float
    due: int = 0
    sent: int = 0
    has_left: bool = False


@dataclass
class _SimulatedTeam:
    start: Started
    updates: list[StatsUpdate]
    engines: dict[str, _SimulatedEngine] = field(default_factory=dict)


_teams: list[_SimulatedTeam] = []  # the local cluster's workers are threads, and share it


def _poll(request: PollRequest) -> list[object]:
    team, now = _teams[-1], time.monotonic()
    engine = team.engines.setdefault(request.ticket, _SimulatedEngine(now))
    if engine.has_left:
        return []
    due = int((now - engine.began) * _UPDATES_PER_SECOND)
    numbers = range(engine.sent, engine.sent + min(due - engine.due, _MOST_AT_ONCE))
    engine.due, engine.sent = due, numbers.stop
    engine.has_left = any(isinstance(each, NoMoreWork) for each in request.mail)
    updates = [team.updates[number % len(team.updates)]._replace(from_plan=0) for number in numbers]
    events: list[object] = [*updates] if request.turn else [team.start, *updates]
    return [*events, Exited()] if engine.has_left else events


def served(count: int, folder: Path) -> tuple[float, float]:
    """The share of the updates that were logged, and their cases per second."""
    peer, file = peers.lighttpd(folder), folder / "simulated.yaml"
    target = {"inputs": str(peer.capture), "command": peer.command, "target": peer.url}
    engines = [{"engine": "guided", "count": count}]
    file.write_text(json.dumps({"version": 1, **target, "time": _SECONDS, "engines": engines}))
    _teams.append(replace(_teams[0], engines={}) if _teams else _recorded(file))
    with patch.object(DaskBackend, "task", staticmethod(_poll)):
        run = read_run(
            run_campaign(file, Path(tempfile.mkdtemp(dir=folder)), False, lambda _: nullcontext(Mock()), print)
        )
    team = _teams[-1].engines.values()
    seconds = max(each.due for each in team) / _UPDATES_PER_SECOND  # a coordinator that falls behind overruns its time
    return sum(each.sent for each in team) / sum(each.due for each in team), run.cases / seconds


def _recorded(file: Path) -> _SimulatedTeam:
    campaign = read_campaign(file)
    job = checked_job(campaign.experiments[0], campaign, Mock(), seed=1)
    events = list(events_of(replace(job, target=job.target.with_settings(time=5)), print))
    (start,) = (event for event in events if isinstance(event, Started))
    return _SimulatedTeam(start, [event for event in events if isinstance(event, StatsUpdate)])
