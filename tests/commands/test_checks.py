"""Each check finds its planted defect, which reproduces, and finds nothing in the fixed twin."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import compiled
from fuzzproto.mutate.heuristics import HEURISTICS
from fuzzproto.practice import server as practice_server
from helpers import TARGETS, eventually, fuzz, fuzzproto, is_listening, refusal, session_file

pytestmark = pytest.mark.usefixtures("network")
UNTIL_FOUND = ("--findings", 1, "--time", 60)
TICKET = "5f1c0e9a7b3d48c2a6e0d917"


def record(mark, kind, body):
    return mark + bytes([kind, 3]) + len(body).to_bytes(2) + body


def asked(kind, body, answer=b""):
    return record(b">", kind, body), record(b"<", kind, b"\0" + answer)


def heartbeat(text):
    payload = len(text).to_bytes(2) + text
    return asked(0x18, payload + bytes(range(200, 216)), payload + bytes(range(140, 156)))


PULSE = (
    *heartbeat(b"anyone home"),
    *asked(0x19, b"boiler room", b"boiler room".ljust(48, b"\0")),
    *asked(0x1A, b"valve is stiff", b"valve is stiff"),
    *asked(0x10, b"\x08operator\x09swordfish"),
    *asked(0x1B, b"", b"\x01\x2c\x07\x55"),
    *asked(0x1C, b"\x01\x90"),
    *asked(0x11, b""),
    *heartbeat(b"still there, I hope"),
)


def request(line, body, status, answer, ticket=f"X-Ticket: {TICKET}\r\n"):
    content = f'{{"answer": "{answer}"}}'
    sent = f">{line} HTTP/1.1\r\n{ticket}Content-Length: {len(body)}\r\n\r\n{body}"
    return sent.encode(), f"<HTTP/1.1 {status}\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode()


PORTAL = (
    *request("POST /login", '{"password": "opensesame"}', "200 OK", TICKET, ticket=""),
    *request("GET /document?name=menu.txt", "", "200 OK", "soup and bread"),
    *request("POST /archive", '{"title": "minutes"}', "201 Created", "archived"),
    *request("POST /logout", "", "200 OK", "goodbye"),
)


@pytest.fixture(scope="session")
def pulse(tmp_path_factory):
    return compiled(tmp_path_factory, "pulse")


def portal(flaw):
    Path("files").mkdir(exist_ok=True)
    Path("files/menu.txt").write_text("soup and bread")
    return [sys.executable, "-I", "-S", str(TARGETS / "portal.py"), flaw, "{port}"]


def found_and_fixed(talk, flawed, fixed, *options):
    """Returns the first finding, once `repro` has told the flawed server from the fixed one."""
    finding = fuzz(session_file(*talk), *UNTIL_FOUND, *options, "--", *flawed, status=1)["findings"][0]
    assert finding["evidence"] and finding["reduced"]
    assert "Evidence: " in fuzzproto("repro", "run", 1, *options, "--", *flawed, status=1).stdout
    if fixed:
        fuzzproto("repro", "run", 1, *options, "--", *fixed, status=0)
    return finding


def script(*words):
    return subprocess.run([sys.executable, "-I", "-S", "run/findings/1/repro.py", *words], capture_output=True)


def is_clean(result):
    return result["findings"] == result["unconfirmed"] == []


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def test_a_heartbeat_over_read_is_found_in_a_running_server(pulse, background):
    for flaw, port in (("over-read", 7801), ("none", 7802)):
        background(pulse, flaw, port)
        eventually(lambda port=port: is_listening(port))
    result = fuzz(session_file(*PULSE), *UNTIL_FOUND, "--target", "tcp://127.0.0.1:7801", status=1)
    (finding,) = result["findings"]
    assert finding["kind"] == "disclosure" and finding["signature"].startswith("the reply grows with a claimed length")
    assert "leg 1, length" in finding["cause"] or "leg 15, length" in finding["cause"]
    assert "leak" not in result["checks"] and finding["evidence"] in Path("run/findings/1/report.md").read_text()
    fuzzproto("repro", "run", "--target", "tcp://127.0.0.1:7801", status=1)
    assert script("7801").returncode == 1


@pytest.mark.parametrize(
    ("flaw", "kind", "what"),
    [
        slow("stale", "disclosure", "a reply holds another client's bytes"),
        slow("format", "disclosure", "a format directive is expanded"),
        ("order", "bypass", "served without a login"),
        slow("memory", "leak", "leaks memory"),
    ],
)
def test_a_flaw_in_a_binary_protocol_is_found(pulse, flaw, kind, what):
    finding = found_and_fixed(PULSE, [pulse, flaw, "{port}"], None)
    assert finding["kind"] == kind and finding["signature"].startswith(what)
    if kind == "disclosure":
        assert script("--", pulse, flaw, "{port}").returncode == 1


@pytest.mark.slow
def test_a_difference_in_a_binary_protocol_is_found(pulse):
    compare = ("--compare", shlex.join([pulse, "other", "{port}"]))
    finding = found_and_fixed(PULSE, [pulse, "lenient", "{port}"], None, *compare)
    assert finding["signature"].startswith("accepts what the second program does not after leg 11")
    assert "give --compare" in refusal("repro", "run", "--", pulse, "lenient", "{port}")


def test_a_leg_that_only_one_program_serves_is_no_difference_when_it_is_merged_with_another():
    practice = Path(practice_server.__file__)
    Path("older.py").write_text(practice.read_text().replace(', "PAGES": board.pages', ""))
    talk = (b"<200 pinboard ready\r\n", b">READ 0\r\n", b"<200 ''\r\n", b">PAGES 1\r\n", b"<200 0 pages\r\n")
    compare = ("--compare", shlex.join([sys.executable, "older.py", "{port}"]))
    only_merging = [f"--weight={name}=0" for name in HEURISTICS if name != "merge-legs"]
    options = ("--strategy", "library", "--feedback", "none", *only_merging, *compare)
    result = fuzz(session_file(*talk), *options, "--", sys.executable, practice, "{port}", status=0)
    assert "merge-legs" in [row["name"] for row in result["heuristics"]] and not result["findings"]


@pytest.mark.slow
def test_the_fixed_binary_server_is_clean(pulse):
    compare = ("--compare", shlex.join([pulse, "other", "{port}"]))
    result = fuzz(session_file(*PULSE), "--cases", 2000, *compare, "--", pulse, "none", "{port}", status=0)
    assert is_clean(result) and {"disclosure", "bypass", "leak", "difference"} <= set(result["checks"])


@pytest.mark.parametrize(
    ("flaw", "kind", "what"),
    [
        ("error", "error", "HTTP 500 to "),
        slow("prefix", "bypass", "served with an empty or shortened credential"),
        slow("empty", "bypass", "served with an empty or shortened credential"),
        slow("stale", "bypass", "served after the logout"),
        slow("blocked", "leak", "leaks threads or processes"),
        slow("traversal", "traversal", "opens a file outside its folder after leg 3"),
        slow("injection", "injection", "runs a command from a message after leg 5"),
    ],
)
def test_a_flaw_in_a_web_service_is_found(flaw, kind, what):
    finding = found_and_fixed(PORTAL, portal(flaw), None, "--sandbox")
    assert finding["kind"] == kind and finding["signature"].startswith(what)
    if kind == "error":
        assert script("--", *portal(flaw)).returncode == 1


@pytest.mark.parametrize("cases", [2500, slow(20_000)])
def test_the_fixed_web_service_is_clean(cases):
    result = fuzz(session_file(*PORTAL), "--cases", cases, "--sandbox", "--", *portal("none"), status=0)
    assert is_clean(result) and {"error", "bypass", "leak", "traversal", "injection"} <= set(result["checks"])


@pytest.mark.slow
@pytest.mark.parametrize("flaw", ["error", "prefix", "blocked", "traversal"])
def test_repro_passes_once_the_flaw_is_fixed(flaw):
    found_and_fixed(PORTAL, portal(flaw), portal("none"), "--sandbox")


@pytest.mark.slow
def test_repro_does_not_pass_a_finding_that_its_check_cannot_see():
    found_and_fixed(PORTAL, portal("prefix"), None)
    assert "no longer refuses" in fuzzproto("repro", "run", 1, "--", *portal("open"), status=3).stdout


def test_a_history_that_is_cut_off_at_its_start_is_no_disclosure():
    talk = request("POST /board", '{"text": "good morning"}', "200 OK", "good morning", ticket="")
    result = fuzz(session_file(*talk), "--cases", 600, "--", *portal("none"), status=0)
    assert is_clean(result) and "disclosure" in {each["name"] for each in result["heuristics"]}


def test_a_check_is_switched_off_by_name():
    result = fuzz(session_file(*PORTAL), "--cases", 300, "--skip-check", "error", "--", *portal("error"), status=0)
    assert "error" not in result["checks"] and "crash" in result["checks"]


HANGING_UP_SERVER = """
import socket, sys
from contextlib import suppress
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with listener.accept()[0] as client, suppress(OSError):
        is_in = False
        for line in client.makefile("rb"):
            is_in = is_in or line == b"PASS opensesame\\n"
            if line.startswith(b"PASS") or line == b"TIME\\n":
                client.sendall(b"213 noon\\n" if line == b"TIME\\n" else b"230 welcome\\n" if is_in else b"530 no\\n")
            elif is_in:
                client.sendall(b"250 two files\\n")
            else:
                client.sendall(b"530 log in first\\n")
                break
"""


def test_a_public_message_behind_a_refused_one_is_not_taken_for_protected():
    talk = (b">PASS opensesame\n", b"<230 welcome\n", b">LIST\n", b"<250 two files\n", b">TIME\n", b"<213 noon\n")
    server = [sys.executable, "-I", "-S", "-c", HANGING_UP_SERVER, "{port}"]
    result = fuzz(session_file(*talk), "--cases", 600, "--", *server, status=0)
    assert "bypass" in result["checks"]
