"""Real servers with a SCRAM login, set up in a scratch folder."""

import os
import subprocess
from pathlib import Path

from peers import Peer, certificate

USER, PASSWORD = "app", "pencil-case"
_NOBODY = 65534
_INSIDE = "/mnt"  # where the server sees its folder, whose parents may be closed to it


def _confined(folder: Path) -> list[str]:
    """Gives the folder to an unprivileged user. Returns what runs a command as that user, in namespaces of its own."""
    if Path("/proc/self/uid_map").read_text().split()[2] == "1":  # root in name only, with no other user to become
        become = f"unshare --map-user={_NOBODY} --map-group={_NOBODY}"
    else:
        become = f"setpriv --reuid {_NOBODY} --regid {_NOBODY} --clear-groups --no-new-privs"
        for path in (folder, *folder.rglob("*")):
            os.chown(path, _NOBODY, _NOBODY)
    start = f'mount --bind "$0" {_INSIDE} && cd {_INSIDE} && exec {become} "$@"'
    return ["unshare", "--mount", "--ipc", "--uts", "sh", "-c", start, str(folder)]


def postgres(folder: Path, tls: bool = False, method: str = "scram-sha-256") -> Peer:
    """The one role that can log in has no privileges. Lines in folder/cluster/log begin with a process id."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
    folder.mkdir()
    certificate(folder, "localhost").chmod(0o600)
    confined, cluster = _confined(folder), ["-D", f"{_INSIDE}/cluster"]
    create = [
        f"{programs}/initdb",
        *cluster,
        *["--no-sync", "--no-locale", "-E", "UTF8", "-A", "reject", "-U", "owner"],
    ]
    subprocess.run([*confined, *create], check=True, capture_output=True)
    settings = (
        "listen_addresses='127.0.0.1' unix_socket_directories='' dynamic_shared_memory_type=mmap shared_buffers=16MB "
        "fsync=off autovacuum=off jit=off statement_timeout=500 temp_file_limit=16MB log_statement=all "
        f"log_connections=on log_line_prefix='%p|' ssl={tls} ssl_cert_file='../localhost.pem' "
        "ssl_key_file='../localhost.pem'"
    )
    (folder / "cluster/postgresql.conf").write_text("\n".join([*settings.split(), ""]))
    (folder / "cluster/pg_hba.conf").write_text(f"host shop {USER} 127.0.0.1/32 {method}\n")
    script = f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'\nCREATE DATABASE shop\n".encode()
    single = [f"{programs}/postgres", "--single", *cluster, "postgres"]
    subprocess.run([*confined, *single], input=script, check=True, capture_output=True)
    logged = ["sh", "-c", 'exec "$@" 2>>cluster/log', "sh", f"{programs}/postgres", *cluster, "-p", "{port}"]
    return Peer(Path(), "tcp://127.0.0.1:{port}", [*confined, *logged])


def dovecot(folder: Path) -> Peer:
    """IMAP, with SCRAM-SHA-1 and SCRAM-SHA-256. It logs to folder/log."""
    folder.mkdir()
    (folder / "users").write_text(f"{USER}:{{PLAIN}}{PASSWORD}\n")
    (folder / "dovecot.conf").write_text(
        f"""protocols = imap
        listen = 127.0.0.1
        ssl = no
        base_dir = {_INSIDE}/run
        state_dir = {_INSIDE}/state
        log_path = {_INSIDE}/log
        mail_location = maildir:{_INSIDE}/mail
        auth_mechanisms = scram-sha-1 scram-sha-256
        default_internal_user = nobody
        default_internal_group = nogroup
        default_login_user = nobody
        passdb {{\n driver = passwd-file\n args = {_INSIDE}/users\n }}
        userdb {{\n driver = static\n args = uid=nobody gid=nogroup home={_INSIDE}\n }}
        service anvil {{\n chroot =\n unix_listener anvil-auth-penalty {{\n mode = 0\n }}\n }}
        service imap-login {{\n chroot =\n inet_listener imap {{\n port = 1143\n }}\n }}
        """
    )
    return Peer(Path(), "tcp://127.0.0.1:1143", [*_confined(folder), "dovecot", "-F", "-c", f"{_INSIDE}/dovecot.conf"])
