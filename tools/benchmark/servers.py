"""The set-ups of the servers that are built from source. Each takes its program, and a scratch folder."""

import grp
import pwd
import subprocess
from collections.abc import Callable
from pathlib import Path

import peers
import scram_peers
from benchmark.builds import AFL, built

CAPTURES = Path(__file__).with_name("captures")
NOBODY = 65534  # the user whom the servers take themselves to be
FTP_PORT, PASSWORD = 2121, "example"
# A record of each kind that dnsmasq serves, a zone of its own, and the filters that its example file suggests.
_OFFICE = """
    --domain-needed --bogus-priv --filterwin2k --selfmx
    --host-record=files.office.test,192.0.2.8,2001:db8::8 --cname=www.office.test,files.office.test
    --srv-host=_ldap._tcp.office.test,files.office.test,389 --ptr-record=_http._tcp.office.test,files.office.test
    --naptr-record=phone.office.test,1,2,u,E2U+sip,,files.office.test --caa-record=office.test,0,issue,ca.test
    --interface-name=gateway.office.test,lo --address=/ads.example/0.0.0.0 --synth-domain=pool.test,198.51.100.0/24,pc-
    --auth-server=ns.lab.test --auth-zone=lab.test,203.0.113.0/24 --host-record=bench.lab.test,203.0.113.5
"""


def dnsmasq(program: Path, folder: Path) -> peers.Peer:
    """With only the three records that the capture asks for, blind mutation soon reaches all that there is to reach."""
    peer = peers.dnsmasq(folder)
    return peer._replace(command=[str(program), *peer.command[1:], *_OFFICE.split()])


def afl_dnsmasq(folder: Path) -> peers.Peer:
    return dnsmasq(built("dnsmasq", AFL), folder)


def mosquitto(program: Path, folder: Path) -> peers.Peer:
    peer = peers.mosquitto(folder)
    return peer._replace(capture=CAPTURES / "mqtt.pcap", command=[str(program), *peer.command[1:]])


def proftpd(program: Path, folder: Path) -> peers.Peer:
    (home := folder / "home").mkdir()
    (home / "notes.txt").write_text("one\ntwo\n")
    hashed = subprocess.check_output(["openssl", "passwd", "-1", PASSWORD], text=True).strip()
    (accounts := folder / "accounts").write_text(f"alice:{hashed}:{NOBODY}:{NOBODY}::{home}:/bin/sh\n")
    accounts.chmod(0o600)
    settings = f"""
        ServerType standalone
        User {pwd.getpwuid(NOBODY).pw_name}
        Group {grp.getgrgid(NOBODY).gr_name}
        DefaultAddress 127.0.0.1
        Port {FTP_PORT}
        UseIPv6 off
        UseReverseDNS off
        AuthOrder mod_auth_file.c
        AuthUserFile {accounts}
        RequireValidShell off
        AllowOverwrite on
        DelayEngine off
        WtmpLog off
        ScoreboardFile off
        PidFile {folder}/pid
    """
    (config := folder / "proftpd.conf").write_text(settings + "\n")
    command = [str(program), "--nodaemon", "--quiet", "--config", str(config)]
    return peers.Peer(CAPTURES / "ftp.pcap", f"tcp://127.0.0.1:{FTP_PORT}", command)


def exim(program: Path, folder: Path) -> peers.Peer:
    """It checks each message, and then discards it."""
    settings = f"""
        primary_hostname = mail.office.test
        spool_directory = {folder}/spool
        log_file_path = {folder}/%slog
        keep_environment =
        local_interfaces = 127.0.0.1
        queue_only
        smtp_accept_max = 0
        acl_smtp_rcpt = recipient
        acl_smtp_vrfy = accept
        acl_smtp_data = message
        begin acl
        recipient:
            accept domains = office.test
                verify = recipient
        message:
            require verify = header_syntax
            discard
        begin routers
        everyone:
            driver = accept
            transport = nowhere
        begin transports
        nowhere:
            driver = appendfile
            file = /dev/null
        begin authenticators
        plain:
            driver = plaintext
            public_name = PLAIN
            server_prompts = :
            server_condition = ${{if eq{{$auth3}}{{{PASSWORD}}}}}
    """
    (config := folder / "exim.conf").write_text(settings + "\n")
    command = [str(program), "-C", str(config), "-bdf", "-oX", "{port}"]
    return peers.Peer(CAPTURES / "smtp.pcap", "tcp://127.0.0.1:{port}", command)


def redis(folder: Path, tls: bool = False) -> peers.Peer:
    """Without the commands that write files, end the server, or make a client wait."""
    settings = ["bind 127.0.0.1", 'save ""', f"dir {folder}"]
    settings += [f'rename-command {name} ""' for name in ("CONFIG", "SAVE", "BGSAVE", "SHUTDOWN", "CLIENT")]
    if tls:
        pem = peers.certificate(folder, "localhost")
        settings += ["port 0", f"tls-cert-file {pem}", f"tls-key-file {pem}", "tls-auth-clients no"]
    (config := folder / "redis.conf").write_text("\n".join([*settings, ""]))
    command = ["redis-server", str(config), "--tls-port" if tls else "--port", "{port}"]
    return peers.Peer(CAPTURES / "redis.pcap", ("tls" if tls else "tcp") + "://127.0.0.1:{port}", command)


def postgres(folder: Path, method: str) -> peers.Peer:
    return scram_peers.postgres(folder / "postgres", method=method)._replace(
        capture=CAPTURES / f"postgres-{method}.pcap"
    )


STATEFUL: dict[str, Callable[[Path, Path], peers.Peer]] = {
    "proftpd": proftpd,
    "exim": exim,
    "mosquitto": mosquitto,
    "dnsmasq": dnsmasq,
}


def confined(folder: Path) -> list[str]:
    """What comes before a command, so that it is not root, and can write only to this folder."""
    options = f"--unshare-user --unshare-ipc --die-with-parent --uid {NOBODY} --gid {NOBODY} --dev /dev --tmpfs /tmp"
    return ["bwrap", "--ro-bind", "/", "/", "--bind", "/proc", "/proc", *options.split(), "--bind", *[str(folder)] * 2]
