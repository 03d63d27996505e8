"""The session files, runs, campaigns and baseline of a release are still good for all that they were."""

import json
from pathlib import Path

import pytest

import fuzzproto as api
from compatibility import RELEASES, differences, load, variant
from helpers import fixed, fuzzproto, refusal, report

pytestmark = pytest.mark.usefixtures("unpacked")
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
QUICK_OUTPUTS = (
    *("report-fuzz", "report-serve", "report-killed", "report-campaign", "report-trials", "report-baseline"),
    *("show-frames", "case-fuzz", "case-serve", "at-blind", "analyze-serve"),
)


def runs(names, quick=()):
    variants = [variant(release, name, name, quick=name in quick) for release in RELEASES for name in names.split()]
    return pytest.mark.parametrize(("release", "name"), variants)


def recorded(release, name):
    """The command that made a run, the words that reach its target, and the report that the release gave."""
    run = load(release / "runs.json")[name]
    return run["job"], run["target"], load(release / f"printed/report-{name}.json")["json"]


def identities(summary):
    return [(finding["id"], finding["kind"], finding["signature"]) for finding in summary["findings"]]


def functions(summary):
    """Where each finding is, without the lines."""
    return [(each["kind"], [frame["function"] for frame in each["stack"][:3]]) for each in summary["findings"]]


def cases_of(heuristic, summary):
    return sum(row["cases"] for row in summary["heuristics"] if row["name"] == heuristic)


def described(name, number):
    return json.loads(fuzzproto("report", name, "--case", number, "--json", status=0).stdout)


def assert_cases_are_described_as_before(release, name):
    for path in release.glob(f"printed/case-{name}.json"):
        printed = load(path)
        assert not differences(printed["json"], json.loads(fuzzproto(*printed["words"], status=0).stdout))


@pytest.mark.parametrize(
    ("release", "path"),
    [
        variant(release, path.stem, path, quick=path.stem in QUICK_OUTPUTS)
        for release in RELEASES
        for path in sorted((release / "printed").iterdir())
    ],
)
def test_the_same_json_is_printed(path):
    printed = load(path)
    assert not differences(printed["json"], json.loads(fuzzproto(*printed["words"], status=printed["status"]).stdout))


@runs("fuzz serve killed campaign", quick=("fuzz", "serve", "killed", "campaign"))
def test_python_reads_the_same_report(release, name):
    _, _, before = recorded(release, name)
    now = api.read_report(name)
    assert (now.cases, now.seed, round(now.seconds, 6)) == (before["cases"], before["seed"], before["seconds"])
    for group in ("findings", "unconfirmed"):
        for key in ("id", "kind", "signature", "cause", "output"):
            assert [getattr(each, key) for each in getattr(now, group)] == [each[key] for each in before[group]]


@runs("fuzz limits health calls grammar serve killed campaign")
def test_every_form_of_report_is_written(release, name):
    _, _, before = recorded(release, name)
    fuzzproto("report", name, "--html", "page.html", "--junit", "junit.xml", "--sarif", "results.sarif", status=1)
    assert len(load(Path("results.sarif"))["runs"][0]["results"]) >= len(before["findings"])
    assert Path("junit.xml").read_text().count("<failure") == len(before["findings"])
    text, page = fuzzproto("report", name, status=1).stdout, Path("page.html").read_text()
    assert all(each["signature"].split()[0] in shown for each in before["findings"] for shown in (text, page))


@each_release
def test_a_session_file_is_replayed():
    fuzzproto("replay", "sessions/ledger.yaml", "--", "./ledger", "{port}", status=0)


@runs("fuzz sequence limits health calls solved grammar serve killed campaign trials", quick=("fuzz", "serve"))
def test_every_finding_comes_back(release, name):
    _, target, before = recorded(release, name)
    count, told = len(before["findings"]), fuzzproto("repro", name, *target, status=1).stdout
    assert count == 1 or f"{count} of {count}" in told


@pytest.mark.slow
@each_release
def test_a_finding_comes_back_as_what_it_was(release):
    _, _, before = recorded(release, "fuzz")
    came_back = api.repro("fuzz", ["./ledger", "{port}"])
    assert [(each.id, each.kind, each.signature) for each in came_back] == identities(before)


@pytest.mark.slow
@each_release
def test_a_finding_does_not_come_back_once_it_is_fixed():
    fuzzproto("repro", "calls", "--", "./vault", "{port}", "mended", status=0)


@pytest.mark.slow
@each_release
def test_an_unconfirmed_finding_is_played_on_request(release):
    _, target, before = recorded(release, "fuzz")
    (unconfirmed,) = before["unconfirmed"]
    fuzzproto("repro", "fuzz", unconfirmed["id"], *target, status=0)
    Path("once").touch()
    fuzzproto("repro", "fuzz", unconfirmed["id"], *target, status=1)


@each_release
def test_a_finding_of_a_health_check_is_not_taken_for_fixed_without_one(release):
    _, target, _ = recorded(release, "health")
    assert "--health" in refusal("repro", "health", *target[target.index("--") :])


@pytest.mark.slow
@each_release
def test_triage_reduces_what_a_killed_run_left(release):
    _, target, before = recorded(release, "killed")
    fuzzproto("triage", "killed", *target, status=1)
    after = report("killed")
    assert [each["reduced"] for summary in (before, after) for each in summary["findings"]] == [False, True]
    assert functions(after) == functions(before)


@runs("fuzz calls solved grammar serve killed", quick=("fuzz",))
def test_a_run_is_resumed(release, name):
    job, target, before = recorded(release, name)
    total = before["cases"] + 300
    fuzzproto(job, "--out", name, "--resume", "--cases", total, *target, status=1)
    after = report(name)
    assert (after["cases"], after["ended"], after["started"]) == (total, "cases", before["started"])
    assert after["feedback"]["kind"] == before["feedback"]["kind"]
    assert after["feedback"]["corpus"] >= before["feedback"]["corpus"]
    assert cases_of("corpus", after) > 0 or not before["feedback"]["corpus"]
    assert identities(after)[: len(before["findings"])] == identities(before)
    assert all(Path(name, "findings", str(each["id"]), "report.md").exists() for each in before["findings"])
    assert_cases_are_described_as_before(release, name)
    last = total + after["skipped"]
    assert described(name, last)["sent"][0]["number"] == last


@pytest.mark.slow
@each_release
def test_a_resumed_run_knows_its_findings_when_it_meets_them_again(release):
    job, target, before = recorded(release, "fuzz")
    fuzzproto(job, "--out", "fuzz", "--resume", "--cases", before["cases"] + 400, *target, status=1)
    after = report("fuzz")
    assert identities(after) == identities(before)
    assert sum(each["hits"] for each in after["findings"]) > sum(each["hits"] for each in before["findings"])


@runs("sequence health")
def test_an_exhausted_run_has_nothing_left(release, name):
    job, target, before = recorded(release, name)
    fuzzproto(job, "--out", name, "--resume", *target, status=1)
    after = report(name)
    assert (after["cases"], after["ended"], identities(after)) == (before["cases"], "exhausted", identities(before))


@runs("campaign trials")
def test_a_campaign_is_resumed(release, name):
    _, _, before = recorded(release, name)
    file = Path(f"{name}.yaml")
    file.write_text(file.read_text().replace("time: 3", "time: 6"))
    fuzzproto("campaign", file, "--out", name, "--resume", status=1, timeout=200)
    after = report(name)
    assert after["cases"] > before["cases"] and identities(after) == identities(before)
    for then, now in zip(before.get("engines", ()), after.get("engines", ()), strict=True):
        assert now["name"] == then["name"] and now["cases"] >= then["cases"]
    assert_cases_are_described_as_before(release, name)


@runs("fuzz serve grammar campaign", quick=("fuzz",))
def test_a_run_seeds_a_new_one(release, name):
    job, target, before = recorded(release, name)
    fuzzproto("fuzz" if job == "campaign" else job, name, "--out", "run", "--seed", 2, "--cases", 400, *target)
    after = report()
    assert after["cases"] == 400 and cases_of("inherited", after) == before["feedback"]["corpus"] > 0
    assert not differences(before, report(name))


@pytest.mark.parametrize(
    ("release", "baseline"),
    [variant(release, name, name, quick=False) for release in RELEASES for name in ("baseline.json", "killed")],
)
def test_a_baseline_excuses_its_own_findings_and_no_others(baseline):
    cases = fixed('leg: 2, token: 2, text: "A", size: 300', 'leg: 2, text: "!first\\n"')
    words = ["sessions/ledger.yaml", *cases, "--baseline", baseline, "--out", "run", "--resume"]
    fuzzproto("fuzz", *words, "--cases", 1, "--", "./ledger", "{port}", status=0)
    fuzzproto("fuzz", *words, "--", "./ledger", "{port}", status=1)
    assert [finding.known for finding in api.read_report("run", baseline=baseline).findings] == [True, False]
