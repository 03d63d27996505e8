"""net-snmp's agent and trap receiver, set up in a scratch folder, and the commands that talk to them."""

from pathlib import Path
from typing import NamedTuple

from peers import Peer

PASSWORD, PRIVACY_PASSWORD = "maple syrup", "golden syrup"
SYSTEM = "1.3.6.1.2.1.1"
LOCATION = f"{SYSTEM}.6.0"
TRAP_ENGINE = "0x8000000001020304"


class SnmpUser(NamedTuple):
    name: str
    auth: str = ""
    priv: str = ""
    password: str = PASSWORD
    privacy_password: str = PRIVACY_PASSWORD

    def definition(self) -> str:
        auth = f' {self.auth} "{self.password}"' if self.auth else ""
        return self.name + auth + (f' {self.priv} "{self.privacy_password}"' if self.priv else "")

    def options(self) -> list[str]:
        level = "authPriv" if self.priv else "authNoPriv" if self.auth else "noAuthNoPriv"
        auth = ["-a", self.auth, "-A", self.password] if self.auth else []
        priv = ["-x", self.priv, "-X", self.privacy_password] if self.priv else []
        return ["-v3", "-l", level, "-u", self.name, *auth, *priv]


def on_scratch_state(folder: Path, *command: str) -> list[str]:
    """Any of net-snmp's programs, without the machine's MIBs, settings or state."""
    return ["env", "MIBS=", f"SNMPCONFPATH={folder}/none", f"SNMP_PERSISTENT_DIR={folder}/state", *command]


def snmpd(folder: Path, *users: SnmpUser, logging: str = "", transport: str = "udp") -> Peer:
    """It has a new engine id at each start. Only the system group can be written, and its values act on nothing."""
    settings = [f"view system included {SYSTEM}", "rwcommunity private 127.0.0.1 -V system"]
    for user in users:
        settings += [f"createUser {user.definition()}", f"rwuser {user.name} noauth -V system"]
    (config := folder / "snmpd.conf").write_text("\n".join([*settings, "[snmp] noPersistentSave yes", ""]))
    command = f"snmpd -f -r -C -c {config} -I system_mib,sysORTable,vacm_conf,usmConf -A -Lf {folder}/snmpd.log"
    options = [*logging.split(), transport + ":127.0.0.1:{port}"]
    return Peer(Path(), transport + "://127.0.0.1:{port}", on_scratch_state(folder, *command.split(), *options))


def snmptrapd(folder: Path, user: SnmpUser) -> Peer:
    """It only logs. Traps must come from TRAP_ENGINE."""
    settings = [f"createUser {user.definition()}", f"createUser -e {TRAP_ENGINE} {user.definition()}"]
    settings += [f"authUser log {user.name}", "[snmp] noPersistentSave yes", ""]
    (config := folder / "snmptrapd.conf").write_text("\n".join(settings))
    command = f"snmptrapd -f -n -X -C -c {config} -A -Lf {folder}/snmptrapd.log udp:127.0.0.1:{{port}}"
    return Peer(Path(), "udp://127.0.0.1:{port}", on_scratch_state(folder, *command.split()))
