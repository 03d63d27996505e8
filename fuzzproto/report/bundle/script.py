"""A finding as a Python script that needs only the standard library: its conversation, then the code to play it."""

import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from types import ModuleType

import anycrc

from fuzzproto.replay.player import GREETING
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.report.bundle import (
    runtime,
    runtime_client,
    runtime_command,
    runtime_listening,
    runtime_server,
    runtime_verdict,
)
from fuzzproto.report.bundle.known_failure import known_failure
from fuzzproto.report.bundle.moves import MaterializedMove, materialized_moves
from fuzzproto.report.finding_text import SCRIPT_URLS, cause_of, scheme_of
from fuzzproto.session import derived, locator, numbers, stdlib_checksums
from fuzzproto.session.case import Case, Delivery, Moves
from fuzzproto.session.model import Checksum, Echo, Side, Span, Token
from fuzzproto.session.text import harmless
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord

_SPELLED_OUT = 24
_IMPORT = re.compile(r"^(?:from \S+ )?import .*\n", re.MULTILINE)
_DOCSTRING = re.compile(r'\A""".*?"""\n', re.DOTALL)
# The modules that a script embeds only if its conversation uses one of these names.
_OPTIONAL_MODULES = {
    numbers: {"Codec"},
    stdlib_checksums: {"SUMS", "crc"},
    derived: {"Repaired"},
    locator: {"FieldLocator"},
}
_COMMON_MODULES = (runtime, runtime_verdict, runtime_command)
_CLIENT_MODULES, _SERVER_MODULES = (runtime_listening, runtime_client), (runtime_server,)
_TEMPLATE = """#!/usr/bin/env python3
# Reproduces a failure that fuzzproto found. It needs only Python 3.10 or later.
#
# {signature}
# {cause}
#
# {usage}

from __future__ import annotations

{imports}

def conversation():
    return [
{rounds}
    ]
{check}

def known_failure():
    return {known}


# What follows is the same for every finding.

{code}

if __name__ == "__main__":
    sys.exit({call})
"""
_CHECK = """

def health_check():
    return [
{}
    ]
"""


def script(finding: FindingRecord, run: Run, recording: Recording) -> str:
    rounds = [
        line
        for case in finding.cases
        for line in _listed(
            line for each in _connections(finding, case, recording) for line in _listed(_steps(recording, *each))
        )
    ]
    body = _indented(rounds)
    scheme = scheme_of(run)
    url, common = SCRIPT_URLS[scheme], f"{scheme!r}, {bool(run.setup.datagrams)}"
    if is_server := run.side is Side.SERVER:
        usage, check = f"Run this, and it starts the client: python3 repro.py {url} -- CLIENT ...", ""
        broadcasts = run.setup.target.startswith("udp://0.0.0.0:") and bool(run.setup.model)
        call = f"serve({common}, conversation(), {broadcasts}, known_failure())"
    else:
        usage = (
            f"Run this, and it starts the server: python3 repro.py {url} -- SERVER ...\n"
            "# Without -- SERVER it uses one that is running, and sees only whether that goes down."
        )
        check = _CHECK.format(_indented(_steps(recording, 0, _opening(recording), takes=False)))
        call = f"main({common}, ScriptCase(conversation(), {float(finding.wait)}, health_check(), known_failure()))"
    modules = [*_modules_for(body + check), *_COMMON_MODULES, *(_SERVER_MODULES if is_server else _CLIENT_MODULES)]
    sources = [_source(module) for module in modules]
    imports = {line for source in sources for line in _IMPORT.findall(source) if "fuzzproto" not in line}
    return _TEMPLATE.format(
        signature=_comment(f"{finding.kind}: {finding.signature}"),
        cause=_comment(cause_of(finding, run)),
        usage=usage,
        imports="".join(sorted(imports, key=lambda line: (line.startswith("from"), line))),
        rounds=body,
        check=check,
        known=_call(known_failure(finding, run)),
        code="\n\n\n".join(_IMPORT.sub("", source).strip() for source in sources) + "\n",
        call=call,
    )


def _connections(finding: FindingRecord, case: Case, recording: Recording) -> list[tuple[int, Moves]]:
    """The session and the moves of each connection that the script plays for a case.

    A client may have to go through the recording's earlier sessions before it opens the mutated one. If it did so
    when the finding was confirmed, those sessions are served first, unchanged.
    """
    made = len({packet.connection for packet in finding.packets}) // len(finding.cases)
    earlier = []
    if recording.side is Side.SERVER and not recording.is_modelled and made > 1:
        earlier = [(session, recording.clean[session]) for session in range(case.session)][1 - made :]
    return [*earlier, *((case.session, moves) for moves in case.connections)]


def _modules_for(conversation: str) -> list[ModuleType]:
    used = set(re.findall(r"\b(\w+)[(\[]", conversation))
    return [module for module, names in _OPTIONAL_MODULES.items() if names & used]


def _source(module: ModuleType) -> str:
    return _DOCSTRING.sub("", inspect.getsource(module))


def _comment(text: str) -> str:
    return harmless(text).replace("\n", " ")


def _listed(lines: Iterable[str]) -> list[str]:
    return ["[", *(f"    {line}" for line in lines), "],"]


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"        {line}" for line in lines)


def _opening(recording: Recording) -> Moves:
    """The clean moves up to the first one that is answered, which serve as the health check."""
    answered = min(recording.replies[0].keys() - {GREETING}, default=GREETING)
    return tuple(move for move in recording.clean[0] if move.leg <= answered)


def _steps(recording: Recording, session: int, moves: Moves, takes: bool = True) -> Iterator[str]:
    played = list(materialized_moves(recording, moves))
    wanted = {_name(token.rule) for sent in played for token in sent.tokens if isinstance(token.rule, Echo) and takes}
    if greeting := recording.replies[session].get(GREETING):
        yield _expect(greeting, wanted) + ","
    spelled = ((_send(sent), *(_expect(reply, wanted) for reply in sent.replies)) for sent in played)
    for steps, run in groupby(spelled):
        times = len(list(run))
        yield from (f"{step}," for step in steps) if times == 1 else [f"*[{', '.join(steps)}] * {times},"]


def _name(echo: Echo) -> str:
    return f"leg {echo.leg + 1} token {echo.token}"


def _expect(reply: Reply, wanted: set[str]) -> str:
    example = reply.example
    lines = example.count(b"\n") if example.endswith(b"\n") else 0
    whole = f"datagrams={reply.packets}" if reply.packets else f"lines={lines}" if lines else f"size={len(example)}"
    takes, start = {}, 0
    for number, (leg, flat) in enumerate(reply.legs):
        for echo, echo_locator in reply.echoes.items():
            if echo.leg == leg and _name(echo) in wanted:
                takes[_name(echo)] = f"({_name(echo)!r}, {number if reply.packets else start}, {_call(echo_locator)})"
        start += len(flat.recorded)
    return f"Expect({whole}, take=[{', '.join(takes.values())}])" if takes else f"Expect({whole})"


def _call(value: object) -> str:
    """Like repr, without the fields that have their defaults."""
    if isinstance(value, locator.FieldLocator | locator.LocatorField | runtime_verdict.KnownFailure):
        given = (
            f"{name}={_call(item)}"
            for name, item in value._asdict().items()
            if item != value._field_defaults.get(name, ...)
        )
        return f"{type(value).__name__}({', '.join(given)})"
    return f"({''.join(f'{_call(item)}, ' for item in value)})" if type(value) is tuple else repr(value)


def _send(sent: MaterializedMove) -> str:
    move = sent.move
    if move.delivery is Delivery.UNFINISHED:
        how = f", only={int(move.cuts[0])}"
    elif move.delivery is Delivery.MERGED:
        how = ", hold=True"
    elif move.cuts:
        how = f", cuts={[int(cut) for cut in move.cuts]}"
    else:
        how = ""
    if move.edits or move.cuts:
        how += ", mutated=True"
    return f"Send([{', '.join(_parts(sent.tokens))}]{how})"


def _parts(tokens: tuple[Token, ...]) -> list[str]:
    """The source code of a message's parts. Plain tokens are joined, except at the ends of a derived token's range."""
    spans = [token.rule for token in tokens if isinstance(token.rule, Span)]
    starts = {0, *(span.first for span in spans), *(span.last + 1 for span in spans)}
    starts |= {token.id + after for token in tokens if token.rule or _period(token.data) for after in (0, 1)}
    groups: list[list[Token]] = []
    index = {}
    for token in tokens:
        if token.id in starts:
            groups.append([])
        groups[-1].append(token)
        index[token.id] = len(groups) - 1
    return [
        _derived(group[0], index) if group[0].rule else _bytes(b"".join(token.data for token in group))
        for group in groups
    ]


def _period(data: bytes) -> int:
    """The size of the pattern that long data repeats, or 0 if the data is to be written out."""
    period = (data + data).find(data, 1) if len(data) > _SPELLED_OUT else len(data)
    return period if period < len(data) else 0


def _bytes(data: bytes) -> str:
    return f"{data[:period]!r} * {len(data) // period}" if (period := _period(data)) else repr(data)


def _derived(token: Token, index: dict[int, int]) -> str:
    """`index` gives the part that holds each token."""
    rule = token.rule
    if isinstance(rule, Echo):
        addition = f", {rule.plus}, {token.codec!r}" if rule.plus else ""
        return f"Echoed({_name(rule)!r}, {token.data!r}{addition})"
    assert isinstance(rule, Span)
    over_parts = replace(rule, first=index[rule.first], last=index[rule.last])
    function = f", {_checksum(rule.algorithm)}" if isinstance(rule, Checksum) else ""
    return f"Repaired({token.data!r}, {over_parts!r}, {token.codec!r}{function})"


def _checksum(name: str) -> str:
    if name in stdlib_checksums.SUMS:
        return f"SUMS[{name!r}].compute"
    model = anycrc.models[name.upper()]
    return f"crc({model.width}, {model.poly:#x}, {model.init:#x}, {bool(model.refin)}, {model.xorout:#x})"
