"""dnsmasq, built from Debian's source with AFL++'s compiler. The build is kept in build/."""

import re
import tempfile
from pathlib import Path

import peers
from benchmark.runs import output

BUILD = Path(__file__).resolve().parents[2] / "build"
_PROGRAM = BUILD / "dnsmasq"
# A record of each kind that dnsmasq serves, a zone of its own, and the filters that its example file suggests.
_OFFICE = """
    --domain-needed --bogus-priv --filterwin2k --selfmx
    --host-record=files.office.test,192.0.2.8,2001:db8::8 --cname=www.office.test,files.office.test
    --srv-host=_ldap._tcp.office.test,files.office.test,389 --ptr-record=_http._tcp.office.test,files.office.test
    --naptr-record=phone.office.test,1,2,u,E2U+sip,,files.office.test --caa-record=office.test,0,issue,ca.test
    --interface-name=gateway.office.test,lo --address=/ads.example/0.0.0.0 --synth-domain=pool.test,198.51.100.0/24,pc-
    --auth-server=ns.lab.test --auth-zone=lab.test,203.0.113.0/24 --host-record=bench.lab.test,203.0.113.5
"""


def dnsmasq(folder: Path) -> peers.Peer:
    """With only the three records that the capture asks for, blind mutation soon reaches all that there is to reach."""
    if not _PROGRAM.exists():
        with tempfile.TemporaryDirectory() as scratch:
            source = _source("dnsmasq", Path(scratch))
            output("make", "-j2", "CC=afl-cc", folder=source)
            BUILD.mkdir(exist_ok=True)
            _PROGRAM.write_bytes((source / "src" / "dnsmasq").read_bytes())
            _PROGRAM.chmod(0o755)
    peer = peers.dnsmasq(folder)
    return peer._replace(command=[str(_PROGRAM), *peer.command[1:], *_OFFICE.split()])


def _source(package: str, folder: Path) -> Path:
    """From the machine's own mirrors, without a change to its apt settings."""
    parts, lists = folder / "sources", folder / "lists"
    parts.mkdir()
    lists.mkdir()
    for path in (*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").iterdir()):
        (parts / path.name).write_text(re.sub(r"(?m)^(Types: )?deb(?=\s)", r"\1deb-src", path.read_text()))
    settings = (
        "Etc::sourcelist=/dev/null",
        f"Etc::sourceparts={parts}",
        f"State::lists={lists}",
        "Cache::pkgcache=",
        "Cache::srcpkgcache=",
    )
    apt = ["apt-get", *(f"-oDir::{setting}" for setting in settings)]
    output(*apt, "update", folder=folder)
    output(*apt, "source", package, folder=folder)
    return next(folder.glob(f"{package}-*/"))


if __name__ == "__main__":  # before the benchmark enters a network from which no mirror can be reached
    dnsmasq(Path())
