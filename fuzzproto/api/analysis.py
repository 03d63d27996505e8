"""Opens a run or a capture for analysis."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from fuzzproto.analyze.analysis import Analysis, analyze
from fuzzproto.analyze.captures import beacons_to, capture_source
from fuzzproto.analyze.selection import TransactionFilter
from fuzzproto.analyze.transactions import Transaction, TransactionSource
from fuzzproto.api.export import create_private
from fuzzproto.api.inputs import InputOptions, Notify, Service, read_input
from fuzzproto.api.runs import source_of
from fuzzproto.api.trial_folder import read_comparison
from fuzzproto.capture.flow import Flow
from fuzzproto.config.values import beacon_port
from fuzzproto.errors import JobError
from fuzzproto.extend.registry import Extensions
from fuzzproto.report.transactions import CsvWriter, PcapWriter
from fuzzproto.session.model import Side, TransportType, port_of
from fuzzproto.store.reader import read_run
from fuzzproto.store.schema import FILE_NAME

_SERVICES_TRIED = 20
_MESSAGES_SAMPLED = 200


@dataclass(frozen=True, slots=True)
class AnalysisRequest:
    name: str
    selection: TransactionFilter
    beacon: str | None = None
    service: Service | None = None
    side: Side | None = None
    csv: Path | None = None
    pcap: Path | None = None
    extensions: Extensions = field(default_factory=Extensions)
    keylog: str | None = None


def analyze_input(request: AnalysisRequest, each: Sequence[Callable[[Transaction], None]], note: Notify) -> Analysis:
    for path in (request.csv, request.pcap):
        if path and path.exists():
            raise JobError(f"{path} already exists, and is not overwritten; remove it, or choose another name")
    source, writers = _source(request, note), list(each)
    with ExitStack() as stack:
        if request.csv:
            writers.append(CsvWriter(stack.enter_context(create_private(request.csv))))
        if request.pcap:
            writers.append(PcapWriter(stack.enter_context(create_private(request.pcap)), source))
        analysis = analyze(source, request.selection, writers)
    remedy = (
        "--csv shows the fields, and --side chooses the other side's" if source.is_capture else "--csv shows the fields"
    )
    if request.selection.having and not analysis.outcomes:
        note(f"no message from the {source.side} has what --with names; {remedy}")
    elif request.selection.lacking and analysis.outcomes.total() == analysis.among:
        note(f"no message from the {source.side} has what --without names; {remedy}")
    return analysis


def _source(request: AnalysisRequest, note: Notify) -> TransactionSource:
    path, port = Path(request.name), beacon_port(request.beacon) if request.beacon else None
    if path.is_dir() or path.name == FILE_NAME:
        if port or request.service or request.side:
            note("--beacon, --port and --side are for captures; a run's transactions were judged as they were played")
        comparison = read_comparison(path)
        runs = comparison.runs if comparison else [read_run(path)]
        return _joined([source_of(run, request.extensions) for run in runs], path)
    flows = [
        item.source
        for item in read_input(
            request.name,
            note,
            InputOptions(service=request.service, extensions=request.extensions, keylog=request.keylog),
        )
        if isinstance(item.source, Flow)
    ]
    if not flows:
        raise JobError(f"{request.name} has no traffic to analyze; give a capture or a run's folder")
    beacons = (port, beacons_to(port, flows)) if port else None
    if beacons and not beacons[1]:
        note(f"{request.name} has no datagram to port {port}; was it left out by the capture's filter?")
    flows = [flow for flow in flows if flow.transport is TransportType.TCP or str(port) not in _ports(flow)]
    service, name = _service(flows, request, note)
    return capture_source(
        _of(service, flows), int(service.port), request.extensions.model(name) if name else None, beacons, request.side
    )


def _joined(trials: Sequence[TransactionSource], folder: Path) -> TransactionSource:
    """The transactions of several trials are numbered on from one to the next."""
    first, *others = trials
    if not others:
        return first
    if len({(each.transport, each.side, type(each.model)) for each in trials}) > 1:
        raise JobError(f"the trials in {folder} test different protocols or sides; name one trial's folder")
    transactions = enumerate(chain.from_iterable(trial.transactions for trial in trials), 1)
    return replace(first, transactions=(each._replace(number=number) for number, each in transactions))


def _ports(flow: Flow) -> tuple[str, str]:
    return port_of(flow.server), port_of(flow.client)


def _of(service: Service, flows: Sequence[Flow]) -> list[Flow]:
    """A broadcast answer can look like the start of a flow, so for UDP either end counts."""
    return [
        flow
        for flow in flows
        if flow.transport is service.transport
        and (
            service.port in _ports(flow)
            if flow.transport is TransportType.UDP
            else service.port == port_of(flow.server)
        )
    ]


def _service(flows: Sequence[Flow], request: AnalysisRequest, note: Notify) -> tuple[Service, str | None]:
    """The busiest one that a model knows, or else the busiest: a long capture holds other traffic too."""
    wanted = request.service
    turns: Counter[Service] = Counter()
    for flow in flows:
        service = Service(port_of(flow.server), flow.transport)
        if not wanted or service == Service(wanted.port, wanted.transport or flow.transport):
            turns[service] += len(flow.turns)
    if not turns:
        raise JobError(f"{request.name} has no such service; 'fuzzproto show' lists its flows")
    known = ((each, _model_of(_of(each, flows), request.extensions)) for each, _ in turns.most_common(_SERVICES_TRIED))
    service, name = next((each for each in known if each[1]), (turns.most_common(1)[0][0], None))
    if name and service.port == str((model := request.extensions.model(name)).client_port):
        service = service._replace(port=str(model.port))
    if not wanted and len(_of(service, flows)) < len(flows):
        note(f"of several services, this is about port {service.port}/{service.transport}; choose another with --port")
    return service, name


def _model_of(flows: Sequence[Flow], extensions: Extensions) -> str | None:
    return extensions.recognised([turn.data for flow in flows[:_MESSAGES_SAMPLED] for turn in flow.turns[:4]])
