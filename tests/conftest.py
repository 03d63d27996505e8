import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=400)
settings.load_profile("seeded")

TARGETS = Path(__file__).parent / "targets"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome = "failed"  # a skipped test hides a missing dependency
    return report


@pytest.fixture
def network(tmp_path, monkeypatch):
    """For tests that send traffic. They run in a scratch folder, and never on a real network."""
    if any(name == "eth0" or name.startswith(("en", "wl")) for _, name in socket.if_nameindex()):
        pytest.fail("network tests need a private namespace: run tools/test, or tools/private pytest")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def ledger(tmp_path_factory):
    return compiled(tmp_path_factory, "ledger")


@pytest.fixture(scope="session")
def sanitized_ledger(tmp_path_factory):
    return compiled(tmp_path_factory, "ledger", "-fsanitize=address,undefined")


@pytest.fixture(scope="session")
def lessee(tmp_path_factory):
    return compiled(tmp_path_factory, "lessee")


@pytest.fixture(scope="session")
def gauge(tmp_path_factory):
    return compiled(tmp_path_factory, "gauge")


@pytest.fixture(scope="session")
def filer(tmp_path_factory):
    return compiled(tmp_path_factory, "filer")


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    return compiled(tmp_path_factory, "vault")


@pytest.fixture(scope="session")
def counting_vault(tmp_path_factory):
    return compiled(tmp_path_factory, "vault", compiler="afl-cc")


def compiled(tmp_path_factory, name, *flags, compiler="cc"):
    program = tmp_path_factory.mktemp("built") / name
    subprocess.run([compiler, "-g", "-O0", "-w", "-pthread", *flags, "-o", program, TARGETS / f"{name}.c"], check=True)
    return str(program)


@pytest.fixture
def browser(tmp_path):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", f"--user-data-dir={tmp_path}/profile"):
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def background():
    """Starts commands that fuzzproto knows nothing of, and ends them with all their children."""
    started = []

    def start(*command, **options):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # if we ignore it, as under `&`, so would they
        started.append(subprocess.Popen(list(map(str, command)), start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with process:  # closes its pipes, and waits
            pass
