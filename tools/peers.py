"""Real servers, set up in a scratch folder, for the tests, the benchmark and the example captures."""

import subprocess
from pathlib import Path
from typing import NamedTuple

IKE_PSK = "correct horse"
CAPTURES = Path(__file__).resolve().parent.parent / "captures"


class Peer(NamedTuple):
    capture: Path
    url: str
    command: list[str]

    def arguments(self) -> list[str]:
        """What follows the input in a fuzzproto command."""
        return ["--target", self.url, "--isolate", "--", *self.command]


def certificate(folder: Path, name: str) -> Path:
    """A self-signed certificate, with its key in the same file."""
    path = folder / f"{name}.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout - -out -"
    made = subprocess.run([*request.split(), "-subj", f"/CN={name}"], check=True, capture_output=True)
    path.write_bytes(made.stdout)
    return path


def lighttpd(folder: Path, tls: bool = False, extra: str = "") -> Peer:
    root = folder / "www"
    root.mkdir(exist_ok=True)
    (root / "index.html").write_text("<h1>It works</h1>\n")
    (root / "notes.txt").write_text("one\ntwo\nthree\nfour\n")
    settings = [
        f'server.document-root = "{root}"',
        'server.bind = "127.0.0.1"',
        "server.port = env.FUZZPROTO_PORT",
        'index-file.names = ("index.html")',
        'mimetype.assign = (".html" => "text/html", ".txt" => "text/plain")',
    ]
    if tls:
        pem = certificate(folder, "localhost")
        settings += ['server.modules = ("mod_openssl")', 'ssl.engine = "enable"', f'ssl.pemfile = "{pem}"']
    config = folder / "lighttpd.conf"
    config.write_text("\n".join([*settings, extra, ""]))
    url = ("tls" if tls else "tcp") + "://127.0.0.1:{port}"
    return Peer(CAPTURES / "http.pcap", url, ["lighttpd", "-D", "-f", str(config)])


def mosquitto(folder: Path) -> Peer:
    config = folder / "mosquitto.conf"
    # Inside a user namespace we are root, and there is no other user to become.
    config.write_text("user root\nallow_anonymous true\nlog_dest none\n")
    return Peer(CAPTURES / "mqtt.pcap", "tcp://127.0.0.1:{port}", ["mosquitto", "-c", str(config), "-p", "{port}"])


def vsftpd(folder: Path, tls: bool = False) -> Peer:
    """Anyone may store files in folder/ftp. With `tls`, it refuses all that is not encrypted."""
    (root := folder / "ftp").mkdir(exist_ok=True)
    settings = (
        "listen=YES listen_address=127.0.0.1 run_as_launching_user=YES seccomp_sandbox=NO isolate=NO "
        "isolate_network=NO anonymous_enable=YES write_enable=YES anon_upload_enable=YES "
        f"anon_other_write_enable=YES anon_umask=022 anon_root={root} delay_failed_login=0 max_per_ip=0 max_clients=0"
    )
    if tls:
        settings += (
            f" ssl_enable=YES rsa_cert_file={certificate(folder, 'localhost')} allow_anon_ssl=YES ssl_ciphers=HIGH"
            " force_anon_logins_ssl=YES force_anon_data_ssl=YES"
        )
    (config := folder / "vsftpd.conf").write_text("\n".join([*settings.split(), ""]))
    return Peer(Path(), "tcp://127.0.0.1:{port}", ["vsftpd", str(config), "-olisten_port={port}"])


def dnsmasq(folder: Path) -> Peer:
    options = (
        "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --bind-interfaces --listen-address=127.0.0.1 "
        "--port={port} --local=/test/ --host-record=printer.office.test,192.0.2.7 --txt-record=office.test,hello "
        "--mx-host=office.test,printer.office.test"
    )
    return Peer(CAPTURES / "dns.pcap", "udp://127.0.0.1:{port}", ["dnsmasq", *options.split()])


def charon(
    folder: Path, proposal: str = "default", settings: str = "dos_protection = no", childless: str = "allow"
) -> Peer:
    """strongSwan, with the pre-shared key IKE_PSK. It gets a /run of its own, for its fixed pid file."""
    (folder / "swanctl.conf").write_text(
        f"""connections {{ fuzz {{
            version = 2
            mobike = no
            childless = {childless}
            proposals = {proposal}
            local {{ auth = psk \n id = server }}
            remote {{ auth = psk }}
            children {{ net {{ esp_proposals = aes128-sha256 }} }}
        }} }}
        secrets {{ ike {{ secret = "{IKE_PSK}" }} }}
        """
    )
    plugins = "random nonce aes sha1 sha2 hmac kdf gcm openssl x509 pem kernel-netlink socket-default vici"
    (folder / "strongswan.conf").write_text(
        f"""charon {{
            load = {plugins}
            threads = 8
            {settings}
            start-scripts {{ load = swanctl --load-all --file {folder}/swanctl.conf }}
            filelog {{ log {{ path = {folder}/charon.log \n default = 1 \n enc = 2 \n flush_line = yes
                time_format = %s \n time_add_ms = yes }} }}
            plugins {{ vici {{ socket = unix://{folder}/vici }} }}
        }}
        swanctl {{ load = random \n socket = unix://{folder}/vici }}
        """
    )
    start = 'mount -t tmpfs tmpfs /run && STRONGSWAN_CONF="$0" exec /usr/lib/ipsec/charon'
    return Peer(Path("ikev2"), "udp://127.0.0.1:500", ["unshare", "-m", "sh", "-c", start, f"{folder}/strongswan.conf"])
