"""What only the openssl command can be made to do: pre-shared keys, HelloRetryRequest, KeyUpdate and early data."""

import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from fuzzproto.capture.read import read_capture
from helpers import said
from tls_recordings import identity, written

pytestmark = pytest.mark.usefixtures("network")


@contextmanager
def openssl(words):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["timeout", "20", "openssl", *words.split()], bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(process, text):
    assert any(text in line for line in process.stdout)


def pass_line(sender, receiver, line):
    sender.stdin.write(line)
    wait_for(receiver, line)


@contextmanager
def server(options):
    key, certificate = identity()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    Path("server.pem").write_bytes(private + certificate.public_bytes(Encoding.PEM))
    with openssl(f"s_server -accept 127.0.0.1:0 {options}") as process:
        accepting = next(line for line in process.stdout if line.startswith(b"ACCEPT"))
        process.port = int(accepting.rpartition(b":")[2])
        yield process


def relay(listener, port):
    wire = []
    with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far, suppress(ConnectionError):
        while data := (ready := select.select([near, far], [], [])[0][0]).recv(1 << 16):
            wire.append((b">" if ready is near else b"<") + data)
            (far if ready is near else near).sendall(data)
    return wire


@contextmanager
def client(peer, options, wires):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(20)
        wire = pool.submit(relay, listener, peer.port)
        with openssl(f"s_client -connect 127.0.0.1:{listener.getsockname()[1]} -keylogfile keys {options}") as process:
            yield process
        wires.append(wire.result())


def plain(wires):
    capture = read_capture(BytesIO(written(*wires)), "test", "keys")
    assert capture.warnings == []
    return said(capture.flows[-1])


@pytest.mark.parametrize("version", ["-tls1_2 -cipher PSK-AES128-CCM8", "-tls1_3"])
def test_pre_shared_keys(version):
    options, wires = f"-psk {'ab' * 32} {version}", []
    with server(f"-nocert {options}") as peer, client(peer, options, wires) as user:
        pass_line(user, peer, b"ping\n")
        pass_line(peer, user, b"pong\n")
    assert plain(wires) == [b">ping\n", b"<pong\n"]


def test_hello_retry_request_and_key_updates():
    with server("-groups P-384") as peer, client(peer, "-groups P-256:P-384", wires := []) as user:
        for _ in range(2):
            pass_line(user, peer, b"ping\n")
            pass_line(peer, user, b"pong\n")
            user.stdin.write(b"K\n")
            wait_for(user, b"KEYUPDATE")
        pass_line(user, peer, b"last\n")
    assert bytes.fromhex("cf21ad74e59a6111") in wires[0][1]  # the random number of a HelloRetryRequest
    assert plain(wires) == [b">ping\n", b"<pong\n"] * 2 + [b">last\n"]


def test_early_data_counts_only_if_the_server_takes_it():
    Path("early").write_text("early\n")
    resuming = "-sess_in session -early_data early"
    with server("-early_data -no_anti_replay") as peer:
        with client(peer, "-sess_out session", []) as user:
            pass_line(user, peer, b"ping\n")
            pass_line(peer, user, b"pong\n")  # it follows the ticket
        with client(peer, resuming, taken := []) as user:
            wait_for(peer, b"early\n")
            pass_line(user, peer, b"ping\n")
    with server("-early_data") as stranger, client(stranger, resuming, refused := []) as user:
        pass_line(user, stranger, b"ping\n")
    assert (plain(taken), plain(refused)) == ([b">early\nping\n"], [b">ping\n"])
