"""The sharing policies, compared on dnsmasq."""

from pathlib import Path

from benchmark import servers
from benchmark.runs import campaigned
from fuzzproto.parallel.campaign.policies import POLICIES

_REPEATS, _SECONDS = 5, 20
_ENGINES = ["guided", "guided", "radamsa"]


def measure(folder: Path) -> bool:
    peer, experiments = servers.afl_dnsmasq(folder), [{"name": name, "policy": name} for name in POLICIES]
    target = {"inputs": str(peer.capture), "command": peer.command}
    report = campaigned(folder, **target, time=_SECONDS, repeats=_REPEATS, engines=_ENGINES, experiments=experiments)
    print(f"Edges of dnsmasq that {', '.join(_ENGINES)} cover together in {_SECONDS} s, in {_REPEATS} runs:")
    for each in report["experiments"]:
        print("  {:14} median {median:,}   from {low:,} to {high:,}".format(each["name"], **each["reached"]))
    for test in report["tests"]:
        print("  {first} against {second}: wins {effect:.0%}, p = {p:.3f}".format(**test))
    return all(len(each["runs"]) == _REPEATS for each in report["experiments"])
