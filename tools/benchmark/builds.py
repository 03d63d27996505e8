"""Servers that are built from Debian's source, for fuzzing and for judging coverage. The builds are kept in build/."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from benchmark.runs import output

BUILD = Path(__file__).resolve().parents[2] / "build"


class Compiler(NamedTuple):
    name: str
    variables: Mapping[str, str]


class Recipe(NamedTuple):
    package: str
    commands: str  # for a shell, with the compiler in $CC
    program: str  # in the source's folder


AFL = Compiler("afl", {"CC": "afl-cc"})
AFL_ASAN = Compiler("afl-asan", {"CC": "afl-cc", "AFL_USE_ASAN": "1", "ASAN_OPTIONS": "detect_leaks=0"})
# The counters are mapped to their file, so that forked, killed and crashed processes count too.
_COUNTERS = "-fprofile-instr-generate -fcoverage-mapping -mllvm -runtime-counter-relocation"
LLVM_COV = Compiler("llvm-cov", {"CC": f"clang -Wno-unused-command-line-argument {_COUNTERS}"})

_EXIM_SETTINGS = (
    "BIN_DIRECTORY=/nonexistent CONFIGURE_FILE=/nonexistent/configure SPOOL_DIRECTORY=/nonexistent EXIM_USER=65534 "
    "EXIM_GROUP=65534 ROUTER_ACCEPT=yes TRANSPORT_APPENDFILE=yes LOOKUP_LSEARCH=yes AUTH_PLAINTEXT=yes DISABLE_TLS=yes "
    "DISABLE_DKIM=yes PCRE_LIBS=-lpcre2-8 USE_GDBM=yes DBMLIB=-lgdbm CFLAGS+=-w"
)
RECIPES = {
    "dnsmasq": Recipe("dnsmasq", 'make -j2 CC="$CC"', "src/dnsmasq"),
    "exim": Recipe(
        "exim4",
        f'mkdir -p Local && printf "%s\\n" {_EXIM_SETTINGS} "CC=$CC" >Local/Makefile && make -j2 build=exim',
        "build-exim/exim",
    ),
    "mosquitto": Recipe("mosquitto", 'make -j2 -C src mosquitto CC="$CC" WITH_TLS=no WITH_CJSON=no', "src/mosquitto"),
    # ASan has a stand-in for crypt(), so configure would leave the real one out. Without the tunable, the server
    # sleeps for 0.4 s after each connection, and the benchmark would measure little else.
    "proftpd": Recipe(
        "proftpd-dfsg",
        "./configure --disable-auth-pam --disable-cap LIBS=-lcrypt CPPFLAGS=-DPR_TUNABLE_EINTR_RETRY_INTERVAL=0 "
        "&& make -j2 proftpd",
        "proftpd",
    ),
}


def built(name: str, compiler: Compiler) -> Path:
    recipe, program = RECIPES[name], BUILD / compiler.name / name
    if not program.exists():
        with tempfile.TemporaryDirectory() as scratch:
            source = _source(recipe.package, Path(scratch))
            output("sh", "-c", recipe.commands, folder=source, variables=compiler.variables)
            program.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / recipe.program, program)
    return program


def _source(package: str, folder: Path) -> Path:
    """The newest version that the machine's own mirrors have, without a change to its apt settings."""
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
    options = [f"-oDir::{setting}" for setting in settings]
    output("apt-get", *options, "update", folder=folder)
    listed = re.findall(r"(?m)^Version: (\S+)", output("apt-cache", *options, "showsrc", package, folder=folder))
    for wanted in (package, *(f"{package}={version}" for version in listed)):
        if not subprocess.run(["apt-get", *options, "source", wanted], cwd=folder, capture_output=True).returncode:
            return next(folder.glob(f"{package}-*/"))
    raise RuntimeError(f"no mirror has the source of {package}")


if __name__ == "__main__":  # before the benchmark enters a network from which no mirror can be reached
    built("dnsmasq", AFL)
    for each in RECIPES:
        built(each, AFL_ASAN)
        built(each, LLVM_COV)
