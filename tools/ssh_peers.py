"""Real SSH servers for the tests. Each runs without privileges in a read-only scratch root, with one account there."""

import shutil
import subprocess
import sys
from pathlib import Path

from peers import Peer

USER, PASSWORD = "scratch-user", "correct-horse"
_ID = 4242
_FORCED_COMMAND = "/usr/bin/cat"
_ASYNCSSH = Path(__file__).resolve().parent.parent / "tests" / "targets" / "shell_host.py"


def key_pair(path: Path, kind: str = "ed25519", *options: str) -> Path:
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", path, *options], check=True)
    return path


def _etc(folder: Path) -> Path:
    """The server's /etc, which is also the account's home. The keys in folder/*.pub may log in."""
    (etc := folder / "etc").mkdir(exist_ok=True)
    (etc / ".ssh").mkdir(exist_ok=True)
    (etc / ".ssh" / "authorized_keys").write_text("".join(path.read_text() for path in folder.glob("*.pub")))
    hashing = ["openssl", "passwd", "-6", "-salt", "rounds=1000$scratch", PASSWORD]
    hashed = subprocess.run(hashing, check=True, capture_output=True, text=True).stdout.strip()
    (etc / "passwd").write_text(f"{USER}:{hashed}:{_ID}:{_ID}::/etc:/bin/sh\n")
    (etc / "group").write_text(f"{USER}:x:{_ID}:\n")
    return etc


def _confined(folder: Path, command: str, *readable: Path) -> Peer:
    """Its log is folder/logs/log. The network namespace comes from --isolate, or from tools/private."""
    (logs := folder / "logs").mkdir(exist_ok=True)
    words = f"bwrap --unshare-user --uid {_ID} --gid {_ID} --cap-drop ALL --unshare-pid --unshare-ipc".split()
    words += ["--die-with-parent", "--clearenv", "--dev", "/dev", "--tmpfs", "/tmp"]
    words += ["--ro-bind", str(folder / "etc"), "/etc"]
    for path in ("/usr", "/bin", "/lib", "/lib64", *map(str, readable)):
        words += ["--ro-bind-try", path, path]
    words += ["--bind", str(logs), "/logs", "--remount-ro", "/", "--chdir", "/"]
    return Peer(Path("ssh"), "tcp://127.0.0.1:{port}", [*words, "/bin/sh", "-c", f"exec {command}"])


def openssh(folder: Path, host_key: str = "ed25519", settings: str = "") -> Peer:
    """tools/accept unpacks sshd into .venv, since installing its package would start a service."""
    etc, sshd = _etc(folder), Path(sys.prefix, "openssh/usr/sbin/sshd")
    key_pair(etc / "host_key", host_key)
    (etc / "sshd_config").write_text(
        f"""{settings}
        HostKey /etc/host_key
        ListenAddress 127.0.0.1
        PidFile none
        LogLevel DEBUG1
        StrictModes no
        MaxStartups 1000
        DisableForwarding yes
        AcceptEnv LANG
        Subsystem sftp {_FORCED_COMMAND}
        ForceCommand {_FORCED_COMMAND}
        """
    )
    return _confined(folder, f"{sshd} -D -e -f /etc/sshd_config -p {{port}} 2>>/logs/log", sshd)


def dropbear(folder: Path, host_key: str = "ed25519") -> Peer:
    subprocess.run(["dropbearkey", "-t", host_key, "-f", _etc(folder) / "host_key"], check=True, capture_output=True)
    options = f"-F -E -j -k -r /etc/host_key -P /logs/pid -c {_FORCED_COMMAND} -p 127.0.0.1:{{port}}"
    return _confined(folder, f"{shutil.which('dropbear')} {options} 2>>/logs/log")


def asyncssh(folder: Path, host_key: str = "ed25519", flags: str = "") -> Peer:
    """It runs no command at all. See its file for the flags."""
    key_pair(_etc(folder) / "host_key", host_key)
    (folder / "etc" / "login").write_text(f"{USER} {PASSWORD}")
    python = (Path(sys.prefix), Path(sys.base_prefix))
    return _confined(folder, f"{sys.executable} {_ASYNCSSH} {{port}} {flags}", _ASYNCSSH, *python)
