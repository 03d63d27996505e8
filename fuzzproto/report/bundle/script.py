"""A finding as a Python script that needs no fuzzproto: its conversation, then the code to play it."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import resources
from itertools import pairwise
from types import ModuleType
from typing import NamedTuple
from urllib.parse import urlsplit

from fuzzproto.config.settings import PTY_PLACEHOLDER
from fuzzproto.replay.player import GREETING
from fuzzproto.replay.recording import Recording
from fuzzproto.report.bundle import (
    runtime,
    runtime_channels,
    runtime_command,
    runtime_tls,
    runtime_verdict,
)
from fuzzproto.report.bundle.known_failure import known_failure
from fuzzproto.report.bundle.script_steps import short_repr, steps
from fuzzproto.report.finding_text import SCRIPT_URLS, cause_of, scheme_of
from fuzzproto.session import addresses, cobs_encoding, derived, locator, numbers, stdlib_checksums, stdlib_encodings
from fuzzproto.session.case import Case, Moves
from fuzzproto.session.model import Side, recorded_tls
from fuzzproto.session.text import harmless
from fuzzproto.store.records import Run
from fuzzproto.transport import group_sockets
from fuzzproto.transport.ether import VETH_URL
from fuzzproto.transport.frame_format import frame_format
from fuzzproto.triage.finding import FindingRecord

_IMPORT = re.compile(r"^(?:from \S+ )?import .*\n", re.MULTILINE)
_DOCSTRING = re.compile(r'\A""".*?"""\n', re.DOTALL)
# The modules that a script embeds only if its conversation uses one of these names.
_OPTIONAL_MODULES = {
    numbers: {"Codec", "Encode", "PlainForm"},
    stdlib_checksums: {"SUMS", "PACKET_SUMS", "crc", "unkeyed_hash"},
    stdlib_encodings: {"Encode", "PlainForm"},
    cobs_encoding: {"cobs_encoding"},
    derived: {"Repaired", "Encode"},
    locator: {"FieldLocator"},
    addresses: {"AddressForm"},
    runtime_channels: {"Use", "Close", "StartTls", "Follow", "OwnPort", "Host"},
}
_COMMON_MODULES = (runtime, runtime_tls, runtime_verdict, runtime_command, group_sockets)
# These go by name, since importing them would import pyOpenSSL for every command.
_BUNDLE, _TRANSPORT = "fuzzproto.report.bundle", "fuzzproto.transport"
_CLIENT_MODULES = (f"{_BUNDLE}.runtime_listening", f"{_BUNDLE}.runtime_client")
_SERVER_MODULES = (f"{_BUNDLE}.runtime_server",)


class _TransportCode(NamedTuple):
    modules: tuple[str, ...] = ()
    needs: str = "only Python 3.10 or later."


_TRANSPORT_CODE = {
    "dtls": _TransportCode(
        (f"{_TRANSPORT}.dtls_layer", f"{_BUNDLE}.runtime_dtls"),
        "Python 3.10 or later, and pyOpenSSL.\n"
        "# A pre-shared key comes from FUZZPROTO_PSK and FUZZPROTO_PSK_IDENTITY, each also with _FILE.",
    ),
    "serial": _TransportCode(
        (f"{_TRANSPORT}.serial_line", f"{_BUNDLE}.runtime_serial"),
        "Python 3.10 or later, and pyserial for any line but {pty}.",
    ),
    "ether": _TransportCode(
        (
            "fuzzproto.capture.link_scope",
            *(f"{_TRANSPORT}.{name}" for name in ("frame_guard", "frames", "frame_links")),
            f"{_BUNDLE}.runtime_ether",
        ),
        "Linux, Python 3.10 or later, and the ip command for {interface}.",
    ),
}
_NEEDS_COBS = "\n# Its byte stuffing also needs the package cobs."
_LIBRARY_IMPORT = """
try:
    {}except ImportError as missing:  # a traceback's exit status would say that the failure came back
    print(f"This script needs a library: {{missing}}. Its first lines say which.", file=sys.stderr)
    sys.exit(2)
"""
_TEMPLATE = """#!/usr/bin/env python3
# Reproduces a failure that fuzzproto found. It needs {needs}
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
            line for each in _connections(finding, case, recording) for line in _listed(steps(recording, *each))
        )
    ]
    body = _indented(rounds)
    scheme, (server_name, alpn) = scheme_of(run), _tls_details(run)
    url, common = _url_to_fill_in(run), f"{scheme!r}, {bool(run.setup.datagrams)}"
    transport = _TRANSPORT_CODE.get(scheme, _TransportCode())
    if is_server := run.side is Side.SERVER:
        usage, check = f"Run this, and it starts the client: python3 repro.py {url} -- CLIENT ...", ""
        broadcasts = run.setup.target.startswith("udp://0.0.0.0:") and bool(run.setup.model)
        call = f"serve({common}, conversation(), {broadcasts}, known_failure(), {alpn!r})"
    else:
        command = "python3 repro.py" if run.setup.target == VETH_URL else f"python3 repro.py {url}"
        usage = (
            f"Run this, and it starts the server: {command} -- SERVER ...\n"
            "# Without -- SERVER it uses one that is running, and sees only whether that goes down."
        )
        check = _CHECK.format(_indented(steps(recording, 0, _opening(recording), takes=False)))
        case = f"ScriptCase(conversation(), {float(finding.wait)}, health_check(), known_failure())"
        frames = f", {frame_format(run.sessions)!r}" if run.sessions[0].transport.is_raw else ""
        defaults = f"{common}, {server_name!r}, {alpn!r}, {_source_of(run)!r}, {_group_of(run)!r}{frames}"
        call = f"main(RunDefaults({defaults}), {case})"
    common_modules = (module.__name__ for module in (*_modules_for(body + check), *_COMMON_MODULES))
    modules = [*common_modules, *transport.modules, *(_SERVER_MODULES if is_server else _CLIENT_MODULES)]
    sources = [_source(module) for module in modules]
    imports = {line for source in sources for line in _IMPORT.findall(source) if "fuzzproto" not in line}
    return _TEMPLATE.format(
        signature=_comment(f"{finding.kind}: {finding.signature}"),
        cause=_comment(cause_of(finding, run)),
        needs=transport.needs + _NEEDS_COBS if cobs_encoding.__name__ in modules else transport.needs,
        usage=usage,
        imports=_import_block(imports),
        rounds=body,
        check=check,
        known=short_repr(known_failure(finding, run)),
        code="\n\n\n".join(_IMPORT.sub("", source).strip() for source in sources) + "\n",
        call=call,
    )


def _connections(finding: FindingRecord, case: Case, recording: Recording) -> list[tuple[int, Moves]]:
    """The session and the moves of each connection that the script plays for a case.

    A client may have to go through the recording's earlier sessions before it opens the mutated one. If it did so
    when the finding was confirmed, those sessions are served first, unchanged.
    """
    announced = {packet.connection for packet in finding.packets if packet.event and packet.event.port}
    made = len({packet.connection for packet in finding.packets} - announced) // len(finding.cases)
    earlier = []
    if recording.side is Side.SERVER and not recording.is_modelled and made > 1:
        earlier = [(session, recording.clean[session]) for session in range(case.session)][1 - made :]
    return [*earlier, *((case.session, moves) for moves in case.connections)]


def _modules_for(conversation: str) -> list[ModuleType]:
    used = set(re.findall(r"\b(\w+)[(\[]", conversation))
    return [module for module, names in _OPTIONAL_MODULES.items() if names & used]


def _source(module: str) -> str:
    source = resources.files("fuzzproto").joinpath(*module.split(".")[1:-1], f"{module.rpartition('.')[2]}.py")
    return _DOCSTRING.sub("", source.read_text("utf-8"))


def _import_block(lines: Iterable[str]) -> str:
    ordered = sorted(lines, key=lambda line: (line.startswith("from"), line))
    libraries = [line for line in ordered if line.split()[1].partition(".")[0] not in sys.stdlib_module_names]
    return "".join([*(line for line in ordered if line not in libraries), *map(_LIBRARY_IMPORT.format, libraries)])


def _url_to_fill_in(run: Run) -> str:
    if any(PTY_PLACEHOLDER in word for word in run.setup.command):
        return f"'{scheme_of(run)}://{PTY_PLACEHOLDER}'"
    return SCRIPT_URLS[scheme_of(run)].replace(group_sockets.LOOPBACK, _group_of(run) or group_sockets.LOOPBACK)


def _group_of(run: Run) -> str:
    """The multicast or broadcast address of its target, as a URL has it."""
    with suppress(ValueError):
        if group_sockets.is_group(host := (urlsplit(run.setup.target).hostname or "").partition("%")[0]):
            return f"[{host}]" if ":" in host else host
    return ""


def _source_of(run: Run) -> str:
    """The run's source port. Its address is kept only if every machine has that."""
    given = re.fullmatch(r"(?:(127\.[\d.]+)|\[.*\]|[^:]*)(:\d+)", dict(pairwise(run.setup.options)).get("--source", ""))
    return "".join(given.groups("")) if given else ""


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


def _tls_details(run: Run) -> tuple[str, str]:
    """The server name and ALPN protocol that the run used."""
    recorded, given = recorded_tls(run.sessions), dict(pairwise(run.setup.options))
    return given.get("--sni", recorded.server_name), given.get("--alpn", recorded.alpn)
