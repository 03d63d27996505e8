"""Raw frames: on the veth pair that --isolate builds, and on one that stands for a real link."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import Ether

from conftest import compiled
from helpers import eventually, fixed, fuzz, fuzzproto, pcap, read, refusal, said, session_file

pytestmark = pytest.mark.usefixtures("network")
NEAR, FAR, DEVICE = "00:00:5e:00:53:01", "00:00:5e:00:53:02", "02:00:5e:00:53:09"
ASKED = [b"Hhello there", b"Nswitch-one", b"Lrack 7, upper shelf", b"Cops"]


@pytest.fixture(scope="module")
def beacon(tmp_path_factory):
    return compiled(tmp_path_factory, "beacon")


@pytest.fixture
def link():
    """Names of its own, since tests that run side by side share the namespace."""
    near, far = f"near{os.getpid()}", f"far{os.getpid()}"
    commands = f"link add {near} type veth peer name {far} address {DEVICE}\nlink set {near} up\nlink set {far} up"
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
    eventually(lambda: all(b"state UP" in subprocess.check_output(["ip", "link", "show", end]) for end in (near, far)))
    yield near, far
    subprocess.run(["ip", "link", "delete", near], check=True)


def message(text):
    body = b"BC" + text[:1] + bytes([len(text) - 1]) + text[1:]
    return (body + bytes([sum(body) % 256])).ljust(46, b"\0")


def recording(is_answered):
    frames = []
    for text in ASKED:
        frames.append(Ether(src=NEAR, dst=FAR, type=0x88B5) / message(text))
        if is_answered:
            frames.append(Ether(src=FAR, dst=NEAR, type=0x88B5) / message(text[:1].lower() + b"done"))
    Path("talk.pcap").write_bytes(pcap(frames))
    return "talk.pcap"


def script(*words):
    command = [sys.executable, "-I", "-S", "run/findings/1/repro.py", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_a_fault_in_a_target_that_never_answers_is_found_reduced_and_reproduced(beacon):
    command = ["--", beacon, "{interface}", "mute"]
    (finding,) = fuzz(recording(False), "--findings", 1, "--time", 60, "--isolate", *command, status=1)["findings"]
    assert "SIGSEGV" in finding["signature"]
    (flow,) = read(Path("run/findings/1/traffic.pcap").read_bytes()).flows
    (sent,) = said(flow)
    assert sent.startswith(b">BCN\x65") and flow.server.endswith(":34997")
    fuzzproto("repro", "run", "--isolate", *command, status=1)
    assert script(*command).returncode == 1
    assert "--allow-public" in script("ether://lo/ff:ff:ff:ff:ff:ff").stderr
    fuzzproto("analyze", "run", "--pcap", "all.pcap", status=0)
    assert read(Path("all.pcap").read_bytes()).flows[0].transport == "ether"


def test_what_a_device_sends_by_itself_is_no_answer(beacon, link, background):
    near, far = link
    background(beacon, far, "talk")
    eventually(lambda: " 88b5 " in Path("/proc/net/packet").read_text())
    cases = fixed(f'leg: 7, hex: "{message(b"Cdev").hex()}"', 'leg: 7, hex: "4243"')
    result = fuzz(recording(True), *cases, "--timeout", 0.2, "--target", f"ether://{near}/{DEVICE}", status=0)
    assert (result["outcomes"]["succeeded"], result["outcomes"]["unanswered"]) == (1, 1)
    assert "diverges" not in str(result["warnings"])


def test_packets_get_the_addresses_of_the_link():
    """The kernel answers only if the checksum covers the new addresses."""
    ends = [("2001:db8:7::5", "2001:db8:7::6", ICMPv6EchoRequest), ("2001:db8:7::6", "2001:db8:7::5", ICMPv6EchoReply)]
    frames = [Ether(src=NEAR, dst=FAR) / IPv6(src=src, dst=dst) / kind(id=7, data="abc") for src, dst, kind in ends]
    Path("ping.pcap").write_bytes(pcap(frames))
    dies = "import os; from socket import *; s = socket(AF_INET6, SOCK_RAW, 58)\nwhile len(s.recv(999)) < 99: pass\n"
    command = ["--", sys.executable, "-ISc", dies + "os.abort()"]
    result = fuzz("ping.pcap", "--findings", 1, "--time", 60, "--isolate", *command, status=1)
    assert not result["warnings"] and script(*command).returncode == 1
    (flow,) = read(Path("run/findings/1/traffic.pcap").read_bytes()).flows
    assert (flow.client, flow.server) == ("[2001:db8::2]:58", "[2001:db8::1]:58")


def test_without_the_right_to_send_frames(link):
    words = ["fuzzproto", "fuzz", recording(False), "--target", f"ether://{link[0]}/{DEVICE}"]
    done = subprocess.run(["setpriv", "--bounding-set=-net_raw", *words], capture_output=True, text=True)
    assert done.returncode == 2 and "CAP_NET_RAW" in done.stderr and "--isolate" in done.stderr


def test_a_link_that_is_down(link):
    near, _ = link
    words = ["fuzz", session_file(b">hello", name="udp.yaml"), "--target", f"ether://{near}/{DEVICE}"]
    assert "give a tcp:// or udp:// target" in refusal(*words)
    subprocess.run(["ip", "link", "set", near, "down"], check=True)
    assert f"ip link set {near} up" in refusal("fuzz", recording(False), *words[2:])


def test_show_picks_raw_frames_beside_other_traffic():
    datagram = Ether(src=NEAR, dst=FAR) / IP(src="192.0.2.1", dst="192.0.2.2") / UDP(sport=40000, dport=9) / b"hi"
    Path("mix.pcap").write_bytes(pcap([datagram, Ether(src=NEAR, dst=FAR, type=0x88B5) / message(ASKED[0])]))
    for choice in (("--port", 0x88B5), ("--flow", 2)):
        assert "hello there" in fuzzproto("show", "mix.pcap", "--no-dissect", *choice, status=0).stdout
