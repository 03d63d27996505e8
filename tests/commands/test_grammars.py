import re
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from helpers import SCRIPTED, fuzz, fuzzproto, refusal, session_file

pytestmark = pytest.mark.usefixtures("network")
FTP = (files("fuzzproto.protocols.ftp") / "ftp.abnf").read_text()


@pytest.mark.slow
def test_a_fault_that_needs_an_earlier_name_is_found_only_with_symbol_tables(filer):
    Path("forgetful.abnf").write_text(re.sub(r"; @(defines|uses).*", "", FTP))
    budget = ["--cases", 1500, "--findings", 1, "--", filer, "{port}"]
    assert fuzz("ftp", "--grammar", "forgetful.abnf", *budget, status=0)["findings"] == []
    Path("run").rename("forgetful")
    (finding,) = fuzz("ftp", *budget, status=1)["findings"]
    (moves,) = finding["cases"][0]["connections"]
    made, removed = (bytes.fromhex(move["edits"][0]["splice"]).upper() for move in moves)
    assert made[:4] == b"MKD " and removed == b"RMD " + made[4:] and len(made) <= len("MKD four\r\n")
    fuzzproto("repro", "run", "--", filer, "{port}", status=1)
    assert "remove_directory" in finding["signature"] and Path("run/findings/1/repro.py").exists()


@pytest.mark.slow
def test_a_real_ftp_server_gets_every_rule():
    Path("root").mkdir()
    server = [sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", "{port}", "-d", "root", "-w"]
    words = ["ftp", "--strategy", "grammar", "--weight", "all=0", "--weight", "rule:site=0", "--transcripts"]
    result = fuzz(*words, "--cases", 300, "--isolate", "--", *server)
    assert [row["name"] for row in result["rules"] if not row["cases"]] == ["site"]
    assert "; not site" in fuzzproto("report", "run").stdout and "not site" in Path("run/report.html").read_text()
    assert len(list(Path("root").iterdir())) > 10


@pytest.mark.slow
def test_a_token_of_a_recording_is_generated_and_its_length_repaired():
    Path("list.abnf").write_text('list = "[" item *("," item) "]"\nitem = 1*3DIGIT / list\n')
    talk = session_file(b">PING /a\r\nContent-Length: 13\r\n\r\n[10,[20],300]", b"<200 PONG\n")
    words = [talk, "--grammar", "list.abnf", "--strategy", "grammar", "--weight", "all=0", "--cases", 30]
    done = fuzzproto("fuzz", *words, "--out", "run", "--", *SCRIPTED, "plain", "{port}", status=0)
    assert "Generating from 2 rules in leg 1 token" in done.stderr
    heard = re.findall(r"Length: (\d+)\\r\\n\\r\\n(\[[^'A-Z]*\])'", Path("heard").read_text())
    assert len(set(heard)) > 10 and all(int(size) == len(body) for size, body in heard if len(body) < 25)


def test_a_grammar_alone_is_an_input():
    Path("ping.abnf").write_text('ping = %s"PING" SP 1*DIGIT LF\n')
    assert "PING" in fuzzproto("show", "ping.abnf", "--flow", 1, status=0).stdout
    assert fuzz("ping.abnf", "--cases", 100, "--", *SCRIPTED, "plain", "{port}")["outcomes"]["succeeded"] > 20


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--grammar", "bad.abnf"], "bad.abnf, line 2: 'b' is not defined"),
        (["--grammar", "bad.abnf:other"], "nothing that the client sends fits"),
        (["--grammar", "bad.abnf:absent"], "has no rule 'absent'"),
        (["--grammar", "absent.abnf"], "cannot read the grammar"),
        (["--strategy", "grammar"], "add --grammar"),
        (["--weight", "rule:a=2"], "--weight rule:a"),
    ],
)
def test_mistakes_are_named(words, message):
    Path("bad.abnf").write_text('a = "x"\n    / b\nother = "y"\n')
    talk = session_file(b">PING\n", b"<200 PONG\n")
    assert message in refusal("fuzz", talk, *words, "--cases", 1, "--", *SCRIPTED, "plain", "{port}")
