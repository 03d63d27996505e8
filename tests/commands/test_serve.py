"""Clients that fuzzproto starts: real ones, and our own with planted faults."""

import html
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import peers
from helpers import GAUGE_TALK, fixed, fuzz, fuzzproto, refusal, serve, session_file

pytestmark = pytest.mark.usefixtures("network")
LOOPBACK = "tcp://127.0.0.1:{port}"
CURL = ["curl", "-sS", "http://127.0.0.1:{port}/"]
UDHCPC = ["busybox", "udhcpc", "-fqn", "-i", "{interface}", "-s", "./script"]


def outcomes_of(*words):
    serve(*words, status=0)
    return [row["outcome"] for row in json.loads(fuzzproto("analyze", "run", "--list", "--json").stdout)["list"]]


def write_script():
    Path("script").write_text('#!/bin/sh\necho "$1 $ip/$mask via $router, $domain, $search, $staticroutes"\n')
    Path("script").chmod(0o755)


def named_token(model, session, leg, name):
    shown = json.loads(fuzzproto("show", model, "--side", "server", "--flow", session, "--json").stdout)
    token = next(token for token in shown["sessions"][0]["legs"][leg - 1]["tokens"] if token.get("name") == name)
    return f"session: {session}, leg: {leg}, token: {token['id']}"


@pytest.mark.parametrize(
    ("flow", "given"),
    [
        (1, "bound 192.0.2.254/24 via 192.0.2.1, example.test"),
        (2, "example.test lab.example.test, 198.51.100.0/24 192.0.2.1 0.0.0.0/0 192.0.2.1"),
        (5, "via 192.0.2.1, example.test"),
    ],
)
@pytest.mark.slow
def test_udhcpc_gets_its_lease(flow, given):
    write_script()
    words = ["dhcp", "--flow", flow, "--listen", "udp://0.0.0.0:67", "--isolate", "--", *UDHCPC]
    assert given in fuzzproto("replay", *words, status=0).stdout


def test_udhcpc_is_fuzzed_in_one_command_without_root():
    write_script()
    ack, offer = (lambda name, leg=leg: named_token("dhcp", 1, leg, name) for leg in (4, 2))
    cases = fixed(f"{ack('option 12')}, text: other", f'{offer("xid")}, hex: "00"', f'{ack("option 53")}, hex: "06"')
    # As root, a user namespace without a mapping for root takes away every privilege.
    humble = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.geteuid() == 0)
    command = [*humble, "fuzzproto", "serve", "dhcp", *cases, "--isolate", "--out", "run", "--", *UDHCPC]
    subprocess.run(command, check=True)
    listed = json.loads(fuzzproto("analyze", "run", "--list", "--json").stdout)["list"]
    assert [row["outcome"] for row in listed] == ["succeeded", "unanswered", "unanswered"]
    assert all(len(row["id"]) == 8 for row in listed)


@pytest.mark.parametrize("flow", range(1, 12))
@pytest.mark.slow
def test_curl_reads_each_kind_of_response(flow):
    words = ["http", "--flow", flow, "--listen", LOOPBACK, "--", *CURL, "--compressed", "--max-redirs", 0]
    assert "this-page-is-only-a-test" in fuzzproto("replay", *words, status=0).stdout


def test_curl_is_judged_by_its_exit_also_over_tls():
    reason, length = (named_token("http", 1, 2, name) for name in ("reason", "Content-Length"))
    cases = fixed(f"{reason}, text: Fine", f"{length}, text: 999", "leg: 2, text: nonsense")
    curl = ["curl", "-sSk", "https://127.0.0.1:{port}/"]
    assert outcomes_of("http", *cases, "--listen", "tls://127.0.0.1:{port}", "--", *curl) == [
        "succeeded",
        "rejected",
        "rejected",
    ]


@pytest.mark.slow
def test_curl_survives_and_is_redirected_only_to_us():
    result = serve("http", "--cases", 400, "--", *CURL, "-L", status=0)
    assert result["unconfirmed"] == [] and result["outcomes"]["succeeded"] > 20 < result["outcomes"]["rejected"]
    assert "User-Agent: curl" in fuzzproto("report", "run", "--case", 3).stdout
    strongest = json.loads(fuzzproto("analyze", "run", "--json").stdout)["factors"][0]["feature"]
    assert strongest in html.unescape(Path("run/report.html").read_text())


def test_mosquitto_sub_is_served_from_a_recording_alone():
    client = ["--", "mosquitto_sub", "-h", "127.0.0.1", "-p", "{port}", "-t", "home/#", "-v"]
    words = [peers.CAPTURES / "mqtt.pcap", "--flow", 2, "--timeout", 0.05]
    assert "temperature 21.5" in fuzzproto("replay", *words, "--listen", LOOPBACK, *client, status=0).stdout
    cases = fixed('leg: 5, hex: "30 05 00 01 61 68 69"', 'leg: 2, hex: "20 02 00 05"', 'leg: 2, hex: "20"')
    assert outcomes_of(*words, *cases, *client)[:2] == ["succeeded", "rejected"]


@pytest.mark.slow
def test_dnsmasq_takes_each_follow_up_as_the_same_clients(tmp_path):
    options = "--no-daemon --conf-file=/dev/null --port=0 --no-ping --leasefile-ro --dhcp-range=192.0.2.50,192.0.2.200"
    host = "--dhcp-host=id:01:02:00:5e:10:20:30,192.0.2.10"
    dnsmasq = ["dnsmasq", "-i", "{interface}", *options.split(), host, f"--log-facility={tmp_path}/log"]
    fuzzproto("replay", "dhcp", "--isolate", "--", *dnsmasq, status=0)
    log = Path("log").read_text()
    assert all(f"DHCP{kind}(" in log for kind in ("REQUEST", "RELEASE", "DECLINE", "INFORM"))
    assert "disabling DHCP static address 192.0.2.10" in log and "unknown lease" not in log


@pytest.mark.slow
def test_dnsmasq_and_lighttpd_are_fuzzed_from_the_models(tmp_path):
    options = "--no-daemon --conf-file=/dev/null --port=0 --no-ping --leasefile-ro --dhcp-range=192.0.2.50,192.0.2.200"
    dnsmasq = ["--isolate", "--", "dnsmasq", "-i", "{interface}", *options.split()]
    assert "went as recorded" in fuzzproto("replay", "dhcp", "--flow", 1, *dnsmasq, status=0).stdout
    for model, target in (("dhcp", dnsmasq), ("http", peers.lighttpd(tmp_path).arguments())):
        result = fuzz(model, "--cases", 600, *target, status=0)
        assert result["unconfirmed"] == []
        assert all(row["outcomes"]["succeeded"] > 0 for row in result["legs"]) and result["outcomes"]["unanswered"]
        shutil.rmtree("run")


def faults_in(result):
    assert result["unconfirmed"] == [] and all(finding["reduced"] for finding in result["findings"])
    return {finding["stack"][0]["function"]: finding["cause"] for finding in result["findings"]}


@pytest.mark.slow
def test_every_fault_of_a_dhcp_client_is_found_and_reduced(lessee):
    command = ["--isolate", "--", lessee, "{interface}"]
    faults = faults_in(serve("dhcp", "--findings", 8, "--time", 80, *command, status=1, timeout=150))
    assert set(faults) == {
        *("long_host_name", "option_past_the_end", "no_end", "wide_route", "empty_mask"),
        *("format_in_file", "ack_before_offer", "follow"),
    }
    assert ", file " in faults["format_in_file"] and all(cause.count("; ") <= 1 for cause in faults.values())
    assert "8 of 8 findings still fail" in fuzzproto("repro", "run", *command, status=1).stdout


def test_every_fault_of_a_binary_client_is_found_reduced_and_scripted(gauge):
    result = serve(session_file(*GAUGE_TALK), "--findings", 3, "--time", 60, "--", gauge, "{port}", status=1)
    faults = faults_in(result)
    assert set(faults) == {"long_name", "negative_reading", "main"} and "crashes from" in faults["long_name"]
    for finding in result["findings"]:
        script = [sys.executable, "-I", "-S", f"run/findings/{finding['id']}/repro.py", "7500", "--", gauge, "{port}"]
        done = subprocess.run(script, capture_output=True, text=True)
        assert done.returncode == 1 and "died of signal" in done.stdout, done.stderr


def named(*names):
    """Options that serve the gauge each of these names."""
    recording = session_file(*GAUGE_TALK)
    shown = json.loads(fuzzproto("show", recording, "--json").stdout)["sessions"][0]["legs"][1]["tokens"]
    return [recording, *fixed(*(f'leg: 2, token: {shown[-1]["id"]}, text: "{name.decode()}"' for name in names))]


@pytest.mark.parametrize(
    ("name", "kind", "what"),
    [
        (b"!block", "hang", "never exits"),
        (b"!hog", "memory", "memory spike"),
        pytest.param(b"!spin", "hang", "endless loop", marks=pytest.mark.long),
    ],
)
@pytest.mark.slow
def test_other_failures_of_a_client(gauge, name, kind, what):
    (finding,) = serve(*named(b"fine", name, b"good"), "--", gauge, "{port}", status=1)["findings"]
    assert (finding["kind"], finding["case"]) == (kind, 2) and finding["signature"].startswith(what)


def test_a_client_that_waits_to_try_again_has_not_hung(gauge):
    assert outcomes_of(*named(b"fine", b"!retry"), "--", gauge, "{port}") == ["succeeded", "unanswered"]


@pytest.mark.slow
def test_a_client_that_never_exits_is_stopped_once_idle(gauge):
    assert outcomes_of(*named(b"fine", b"!block"), "--", gauge, "{port}", "stay") == ["succeeded", "unanswered"]


@pytest.mark.parametrize(
    ("option", "script"),
    [
        (["--success-pattern", "only-a-test"], "cat page"),
        (["--check", "grep -q only-a-test page"], "true"),
        (
            ["--beacon", "udp:7501"],
            "grep -q only-a-test page && echo $FUZZPROTO_TRANSACTION > /dev/udp/127.0.0.1/7501; :",
        ),
    ],
)
@pytest.mark.slow
def test_success_can_need_evidence(option, script):
    cases = fixed(*(f"{named_token('http', 1, 2, name)}, text: other" for name in ("reason", "body")))
    client = ["bash", "-c", f"{' '.join(CURL)} -o page; {script}"]
    assert outcomes_of("http", *cases, *option, "--", *client) == ["succeeded", "unproven"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["http", "--", "true", "{port}"], "without reaching"),
        (["http", "--", "curl"], "where will the client connect"),
        (["http", "--success-pattern", "absent", "--", *CURL], "--success-pattern did not match"),
        (["http", "--listen", "tls://127.0.0.1:{port}", "--", "curl", "https://127.0.0.1:{port}"], "--cert"),
        pytest.param(
            ["http", "--", "curl", "-m1", "https://127.0.0.1:{port}"], "give --listen tls://", marks=pytest.mark.slow
        ),
        (["http", "--time", 0.2], "no client came"),
        (["http", "--beacon", "tcp:1"], "udp:1337"),
        (["dhcp"], "--interface NAME --client MAC"),
        (["dhcp", "--interface", "lo"], "name yours with --client"),
        (["dhcp", "--listen", "udp://0.0.0.0:67"], "on a real network"),
        (["dhcp", "--interface", "lo", "--client", "02:00"], "not a MAC address"),
        (["dhcp", "--", "udhcpc", "-i", "{interface}"], "--isolate"),
    ],
)
def test_mistakes_are_named(words, message):
    assert message in refusal("serve", *words)


@pytest.mark.parametrize(("handler", "findings"), [("logging.exception('no'); sys.exit(1)", 0), ("raise", 1)])
@pytest.mark.slow
def test_only_an_uncaught_exception_is_a_crash(handler, findings):
    fetch = "urllib.request.urlopen('http://127.0.0.1:' + sys.argv[1]).read()"
    Path("get.py").write_text(f"import logging, sys, urllib.request\ntry: {fetch}\nexcept Exception: {handler}\n")
    client = ["--", sys.executable, "-I", "-S", "get.py", "{port}"]
    result = serve("http", "--flow", 1, *fixed("leg: 2, text: nonsense"), *client, status=findings)
    assert [finding["kind"] for finding in result["findings"]] == ["crash"] * findings


PAUSING_CLIENT = """
import os, socket, sys, time
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
    server.sendall(b"HELLO\\n"), server.recv(99)
    if os.environ["FUZZPROTO_TRANSACTION"] == sys.argv[2]:
        time.sleep(0.3)
    server.sendall(b"FETCH\\n"), open("got.txt", "ab", 0).write(server.recv(99))
"""


@pytest.mark.parametrize("launch", [3, 4], ids=["in the last dry run", "in the case"])
def test_a_client_that_pauses_only_now_and_then_still_gets_the_mutated_answer(launch):
    Path("client.py").write_text(PAUSING_CLIENT)
    recording = session_file(b">HELLO\n", b"<welcome\n", b">FETCH\n", b"<apples\n")
    client = [sys.executable, "-I", "-S", "client.py", "{port}", launch]
    assert outcomes_of(recording, *fixed('leg: 4, text: "pears\\n"'), "--", *client) == ["succeeded"]
    assert Path("got.txt").read_text().endswith("pears\n")
