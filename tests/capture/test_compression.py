import bz2
import gzip
import lzma
import random
from io import BytesIO
from pathlib import Path

import lz4.frame
import pytest
import zstandard
from scapy.layers.inet import IP, UDP

from fuzzproto.api.inputs import InputOptions, read_input
from fuzzproto.capture import compression
from fuzzproto.errors import JobError
from helpers import fuzzproto, pcap

pytestmark = pytest.mark.usefixtures("network")  # for its scratch folder
HEADER = bytes(IP(src="10.0.0.1", dst="10.0.0.2", len=1028) / UDP(sport=40000, dport=7, len=1008))
CAPTURE = pcap([HEADER + random.Random(number).randbytes(1000) for number in range(300)], 101)


def turns(content, notes):
    Path("input").write_bytes(content)
    return len(read_input("input", notes.append, InputOptions())[0].source.turns)


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstandard, lz4.frame])
def test_joined_cut_and_damaged_files(module):
    first, second = module.compress(CAPTURE[:200_000]), module.compress(CAPTURE[200_000:])
    assert (turns(first + second, notes := []), notes) == (300, [])
    assert 100 < turns(first + second[:-5000], notes := []) < 300 and "cut off" in notes[0]
    for broken in (first[:20], first[:6] + b"\xff" * 200):
        with pytest.raises(JobError, match="compressed, but cut off or damaged"):
            turns(broken, [])


def test_standard_input():
    assert "10.0.0.2:7" in fuzzproto("show", "-", "--no-dissect", stdin=zstandard.compress(CAPTURE[:1068])).stdout


def test_expansion_is_limited(monkeypatch):
    monkeypatch.setattr(compression, "_FREE_EXPANSION", 1000)
    with pytest.raises(JobError, match="expands to more than 2,000 times"):
        compression.decompressed(BytesIO(zstandard.compress(bytes(5 << 20))), "input")[1].read()
