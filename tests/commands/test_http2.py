"""HTTP/2 and gRPC against lighttpd, nghttp2, Hypercorn, gRPC's own library and curl."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import peers
from fuzzproto.api.inputs import InputOptions
from fuzzproto.api.seeds import load_chosen
from fuzzproto.infer.revise import with_tokens
from fuzzproto.mutate.heuristics import HEURISTICS
from fuzzproto.mutate.heuristics.base import LegHeuristic
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.model import Kind
from fuzzproto.session.render import FlatMessage
from helpers import TARGETS, fixed, fuzz, fuzzproto, report, serve, slow
from recorder import recording, serving

pytestmark = pytest.mark.usefixtures("network")
ORDERS = [sys.executable, str(TARGETS / "orders.py")]
NOTES = ["hypercorn", "--workers", "0", "--bind", "127.0.0.1:{port}", f"{TARGETS}/notes_app.py:app"]
NGHTTPD = ["nghttpd", "--no-tls", "--address", "127.0.0.1", "--htdocs", "www", "{port}"]
URL = "http://127.0.0.1:7600"


def lighttpd(tls=False):
    peer = peers.lighttpd(Path.cwd(), tls, 'server.feature-flags = ("server.h2c" => "enable")')
    Path("www/large.txt").write_text("larger than a window\n" * 5000)
    return peer


def recorded(server, client, scheme="tcp"):
    ends = ["--listen", f"{scheme}://127.0.0.1:7600", "--target", f"{scheme}://127.0.0.1:7601"]
    alpn = ["--alpn", "h2"] if scheme == "tls" else []
    with serving(server, 7601), recording(*ends, *alpn, "--out", "talk.pcap"):
        subprocess.run(client, shell=True, check=True, capture_output=True)
    return "talk.pcap"


def recorded_orders(*options):
    return recorded([*ORDERS, "server", "{port}"], " ".join([*ORDERS, "client", "7600", *options]))


def recorded_notes():
    curl = "curl -sf --http2-prior-knowledge"
    login = f"""token=$({curl} -d user=clerk {URL}/login | cut -d'"' -f4)"""
    note = f"""{curl} -H "authorization: Bearer $token" --json '{{"title":"milk","count":2}}' {URL}/notes"""
    return recorded(NOTES, f"{login} && {note}")


@pytest.mark.slow
def test_a_handlers_exception_is_an_error_and_a_request_that_cannot_be_decoded_is_none():
    words = [recorded_orders(), "--time", 40, "--isolate"]
    findings = fuzz(*words, "--", *ORDERS, "raising", "{port}", status=1)["findings"]
    assert findings and all(each["signature"].startswith("gRPC UNKNOWN") for each in findings)
    assert all("could not parse request count" in each["evidence"] for each in findings)
    fuzzproto("repro", "run", 1, "--", *ORDERS, "raising", "{port}", status=1)
    fuzzproto("repro", "run", 1, "--", *ORDERS, "server", "{port}", status=0)


def goes_as_recorded(*words):
    done = fuzzproto("replay", *words, status=0)
    return "plugin http2" in done.stderr and "went as recorded" in done.stdout and "diverges" not in done.stdout


def test_one_recording_plays_against_two_servers_and_over_tls():
    plain = lighttpd()
    capture = recorded(NGHTTPD, f"nghttp {URL}/index.html {URL}/large.txt {URL}/absent")
    assert goes_as_recorded(capture, "--isolate", "--", *NGHTTPD)
    assert goes_as_recorded(capture, *plain.arguments())
    assert goes_as_recorded(capture, *lighttpd(tls=True).arguments())


@pytest.mark.parametrize("scheme", ["http", *slow("https")])
def test_curl_is_fuzzed(scheme):
    peer, url = lighttpd(tls=scheme == "https"), f"{scheme}://127.0.0.1:{{port}}"
    curl = ["curl", "-skf", "--fail-early", "--http2", f"{url}/index.html", f"{url}/notes.txt"]
    capture = recorded(peer.command, " ".join(curl).replace("{port}", "7600"), peer.url[:3])
    result = serve(capture, "--cases", 40, "--feedback", "none", "--isolate", "--", *curl, status=0)
    assert result["outcomes"]["succeeded"] > 5 and result["outcomes"]["rejected"] > 5
    assert "odd-frame" in [row["name"] for row in result["heuristics"]]
    assert result["warnings"] == []


@pytest.mark.slow
def test_an_upgrade_and_plain_http_on_the_same_port_play_as_recorded():
    peer = lighttpd()
    capture = recorded(peer.command, f"curl -s --http2 {URL}/index.html {URL}/large.txt; curl -sI {URL}/notes.txt")
    assert goes_as_recorded(capture, *peer.arguments())


@pytest.mark.parametrize("compression", slow("none", "gzip"))
def test_streaming_calls_and_a_ticket_in_metadata_play_as_recorded(compression):
    assert goes_as_recorded(recorded_orders(compression), "--isolate", "--", *ORDERS, "server", "{port}")
    assert [line.split()[0] for line in calls()[-5:]] == ["Login", "Place", "Watch", "Haggle", "Haggle"]


@pytest.mark.slow
def test_a_grpc_client_is_served_as_recorded():
    client = [*ORDERS, "client", "{port}"]
    cases = fixed('leg: 1, hex: "04 00 00000000 00 00000000"')  # only other settings
    result = serve(recorded_orders(), *cases, "--feedback", "none", "--isolate", "--", *client, status=0)
    assert result["outcomes"]["succeeded"] == result["cases"]
    assert all(warning.startswith("the run ended before") for warning in result["warnings"])


@pytest.mark.slow
def test_a_refused_login_leaves_the_run_incomplete(monkeypatch):
    capture = recorded_orders()
    monkeypatch.setenv("ORDERS_PASSWORD", "another")
    done = fuzzproto("fuzz", capture, "--cases", 20, "--isolate", "--", *ORDERS, "server", "{port}", status=3)
    assert "grpc-status 16, UNAUTHENTICATED" in done.stdout


@pytest.mark.slow
def test_a_fault_behind_a_grpc_login_is_found_reduced_and_reproduced(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_PROTO", str(TARGETS / "orders.proto"))
    faulty = ["--isolate", "--", *ORDERS, "faulty", "{port}"]
    fuzz(recorded_orders(), "--findings", 1, "--cases", 10_000, *faulty, status=1, timeout=900)
    fuzzproto("triage", "run", *faulty, timeout=600)  # the server is slow to start
    (finding,) = report()["findings"]
    assert finding["reduced"] and "Order.count" in finding["cause"]
    fuzzproto("repro", "run", *faulty, status=1)
    fuzzproto("repro", "run", "--isolate", "--", *ORDERS, "server", "{port}", status=0)


@pytest.mark.slow
def test_a_fault_behind_a_token_from_another_connection_is_found(monkeypatch):
    capture = recorded_notes()
    monkeypatch.setenv("FAULTY", "yes")
    skipped = ("--skip-check", "error-report", "--skip-check", "error")  # Hypercorn raises exceptions of its own too
    options = (*skipped, "--findings", 1, "--cases", 600, "--isolate")
    (crash,) = fuzz(capture, *options, "--", *NOTES, status=1, timeout=300)["findings"]
    assert crash["kind"] == "crash"
    fuzzproto("repro", "run", crash["id"], "--isolate", "--", *NOTES, status=1)


def calls():
    return Path("calls.log").read_text().splitlines()


def with_only_values_open(capture, word):
    """A session file in which all is frozen but the strings and numbers in the body that holds this word."""
    (session,) = load_chosen(capture, InputOptions(), print)

    def values_of(leg):
        if word not in leg.data:
            return set()
        flat = FlatMessage(leg)
        start = flat.extent(flat.named["message"].id)[0] if "message" in flat.named else leg.data.rindex(b"\r\n")
        typed = [token for token in flat.tokens.values() if token.typed and flat.extent(token.id)[0] >= start]
        last = [flat.leaves[flat.spans[token.id][1] - 1] for token in typed if "message" in flat.named]
        inside = last or [leaf for leaf in flat.leaves if flat.extent(leaf.id)[0] > start]
        return {leaf.id for leaf in inside if leaf.kind in (Kind.STRING, Kind.NUMBER)}

    def frozen(leg):
        values = values_of(leg)
        return with_tokens(leg, lambda leaf: replace(leaf, frozen=leaf.id not in values))

    Path("values.yaml").write_text(dump_sessions([replace(session, legs=tuple(map(frozen, session.legs)))]))
    return "values.yaml"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("record", "word", "server", "call"),
    [(recorded_orders, b"lamp", [*ORDERS, "server", "{port}"], "Place"), (recorded_notes, b"milk", NOTES, "Note")],
    ids=["grpc", "json"],
)
def test_mutated_values_reach_the_handler(record, word, server, call, capsys):
    of_legs = [f"--weight={name}=0" for name, each in HEURISTICS.items() if isinstance(each, LegHeuristic)]
    options = ["--strategy", "library", "--feedback", "none", "--cases", 600, *of_legs]
    options += ["--skip-check", "leak"]  # its search plays cases again, which the log would count
    cases = fuzz(with_only_values_open(record(), word), *options, "--isolate", "--", *server, status=0, timeout=600)[
        "cases"
    ]
    logins = [at for at, line in enumerate(calls()) if line.startswith("Login")]
    reached = sum(line.startswith(call) for line in calls()[logins[-cases] :])
    with capsys.disabled():
        print(f"\nOf {cases} cases with a mutated value, {reached} reached the handler {call}")
    assert cases > 300 and reached >= 0.8 * cases


@pytest.mark.long
@pytest.mark.parametrize("name", ["lighttpd", "nghttpd"])
def test_a_minute_against_a_real_server_gives_no_finding(name):
    peer = lighttpd()
    capture = recorded(NGHTTPD, f"nghttp {URL}/index.html && nghttp -d www/notes.txt {URL}/notes.txt")
    target = peer.arguments() if name == "lighttpd" else ["--isolate", "--", *NGHTTPD]
    result = fuzz(capture, "--time", 60, *target, status=0, timeout=200)
    assert result["findings"] == result["unconfirmed"] == [] and result["outcomes"]["succeeded"] > 1000
