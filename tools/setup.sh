# Sourced by the other tools: goes to the checkout's root, and defines how to install what they need.
set -eu
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH:/usr/sbin:/sbin
export PYTHONPATH="$PWD/tools" PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONDONTWRITEBYTECODE # or each of the hundreds of commands that the tests run compiles the package anew

# Installs the Debian packages that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "No apt-get here. Make sure that you have the equivalents of: $*" >&2
        return
    fi
    missing=
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing$missing" >&2
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
}

need_venv() {
    [ ! -x .venv/bin/pip ] || return 0
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fuzzproto needs Python 3.11 or later")'
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    python3 -m venv .venv
}

# Installs fuzzproto into .venv, with the extras given as in '[dev]'.
need_fuzzproto() {
    stamp=".venv/installed${1:-}"
    ! cmp -s setup.cfg "$stamp" || return 0
    need_venv
    echo "Installing fuzzproto${1:-} into .venv" >&2
    .venv/bin/pip install -q -e ".${1:-}"
    cp setup.cfg "$stamp"
}

need_peers() {
    need_packages iproute2 procps gcc libc6-dev openssl lighttpd lighttpd-mod-openssl mosquitto dnsmasq-base \
        curl busybox mosquitto-clients tshark libpcap0.8 gdb afl++ libclang-rt-dev llvm make chromium chromium-driver \
        strongswan-charon strongswan-swanctl libstrongswan-standard-plugins libcoap3-bin socat gnutls-bin vsftpd \
        nghttp2-client nghttp2-server snmp snmpd snmptrapd bubblewrap dropbear-bin openssh-client
}

# These take too long to install for the quick run.
need_slow_peers() {
    need_packages postgresql redis-server dovecot-imapd libwrap0 golang-go
    need_sshd
}

# Unpacks OpenSSH's server into .venv, since installing its package would start a service.
need_sshd() {
    if [ ! -x .venv/openssh/usr/sbin/sshd ] && command -v apt-get >/dev/null; then
        mkdir -p .venv/openssh
        (cd .venv/openssh && apt-get download -qq openssh-server && dpkg -x ./*.deb . && rm ./*.deb)
    fi
}
