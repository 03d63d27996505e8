"""The page, the formats for CI, baselines, and the Python API."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import fuzzproto as api
from helpers import LEDGER_TALK as TALK
from helpers import among_harmless, fixed, fuzz, fuzzproto, refusal, session_file

pytestmark = pytest.mark.usefixtures("network")
MARKUP = "<script>document.title='owned'</script><img src=x onerror=alert(1)>```"


@pytest.fixture
def hostile_run(ledger):
    """Markup and escape codes stand in the recording's name, in a payload, and in the target's output."""
    talk = (TALK[0], f">NAME {MARKUP}\x1b[31m\n".encode(), *TALK[2:])
    target = ["sh", "-c", 'exec "$1" "$2"', MARKUP, ledger, "{port}"]
    cases = among_harmless("<script>\\e[2J</script>", "!first")
    return fuzz(session_file(*talk, name="<b>bold.yaml"), *cases, "--", *target, status=1)


def test_the_page_shows_markup_and_escape_codes_as_text(hostile_run, browser, tmp_path):
    fuzzproto("report", "run", "--html", "page.html", status=1)
    browser.get((tmp_path / "page.html").as_uri())

    def texts(selector):
        return [element.text for element in browser.find_elements("css selector", selector)]

    assert browser.title == "fuzzproto: 2 found in <b>bold.yaml"
    assert texts("script, img, b, [src], link, a:not([href^='#'])") == []
    assert texts("#finding-1 mark") == ["<script>", b"<script>".hex(" ")]
    (article,) = texts("#finding-1")
    assert "\\x1b[2J</pre>]]><script>" in article and "#0 answer" in article and "onerror=alert(1)" in article
    assert "\x1b" not in browser.page_source and len(texts("svg circle")) == 2
    assert texts("h2") == [
        "What was not tested",
        "Progress",
        "Findings",
        "What was tested",
        "Transactions",
        "Outcomes by leg",
        "Outcomes by heuristic",
        "Fields",
    ]


def test_junit_sarif_and_markdown_hold_each_finding_as_text(hostile_run):
    fuzzproto("report", "run", "--junit", "junit.xml", "--sarif", "out.sarif", status=1)
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert (suite.get("failures"), len(suite.findall("testcase/failure"))) == ("2", 2)
    assert set(ElementTree.parse("junit.xml").getroot().keys()) == {"name", "tests", "failures", "errors", "time"}
    tests = {(test.get("classname"), test.get("name")[:5]): test for test in suite}
    assert suite.get("tests") == str(len(suite)) == str(1 + 2 + 2 * len(hostile_run["checks"]) - 1)
    assert tests["fuzzproto.checks.hang", "leg 2"].find("system-out").text == "8 cases"
    assert tests["fuzzproto.checks.crash", "leg 4"].find("skipped") is not None  # no case was for it
    assert "\\x1b[2J</pre>]]>" in suite.find("testcase/system-err").text

    sarif = json.loads(Path("out.sarif").read_text())
    (run,) = sarif["runs"]
    assert sarif["version"] == "2.1.0" and len(run["results"]) == 2
    for result, finding in zip(run["results"], hostile_run["findings"], strict=True):
        place = result["locations"][0]["physicalLocation"]
        assert result["ruleId"] in {rule["id"] for rule in run["tool"]["driver"]["rules"]}
        assert place["artifactLocation"]["uri"].endswith("ledger.c")
        assert f"ledger.c:{place['region']['startLine']})" in finding["signature"]
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]}) == 2

    tokens = MarkdownIt().parse(Path("run/findings/1/report.md").read_text())
    kinds = {part.type for token in tokens for part in [token, *(token.children or ())]}
    assert not kinds & {"html_block", "html_inline", "link_open", "image"}
    assert any("onerror=alert(1)>```" in token.content for token in tokens)


def test_the_report_says_what_was_tested_with_what_and_what_was_not(ledger):
    def digest(name):
        return hashlib.sha256(Path(name).read_bytes()).hexdigest()

    cases = fixed('leg: 2, token: 2, text: "al"', 'leg: 2, token: 2, text: "jo"', 'leg: 2, text: "hello\\n"')
    options = ["--label", "ledger 2.1", "--skip-check", "leak", "--sizes", "1:9", "--weight", "integer=2"]
    result = fuzz(session_file(*TALK), *cases, *options, "--", ledger, "{port}", status=0)
    assert (result["verdict"], result["label"], result["version"]) == ("passed", "ledger 2.1", api.__version__)
    assert result["command_hashes"] == {ledger: digest(ledger)}
    assert result["input_hashes"] == {name: digest(name) for name in ("session.yaml", "cases.yaml")}
    assert result["settings"].items() >= {"sizes": "1:9:1", "skip_check": ["leak"], "seed": 1}.items()
    assert result["started"] <= result["last_case"] and list(result["criteria"]["checks"]) == result["checks"]
    assert result["checks_not_run"]["leak"] == "it was switched off"
    fields = {field["name"]: field["heuristics"] for field in result["legs"][0]["fields"]}
    assert (fields['string 2 "bob"'], fields['string 0 "NAME"']) == ({"fixed": 2}, {})
    assert result["gaps"][0].startswith("5 of 6 fields")
    page = Path("run/report.html").read_text()
    assert all(text in page for text in ("ledger 2.1", digest(ledger), "--weight integer=2", result["gaps"][0]))


@pytest.mark.slow
def test_a_baseline_lets_only_new_findings_fail(ledger):
    target = ["--", ledger, "{port}"]
    Path("known.json").write_text(json.dumps(fuzz(session_file(*TALK), *among_harmless("!first"), *target)), "utf-16")
    for words, status in ((["!first"], 0), (["!first", "!second"], 1)):
        options = ["--baseline", "known.json", "--out", f"again-{status}"]
        fuzzproto("fuzz", "session.yaml", *among_harmless(*words), *options, *target, status=status)
    result = json.loads(fuzzproto("report", "again-1", "--baseline", "run", "--json", status=1).stdout)
    assert [finding["known"] for finding in result["findings"]] == [True, False]
    assert "as a baseline" in refusal("report", "run", "--baseline", "session.yaml")


def test_the_python_api_fuzzes_reads_and_reproduces(ledger):
    command = [ledger, "{port}"]
    report = api.fuzz(session_file(*TALK), command, cases=300, seed=1, out="run", isolate=True)
    assert (report.cases, [finding.kind for finding in report.new_findings]) == (300, ["crash"] * 2)
    assert api.read_report("run") == report and api.read_report("run", baseline="run").new_findings == ()
    assert api.repro("run", command, finding=2) == report.findings[1:]
    assert (report.findings[0].folder / "repro.py").exists()
    with pytest.raises(api.JobError, match="needs a bound"):
        api.fuzz("session.yaml", command)


@pytest.mark.slow
def test_the_pytest_fixture_fails_a_users_test_on_a_finding(ledger):
    session_file(*TALK)
    Path("test_server.py").write_text(f"""
COMMAND = [{ledger!r}, "{{port}}"]

def test_campaign(fuzzproto):
    fuzzproto.fuzz("session.yaml", COMMAND, cases=300, out="run")

def test_regressions(fuzzproto):
    fuzzproto.repro("run", COMMAND)

def test_nothing_new(fuzzproto):
    fuzzproto.fuzz("session.yaml", COMMAND, cases=300, baseline="run")
""")
    output = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True).stdout
    assert "2 failed, 1 passed" in output and "crashes from 195 bytes" in output
