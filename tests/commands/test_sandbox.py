"""Under --sandbox, nothing that the target writes is real, and each restart drops it."""

import ftplib
import os
import shutil
import subprocess
import sys
import tempfile
from io import BytesIO
from pathlib import Path

import pytest

import peers
from helpers import LEDGER_TALK, fixed, fuzz, refusal, report, session_file
from recorder import recording, serving

pytestmark = pytest.mark.usefixtures("network")
NOBODY = 65534
IS_ROOT = Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def recorded_ftp(server):
    urls = ("--listen", "tcp://127.0.0.1:2100", "--target", "tcp://127.0.0.1:2121")
    Path("ftp/old.txt").write_text("to be deleted")
    with serving(server.command, 2121), recording(*urls, "--out", "ftp.yaml", "--no-dissect"), ftplib.FTP() as client:
        client.connect("127.0.0.1", 2100)
        client.login()
        client.set_pasv(False)
        client.storbinary("STOR new.txt", BytesIO(b"uploaded"))
        client.delete("new.txt")
        client.quit()
    return "ftp.yaml"


def as_ordinary_user(folder):
    """The words before a command. Our Python may lie in a folder that only root can enter, so we open a copy."""
    if not IS_ROOT:
        return []
    for path in (folder, *folder.rglob("*")):
        os.chown(path, NOBODY, NOBODY)
    needed = (Path(sys.base_prefix, "bin"), Path(sys.prefix, "bin"), Path(__file__))
    closed = sorted({each for path in needed for each in path.resolve().parents if each.stat().st_mode & 5 != 5})
    steps = ["mount -t tmpfs none /run"]
    for number, each in enumerate(closed):
        if not set(each.parents) & set(closed):
            layers = f"lowerdir={each},upperdir=/run/up{number},workdir=/run/work{number}"
            steps += [f"mkdir /run/up{number} /run/work{number}", f"mount -t overlay none -o {layers} {each}"]
        steps.append(f"chmod o+rx {each}")  # in the overlay
    script = " && ".join([*steps, 'exec "$@"'])
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", f"HOME={folder}"]
    return ["unshare", "--mount", "sh", "-c", script, "-", *user]


@pytest.fixture
def folder(monkeypatch, request):
    """A working folder that any user can reach, beneath one that belongs to root."""
    path = Path(tempfile.mkdtemp(dir="/var/tmp"))
    request.addfinalizer(lambda: shutil.rmtree(path))
    monkeypatch.chdir(path)
    return path


@pytest.mark.parametrize("user", ["ours", "ordinary"])
def test_an_ftp_server_that_may_write_and_delete_leaves_the_real_folder_unchanged(user, folder):
    server = peers.vsftpd(folder)
    session, before = recorded_ftp(server), contents("ftp")
    cases = fixed('leg: 4, text: "PASS x\\r\\nDELE old.txt\\r\\n"')
    # The wrapper sees the scratch layer, and notes in a kept file what the server has done there.
    Path("seen").touch()
    wrapper = ["sh", "-c", '"$@" & while sleep 0.05; do echo ftp/* >>seen; done', "-", *server.command]
    words = [session, *cases, "--strategy", "library", "--cases", "300", "--sandbox", "--sandbox-keep", "seen"]
    prefix = as_ordinary_user(folder) if user == "ordinary" else []
    done = subprocess.run([*prefix, "fuzzproto", "fuzz", *words, "--out", "run", "--", *wrapper], capture_output=True)
    assert done.returncode == 0, done
    last = Path("seen").read_text(errors="replace").splitlines()[-1].split()
    assert len(last) > 1 and "ftp/old.txt" not in last
    assert contents("ftp") == before and sorted(Path("ftp").iterdir()) == [Path("ftp/old.txt")]


def test_a_restart_drops_the_writes_and_a_crash_still_has_its_stack(ledger):
    wrapper = ["sh", "-c", 'test ! -e started && touch started && echo up >>log && exec "$@"', "-", ledger]
    crash = fixed('leg: 2, text: "!first\\n"')
    words = [session_file(*LEDGER_TALK), *crash, "--sandbox", "--log", "log", "--", *wrapper, "{port}", "plain"]
    findings = fuzz(*words, status=1)["findings"]
    assert findings and all(finding["stack"] for finding in findings)
    assert not Path("started").exists() and Path("log").read_text().count("up") > 2


@pytest.mark.slow
def test_a_server_that_changes_its_user_works():
    Path.cwd().chmod(0o755)
    server = peers.mosquitto(Path.cwd())
    if IS_ROOT:
        Path("mosquitto.conf").write_text("user nobody\nallow_anonymous true\nlog_dest none\n")
    result = fuzz(server.capture, "--cases", 6000, "--sandbox", "--", *server.command, status=0)
    assert result["outcomes"]["succeeded"] and {"traversal", "injection"} <= set(result["checks"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--sandbox", "--target", "tcp://127.0.0.1:1"], "give its command after --"),
        (["--sandbox-keep", ".", "--", "true", "{port}"], "does nothing without --sandbox"),
        (["--sandbox", "--sandbox-keep", "missing", "--", "true", "{port}"], "create it first"),
        (["--sandbox", "--target", "unix://app.sock", "--", "true"], "add --sandbox-keep"),
        (["--isolate", "--compare", "tcp://127.0.0.1:1", "--", "true", "{port}"], "give --compare its command"),
        (["--compare", "other", "--", "true", "{port}"], "Put {port} in --compare"),
    ],
)
def test_settings_that_cannot_work_are_refused(words, message):
    assert message in refusal("fuzz", session_file(*LEDGER_TALK), *words)


@pytest.mark.slow
def test_a_crash_has_its_whole_stack_without_root_too(ledger, folder):
    shutil.copy(ledger, "ledger")
    words = [session_file(*LEDGER_TALK), *fixed('leg: 2, text: "!first\\n"'), "--sandbox", "--out", "run"]
    subprocess.run([*as_ordinary_user(folder), "fuzzproto", "fuzz", *words, "--", "./ledger", "{port}", "plain"])
    (finding,) = report()["findings"]
    assert finding["stack"][-1]["function"] == "main" and "smashed" not in finding["signature"]
