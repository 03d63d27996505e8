"""Conversations that span connections, or switch to TLS: recorded from real clients, and then fuzzed."""

import ftplib
import json
import re
import smtplib
import ssl
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import pytest

import peers
from fuzzproto.mutate.heuristics import HEURISTICS
from helpers import TARGETS, fixed, fuzz, fuzzproto, serve, slow
from recorder import recording, run, serving

pytestmark = pytest.mark.usefixtures("network")
PORT, PROXY = 2121, 2100
FTP = f"ftp://127.0.0.1:{PROXY}"
UNTIL_FOUND = ("--strategy", "library", "--findings", 1, "--time", 60, "--isolate")
DEPOT = [sys.executable, str(TARGETS / "depot_ftp.py"), "{port}"]


@contextmanager
def recorded(command, out="session.yaml"):
    urls = ("--listen", f"tcp://127.0.0.1:{PROXY}", "--target", f"tcp://127.0.0.1:{PORT}")
    with serving(command, PORT), recording(*urls, "--out", out, "--no-dissect"):
        yield


def legs(name="session.yaml"):
    (session,) = json.loads(fuzzproto("show", name, "--json").stdout)["sessions"]
    return session["legs"]


def leg_with(start):
    return next(at for at, leg in enumerate(legs(), 1) if bytes.fromhex(leg["hex"]).startswith(start))


def is_as_recorded(report):
    return not any("diverges" in warning for warning in report["warnings"]) and not report["untested"]


def assert_reproduced_in_every_way(command):
    fuzzproto("repro", "run", 1, "--", *command, status=1)
    (folder,) = Path("run/findings").iterdir()
    script = subprocess.run([sys.executable, "-I", "-S", folder / "repro.py", "--", *command], capture_output=True)
    assert script.returncode == 1, script
    for name in ("session.yaml", "traffic.pcap"):
        assert "the target died" in fuzzproto("replay", folder / name, "--no-dissect", "--", *command).stdout


@pytest.mark.parametrize("tls", [False, *slow(True)])
def test_uploads_to_vsftpd_in_active_mode_are_mutated(tls):
    server = peers.vsftpd(Path.cwd(), tls)
    with recorded(server.command), ftplib.FTP_TLS() if tls else ftplib.FTP() as client:
        client.connect("127.0.0.1", PROXY)
        client.login()
        if tls:
            client.prot_p()
        client.set_pasv(False)
        client.storbinary("STOR notes.txt", BytesIO(b"some notes\n"))
    assert Path("ftp/notes.txt").read_text() == "some notes\n"
    content = f'leg: {leg_with(b"some notes")}, text: "mutated notes"'
    report = fuzz("session.yaml", *fixed(content), *server.arguments(), status=0)
    assert Path("ftp/notes.txt").read_text() == "mutated notes" and is_as_recorded(report)


@pytest.mark.slow
def test_a_fault_in_an_uploaded_file_is_found_reduced_and_reproduced():
    Path("notes.txt").write_text("title: holidays\n")
    with recorded(DEPOT):
        run(f"curl -sS -u ann:secret --disable-epsv -T notes.txt {FTP}/")
    (finding,) = fuzz("session.yaml", *UNTIL_FOUND, "--", *DEPOT, status=1)["findings"]
    assert "OverflowError in index_title" in finding["signature"]
    assert "QUIT" not in next(Path("run/findings").glob("*/session.yaml")).read_text()
    assert_reproduced_in_every_way(DEPOT)


@pytest.mark.parametrize("mode", ["--disable-epsv", *slow("--ftp-port -"), "--ssl-reqd -k"])
def test_curl_is_served_mutated_downloads(mode):
    server = peers.vsftpd(Path.cwd(), tls="ssl" in mode)
    Path("ftp/notes.txt").write_text("some notes\n")
    with recorded(server.command):
        assert run(f"curl -sS {mode} {FTP}/notes.txt") == "some notes\n"
    client = ["sh", "-c", f"curl -sS {mode} ftp://127.0.0.1:{{port}}/notes.txt >>got.txt"]
    content = f'leg: {leg_with(b"some notes")}, text: "else notes\\n"'
    report = serve("session.yaml", *fixed(content), "--isolate", "--", *client, status=0)
    assert Path("got.txt").read_text().endswith("some notes\nelse notes\n") and is_as_recorded(report)


def test_a_channel_that_carries_nothing_is_opened_too():
    server = peers.vsftpd(Path.cwd())
    with recorded(server.command, "listing.pcap"):
        assert run(f"curl -sS {FTP}/") == ""
    assert "opens channel 2" in fuzzproto("replay", "listing.pcap", *server.arguments(), status=0).stdout


def test_an_uploading_client_is_served_to_its_end():
    Path("notes.txt").write_text("some notes\n")
    with recorded(DEPOT):
        run(f"curl -sS -u ann:secret -T notes.txt {FTP}/")
    client = ["curl", "-sS", "-u", "ann:secret", "-T", "notes.txt", "ftp://127.0.0.1:{port}/"]
    shown = fuzzproto(
        "replay", "session.yaml", "--listen", "tcp://127.0.0.1:{port}", "--isolate", "--", *client, status=0
    ).stdout
    assert shown.index("some notes") < shown.index("226") < shown.index("Outcome: succeeded")


@pytest.mark.slow
def test_djangos_cookies_and_form_token_join_two_connections_and_not_a_third():
    guestbook = [sys.executable, str(TARGETS / "guestbook.py"), "{port}"]
    with recorded(guestbook, "web.pcap"):
        token = re.search(r'value="(\w+)"', run(f"curl -sS -c jar http://127.0.0.1:{PROXY}/"))[1]
        run(f"curl -sS http://127.0.0.1:{PROXY}/about")
        run(f"curl -sSf -b jar -d csrfmiddlewaretoken={token}&entry=hello http://127.0.0.1:{PROXY}/sign")
    shown = json.loads(fuzzproto("show", "web.pcap", "--json", "--no-dissect").stdout)["sessions"]
    assert [(each["flow"], each["group"]) for each in shown] == [(1, 1), (2, 2), (3, 1)]
    fuzzproto("import", "web.pcap", "--out", "session.yaml")
    text = Path("session.yaml").read_text()
    assert text.count("echo: leg 2") == 3 and text.count("legs:") == 2
    report = fuzz("web.pcap", "--cases", 1500, "--feedback", "none", "--isolate", "--", *guestbook)
    assert len(set(Path("entries.log").read_text().splitlines())) > 3 and not report["untested"]


@pytest.mark.slow
def test_a_binary_ticket_and_two_media_ports_are_followed():
    streamer = [sys.executable, str(TARGETS / "streamer.py"), "{port}"]
    with recorded(streamer):
        subprocess.run([*streamer[:-1], str(PROXY), "client"], check=True, timeout=20)
    frame = f'leg: {leg_with(bytes([0x80, 0]))}, text: "a mutated frame"'
    report = fuzz("session.yaml", *fixed(frame), "--isolate", "--", *streamer, status=0)
    assert "a mutated frame" in Path("media.log").read_text() and is_as_recorded(report)


@pytest.fixture
def mailer():
    command = [sys.executable, str(TARGETS / "mailer.py"), "{port}", str(peers.certificate(Path.cwd(), "mail"))]
    with recorded(command), smtplib.SMTP("127.0.0.1", PROXY, local_hostname="me") as client:
        client.starttls(context=ssl._create_unverified_context())
        client.ehlo()
        client.mail("ann@example.org")
    return command


@pytest.mark.slow
def test_a_fault_behind_starttls_is_found_reduced_and_reproduced(mailer):
    assert [leg.get("action") for leg in legs()].count("start-tls") == 1
    (finding,) = fuzz("session.yaml", *UNTIL_FOUND, "--", *mailer, status=1)["findings"]
    assert "OverflowError in sender" in finding["signature"]
    assert_reproduced_in_every_way(mailer)


def test_plain_text_is_sent_just_after_the_switch_command(mailer):
    others = [f"--weight={name}=0" for name in HEURISTICS if name != "plain-before-tls"]
    fuzz("session.yaml", "--strategy", "library", *others, "--isolate", "--", *mailer, status=0)
    assert b"mail FROM:<ann@example.org>\r\n" in Path("early.log").read_bytes()


def test_the_proxy_lets_the_server_choose_the_application_protocol_and_takes_a_client_with_only_rsa_suites():
    pem = peers.certificate(Path.cwd(), "localhost")
    server = f"openssl s_server -www -accept 127.0.0.1:{{port}} -cert {pem} -alpn gamma,beta".split()
    urls = ("--listen", f"tls://127.0.0.1:{PROXY}", "--target", f"tls://127.0.0.1:{PORT}")
    client = f"openssl s_client -connect 127.0.0.1:{PROXY} -alpn alpha,beta -tls1_2 -cipher aRSA -ign_eof".split()
    with serving(server, PORT), recording(*urls, "--out", "session.yaml", "--no-dissect"):
        shown = subprocess.run(client, input="GET / HTTP/1.0\r\n\r\n", capture_output=True, text=True, timeout=20)
    assert "ALPN protocol: beta" in shown.stdout and "200 ok" in shown.stdout
    assert 'alpn: "beta"\n  tls: true' in Path("session.yaml").read_text()
