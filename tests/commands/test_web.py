"""Following a run in a browser."""

import http.client
import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from helpers import LEDGER_TALK as TALK
from helpers import among_harmless, eventually, fuzz, session_file

pytestmark = pytest.mark.usefixtures("network")
MARKUP = "<script>document.title='owned'</script><img src=x onerror=alert(1)>"


def get(url, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=20)
    try:
        connection.request("GET", f"{parts.path}?{parts.query}", headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def test_a_browser_follows_a_live_run_and_opens_a_finding_and_a_case(ledger, browser, background):
    def text(selector):
        return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    cases = among_harmless(MARKUP, *["hello"] * 40, "!first", after=2000)
    words = [session_file(*TALK), *cases, "--rate", 15, "--web", "--out", "run", "--label", MARKUP]
    run = background("fuzzproto", "fuzz", *words, "--", ledger, "{port}", stderr=subprocess.PIPE, text=True)
    url = next(found[0] for line in run.stderr if (found := re.search(r"http://\S+", line)))
    browser.get(url)
    assert "It is running" in text("#verdict") and MARKUP in text("h1")
    eventually(lambda: text("#finding-2"), 60)  # the page reloads itself
    assert "failed" in text("#verdict") and not browser.find_elements("css selector", "script, img")
    assert get(url + "findings/1/report.md")[0] == 200 and "repro.py" in text("#finding-1 .links")

    browser.get(url + "case?number=4")
    assert MARKUP in text("body") and browser.title == "fuzzproto: case 4"
    links = [link.get_attribute("href") for link in browser.find_elements("css selector", "a[href$='.bin']")]
    assert get(links[0]) == (200, f"{MARKUP}\n".encode())

    browser.get(url)
    run.send_signal(signal.SIGINT)
    eventually(lambda: "it was interrupted" in text("#verdict"))
    assert run.wait(30) == 1


def test_only_its_own_url_is_served_and_the_run_stays_as_it_was(ledger, background):
    def files():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    fuzz(session_file(*TALK), *among_harmless("!first"), "--", ledger, "{port}", status=1)
    before = files()
    server = background("fuzzproto", "report", "run", "--web", stdout=subprocess.PIPE, text=True)
    url = server.stdout.readline().strip()
    root = f"http://{urlsplit(url).netloc}/"
    assert url.startswith("http://127.0.0.1:") and b"finding-1" in get(url)[1]
    assert get(url + "findings/1/repro.py") == (200, before[Path("run/findings/1/repro.py")])
    assert get(url, Host="localhost:8000")[0] == 200
    for refused in (get(root), get(url[:-2] + "/"), get(root + "%ff/"), get(url, Host="127.0.0.1.example.test")):
        assert refused[0] == 403 and b"ledger" not in refused[1]
    for path in ("run.db", "../run.db", "findings/1/..%2f..%2frun.db", "findings/9/report.md", "case?number=0", "case"):
        assert get(url + path)[0] == 404
    server.send_signal(signal.SIGINT)
    assert server.wait(10) == 0 and files() == before
