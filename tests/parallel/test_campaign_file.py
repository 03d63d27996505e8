from pathlib import Path

import pytest

from fuzzproto.errors import JobError
from fuzzproto.parallel.campaign.file import read_campaign

PLAIN = "version: 1\ninputs: talk.pcap\ncommand: ./server {port}\ntime: 5\nengines: [guided]\n"


def read(folder, text):
    (folder / "team.yaml").write_bytes(text.encode())
    return read_campaign(folder / "team.yaml")


def test_experiments_inherit_what_stands_at_the_top(tmp_path):
    more = "experiments:\n- name: one\n- {name: two, time: 9, engines: [{engine: random, count: 2}, radamsa]}\n"
    one, two = read(tmp_path, "\ufeff" + (PLAIN + more).replace("\n", "\r\n")).experiments
    assert (one.seconds, two.seconds) == (5, 9) and Path(two.inputs[0]) == tmp_path / "talk.pcap"
    assert [instance.name for instance in two.engines] == ["random-1", "random-2", "radamsa"]


@pytest.mark.parametrize("command", ["./server {port}", "[./server, {port}]", '["./server", "{port}"]'])
def test_a_command_is_a_line_or_a_list(tmp_path, command):
    (experiment,) = read(tmp_path, PLAIN.replace("./server {port}", command)).experiments
    assert experiment.settings.command == ("./server", "{port}")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 1", "version: 2\nnovel: key", "upgrade fuzzproto"),
        ("time: 5\n", "", "'time' is missing"),
        ("time: 5", "time: 0", "line 4.*above zero"),
        ("[guided]", "[giuded]", "did you mean 'guided'"),
        ("[guided]", "[afl++]", "needs its 'harness'"),
        ("[guided]", "[{engine: guided, harness: x}]", "unknown key 'harness'"),
        ("time: 5", "time: 5\npolicy: all", "broadcast"),
        ("time: 5", "time: 5\nname: ../up", "folder's"),
        ("time: 5", "time: 5\nexperiments: [{name: a}, {name: A}]", "two experiments"),
        ("time: 5", "time: 5\ncluster: {scheduler: 'tcp://192.0.2.1:8786'}", "use tls://"),
        ("time: 5", "time: 5\ncluster: {scheduler: 'tls://192.0.2.1:8786'}", "'ca' is missing"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, cause):
    with pytest.raises(JobError, match=cause):
        read(tmp_path, PLAIN.replace(old, new))
