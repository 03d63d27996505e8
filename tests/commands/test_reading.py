import gzip
import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import fuzzproto, refusal, session_file
from peers import CAPTURES

HTTP = (CAPTURES / "http.pcap").read_bytes()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sessions(*words, **options):
    return json.loads(fuzzproto("show", *words, "--json", status=0, **options).stdout)["sessions"]


def test_json_has_tokens_that_tile_each_leg():
    first, second = sessions(CAPTURES / "http.pcap")
    assert (first["transport"], first["server"], first["complete"]) == ("tcp", "127.0.0.1:8080", True)
    assert [leg["from"] for leg in second["legs"]] == ["client", "server"] * 2
    assert first["legs"][0]["frame"] == 4
    for leg in second["legs"]:
        ends = [token["offset"] + token["size"] for token in leg["tokens"]]
        assert [token["offset"] for token in leg["tokens"]] == [0, *ends[:-1]] and ends[-1] * 2 == len(leg["hex"])


@pytest.mark.slow
def test_standard_input_gzip_and_an_imported_file_all_give_the_same():
    fuzzproto("import", CAPTURES / "http.pcap", "--out", "http.yaml", status=0)
    assert stat.S_IMODE(Path("http.yaml").stat().st_mode) == 0o600
    assert sessions("-", stdin=HTTP) == sessions("-", stdin=gzip.compress(HTTP)) == sessions("http.yaml")
    assert "already exists" in refusal("import", CAPTURES / "mqtt.pcap", "--out", "http.yaml")


def test_a_cut_gzip_file_keeps_what_is_whole():
    done = fuzzproto("show", "-", stdin=gzip.compress(HTTP)[:-150], status=0)
    assert "cut off" in done.stderr and "GET /index.html" in done.stdout


def test_several_services_are_listed_with_the_way_to_choose():
    Path("both.pcap").write_bytes(HTTP + (CAPTURES / "dns.pcap").read_bytes()[24:])
    message = refusal("import", "both.pcap", "--out", "out.yaml")
    assert "--port 8080/tcp  2 flows" in message and "--port 53/udp  2 flows" in message
    assert "no such service on port 99" in refusal("import", "both.pcap", "--port", "99", "--out", "out.yaml")
    fuzzproto("import", "both.pcap", "--port", "53", "--out", "out.yaml", status=0)
    assert [item["transport"] for item in sessions("out.yaml")] == ["udp", "udp"]


def test_show_prints_a_conversation_and_keeps_control_codes_as_text():
    shown = fuzzproto("show", session_file(b">[bold]say[/bold] \x1b[2J\r\n"), status=0).stdout
    assert "-> leg 1, client" in shown and "[bold]say[/bold]" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "neither a capture"),
        (HTTP[:10], "header"),
        (HTTP[:24], "no TCP or UDP"),
    ],
)
def test_bad_inputs(content, message):
    Path("input").write_bytes(content)
    assert message in refusal("show", "input")


def test_missing_things():
    assert "No such file" in refusal("show", "nothing.pcap")
    assert "no flow 9" in refusal("show", CAPTURES / "http.pcap", "--flow", "9")
    assert "not a run folder" in refusal("report", ".")
    Path("run.db").write_text("junk" * 100)
    assert "damaged" in refusal("report", ".")


def test_a_reader_that_stops_early_is_no_error():
    for flags in ("--flow 2", "--json"):
        line = f"set -o pipefail; fuzzproto show {CAPTURES}/http.pcap --no-dissect {flags} | true"
        assert subprocess.run(["bash", "-c", line]).returncode == 0


def test_help_imports_no_heavy_library():
    code = "import sys, fuzzproto.cli.commands; print({'scapy', 'twisted', 'rich', 'yaml'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
