"""Only numeric addresses, and no socket is opened: the guard is tested without sending a packet."""

import pytest

from fuzzproto.errors import JobError
from fuzzproto.transport.registry import parse_url


@pytest.mark.parametrize("url", ["tcp://127.0.0.1:80", "udp://[::1]:53", "tls://a.lan:{port}", "unix:///run/a.sock"])
def test_urls(url):
    assert str(parse_url(url)) == url


@pytest.mark.parametrize(
    "url",
    ["127.0.0.1:80", "http://a:80", "tcp://a", "tcp://a:0", "tcp://a:70000", "tcp://::1:80", "tcp://a:80/x", "unix://"],
)
def test_bad_urls_show_a_good_one(url):
    with pytest.raises(JobError, match=r"tcp://127\.0\.0\.1:8080"):
        parse_url(url)


@pytest.mark.parametrize(
    "host", ["8.8.8.8", "134744072", "0x8.8.8.8", "[::ffff:8.8.8.8]", "[2606:4700::1]", "[2002:808:808::]"]
)
def test_a_public_address_needs_permission_however_it_is_written(host):
    transport = parse_url(f"tcp://{host}:80")
    with pytest.raises(JobError, match="--allow-public"):
        transport.resolved(allow_public=False)
    assert transport.resolved(allow_public=True).address


@pytest.mark.parametrize("host", ["127.0.0.1", "10.1.2.3", "192.168.0.9", "[::1]", "[fd00::1]"])
def test_a_private_address_does_not(host):
    assert parse_url(f"tcp://{host}:80").resolved(allow_public=False).address == host.strip("[]")
