"""What --web does in the commands that offer it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fuzzproto.api.runs import load_baseline
from fuzzproto.cli.console import say
from fuzzproto.config.settings import Settings
from fuzzproto.report.html import REFRESH_SECONDS
from fuzzproto.web.server import ReportServer
from fuzzproto.web.site import RunSite


@contextmanager
def served_during_run(folder: Path, settings: Settings) -> Iterator[str]:
    """Yields the URL. A browser that is following the run still gets the final page."""
    with ReportServer(RunSite(folder, load_baseline(settings.baseline))) as server:
        yield server.url
        if server.last_visit and time.monotonic() - server.last_visit < 2 * REFRESH_SECONDS:
            with suppress(KeyboardInterrupt):
                time.sleep(2 * REFRESH_SECONDS)


def serve_until_interrupted(folder: Path, settings: Settings) -> None:
    with ReportServer(RunSite(folder, load_baseline(settings.baseline))) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        say("Open this in a browser. Ctrl-C stops it.")
        while True:
            time.sleep(3600)
