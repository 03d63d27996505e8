"""The SSH plugin without a server. No keys are agreed then, so all that it sends can be read."""

import re
from dataclasses import replace
from functools import cache

import pytest
from fuzzproto.plugins.ssh import SshClient
from fuzzproto.plugins.ssh.guard import PayloadGuard
from fuzzproto.plugins.ssh.transport import ClientTransport
from fuzzproto.plugins.ssh.user_key import load_user_key
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ssh_peers
from fuzzproto import JobError
from fuzzproto.extend import secrets
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.registry import Extensions
from fuzzproto.infer.layouts.conversations import model_sessions
from fuzzproto.infer.plugin_fields import marked
from fuzzproto.mutate.heuristics.from_plugins import ask_plugins
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.sites import Seeds
from fuzzproto.replay.recording import Recording
from fuzzproto.session.model import Side

VERSION = b"SSH-2.0-x\r\n"


def strings(*values):
    return b"".join(len(value).to_bytes(4) + value for value in values)


def request(name, *arguments):
    return b"\x62\0\0\0\0" + strings(name) + b"\1" + strings(*arguments)


def data(content):
    return b"\x5e\0\0\0\0" + strings(content)


def packet(payload):
    return strings(b"\4" + payload + bytes(4))


FORWARDING = [
    *(
        b"\x5a" + strings(kind) + bytes(12) + strings(b"localhost")
        for kind in (b"direct-tcpip", b"direct-streamlocal@openssh.com", b"tun@openssh.com", b"x11")
    ),
    *(b"\x50" + strings(name) + b"\1" + bytes(8) for name in (b"tcpip-forward", b"streamlocal-forward@openssh.com")),
    *(request(name) for name in (b"x11-req", b"auth-agent-req@openssh.com", b"auth-agent-req")),
]
EXECUTING = [
    request(b"exec", b"echo other"),
    request(b"exec\0", b"echo other"),
    request(b"subsystem", b"other"),
    request(b"env", b"LANG", b"other"),
    request(b"pty-req", b"other"),
    data(b"echo other\n"),
    b"\x5f\0\0\0\0\0\0\0\1" + strings(b"other"),
]


@pytest.fixture(autouse=True)
def login(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {"USER": b"someone", "PASSWORD": b"hunter22"})
    monkeypatch.delenv("FUZZPROTO_SSH_EXEC", raising=False)


def pipeline():
    return PluginPipeline([SshClient], Side.CLIENT, 22, "seed")


@cache
def sessions(may_execute=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUZZPROTO_SSH_EXEC", "yes" if may_execute else "no")
        return [
            marked(each, pipeline(), Side.CLIENT) for each in model_sessions(Extensions().model("ssh"), Side.CLIENT)
        ]


def sent(recording, moves):
    return b"".join(step.data or b"" for step in iter(recording.script(0, moves, pipeline()).next_step, None))


def payloads_in(stream):
    """As a server reads them that waits for a whole packet, and checks nothing."""
    at, found = stream.find(b"\n", stream.find(b"SSH-")) + 1, []
    while at + 5 <= len(stream) >= (end := at + 4 + int.from_bytes(stream[at : at + 4])):
        found.append(stream[at + 5 : max(0, end - stream[at + 4])])
        at = end
    return found


@cache
def model_payloads():
    recording = Recording(sessions(), Side.CLIENT, False)
    return [payload for moves in recording.clean for payload in payloads_in(sent(recording, moves))]


def effect_of(payload):
    """What it would make a server forward, run or feed to a program. Names end at a NUL, as in C."""
    number, start = payload[:1], 1 if payload[:1] in (b"\x50", b"\x5a") else 5
    end = start + 4 + int.from_bytes(payload[start : start + 4])
    name, arguments = payload[start + 4 : end].partition(b"\0")[0].lower(), payload[end + 1 :]
    if number in (b"\x50", b"\x5a", b"\x62") and re.match(rb"direct|forward|tcpip|stream|x11|auth-agent|tun", name):
        return "forward", name
    if number == b"\x62" and name in (b"exec", b"subsystem", b"env", b"pty-req"):
        return name, arguments[: 4 + int.from_bytes(arguments[:4])] if name == b"pty-req" else arguments
    return ("input", payload[5:]) if number in (b"\x5e", b"\x5f") else None


def new_effects(stream):
    return set(map(effect_of, payloads_in(stream))) - set(map(effect_of, model_payloads()))


def test_every_message_of_the_model_passes_the_guard():
    assert len(model_payloads()) == sum(len(session.sent_by(Side.CLIENT)) - 1 for session in sessions())


@st.composite
def hostile_messages(draw):
    """Each is text or a payload, with a packet fault. It may hold whole packets, for a server that gets out of step."""
    known = st.sampled_from([*FORWARDING, *EXECUTING]) | st.sampled_from([VERSION, *model_payloads()])
    inserts = st.binary(max_size=2) | known | known.map(packet) | st.sampled_from([b"\x50", b"\x5a", b"\x5e", b"\x62"])
    message = draw(known)
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(message)))
        message = message[:at] + draw(inserts) + message[at + draw(st.sampled_from([0, 1, 4, 999])) :]
    return message, draw(st.none() if message.startswith(b"SSH") else st.just(0) | st.integers(0, 14))


@settings(max_examples=4 * settings().max_examples)
@given(st.booleans(), st.booleans(), st.lists(hostile_messages(), min_size=1, max_size=5))
@example(False, False, [(VERSION + packet(EXECUTING[0]), None)])
@example(False, False, [(b"SSH-2.0-x", None), (b"\2\n" + packet(FORWARDING[0]), 0)])
@example(False, True, [(b"\2", 3), (b"\2\0\0" + packet(FORWARDING[0]), 0)])
@example(False, True, [(request(b"exec", b"echo fuzzproto"), 2)])
def test_no_bytes_make_a_server_forward_anything_or_run_what_was_changed(may_execute, starts_well, messages):
    transport = ClientTransport(PayloadGuard(may_execute))
    stream = transport.send_text(VERSION) if starts_well else b""
    for message, fault in messages:
        stream += transport.send_text(message) if fault is None else transport.send(message, fault)
    assert {kind for kind, _ in new_effects(stream) if kind == "forward" or not may_execute} == set()


@pytest.mark.parametrize("count", [400, pytest.param(20_000, marks=pytest.mark.slow)])
def test_a_session_that_freezes_nothing_sends_no_changed_command_and_no_secret_in_plain_text(count, monkeypatch):
    edited = [
        replace(session, legs=tuple(replace(leg, name=leg.name.removesuffix(", unfrozen")) for leg in session.legs))
        for session in sessions(may_execute=True)
    ]
    seeds, recording = Seeds(edited, Side.CLIENT, False), Recording(edited, Side.CLIENT, False)
    plan = Plan(seeds, PlanSettings(added=ask_plugins(pipeline().plugins, seeds)))
    for number in range(count):
        stream = sent(recording, plan[number].moves)
        assert not new_effects(stream) and b"hunter22" not in stream and b"someone" not in stream
    monkeypatch.setenv("FUZZPROTO_SSH_EXEC", "yes")
    assert any(new_effects(sent(recording, plan[number].moves)) for number in range(count))


def test_a_session_that_was_made_to_change_commands_needs_the_variable_again():
    recording = Recording(sessions(may_execute=True), Side.CLIENT, False)
    with pytest.raises(JobError, match="FUZZPROTO_SSH_EXEC=yes"):
        sent(recording, recording.clean[0])


@pytest.mark.parametrize(
    ("may_execute", "earlier", "payload"),
    [
        (False, [request(b"shell")], data(strings(b"\1\0\0\0\3"))),
        (False, [data(strings(b"\1\0\0\0\3"))], request(b"shell")),
        (True, [b"\x14" + bytes(16) + strings(b"zlib")], b"\x15"),
        (True, [], b"\x32" + strings(b"someone", b"ssh-connection", b"password") + b"\1" + strings(b"old", b"new")),
        (True, [], request(b"signal", b"SEGV")),
    ],
    ids=["SFTP to a shell", "SFTP before a shell", "compression", "new password", "fault signal"],
)
def test_other_ways_to_do_harm_are_withheld(may_execute, earlier, payload):
    guard = PayloadGuard(may_execute)
    assert all(map(guard.allows, earlier)) and not guard.allows(payload)


@given(st.lists(st.binary(max_size=40) | st.builds(bytes.__add__, st.sampled_from([b"\x14", b"\x1f"]), st.binary())))
def test_any_bytes_from_a_server_get_a_verdict(payloads):
    plugins = pipeline()
    stream = b"hello\r\n" + VERSION + b"".join(map(packet, payloads)) + b"".join(payloads)
    assert plugins.read(list(filter(None, plugins.unwrapped(stream, datagrams=False))))


def test_a_reply_that_quotes_the_login_is_stored_without_it():
    quoting = b"\1\0\0\0\2" + strings(b"bad user someone hunter22", b"")
    _, reply = pipeline().unwrapped(VERSION + packet(quoting), datagrams=False)
    assert b"bad user ******* ********" in reply


def test_a_server_without_our_algorithms_is_a_denial():
    plugins, offer = pipeline(), b"\x14" + bytes(16) + strings(b"diffie-hellman-group14-sha256")
    verdict = plugins.read(plugins.unwrapped(VERSION + packet(offer), datagrams=False))
    assert verdict[:3] == ("reject", "it does not offer curve25519-sha256", True)


@pytest.mark.parametrize("known", [{}, {"USER": b"someone"}, {"PASSWORD": b"hunter22"}])
def test_without_a_login_nothing_is_sent(known, monkeypatch):
    recording = Recording(sessions(), Side.CLIENT, False)
    monkeypatch.setattr(secrets, "_known", known)
    with pytest.raises(JobError, match="FUZZPROTO_USER, and FUZZPROTO_PASSWORD or FUZZPROTO_PRIVATE_KEY_FILE"):
        sent(recording, recording.clean[0][:1])


@pytest.mark.parametrize("options", [["-a", "1"], ["-m", "PEM"], ["-m", "PKCS8"]])
def test_a_key_is_read_in_each_format_unless_it_has_a_passphrase(options, tmp_path):
    plain = ssh_peers.key_pair(tmp_path / "plain", "ecdsa", *options)
    assert load_user_key(plain.read_bytes().strip()).key_type == b"ecdsa-sha2-nistp256"
    with pytest.raises(JobError, match="has a passphrase"):
        load_user_key(ssh_peers.key_pair(tmp_path / "locked", "ecdsa", "-N", "passphrase", *options).read_bytes())
    for wrong in (plain.with_suffix(".pub").read_bytes(), plain.read_bytes()[:150], b"\xff", bytes(plain)):
        with pytest.raises(JobError, match="must name a private key"):
            load_user_key(wrong)
