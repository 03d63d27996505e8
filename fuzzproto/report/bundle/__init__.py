"""The files that let someone else reproduce a finding: a bug report, a script, a session file and a pcap."""

from fuzzproto.replay.recording import Recording
from fuzzproto.report.bundle.markdown import bug_report
from fuzzproto.report.bundle.pcap import pcap
from fuzzproto.report.bundle.script import script
from fuzzproto.report.bundle.session_file import session_file
from fuzzproto.session.model import needs_plugin
from fuzzproto.store.records import Finding, Run


def bundle(finding: Finding, run: Run) -> dict[str, bytes]:
    recording = Recording(run.sessions, run.side, run.setup.datagrams)
    standalone = {} if needs_plugin(run.sessions) else {"repro.py": script(finding, run, recording).encode()}
    return standalone | {
        "report.md": bug_report(finding, run).encode(),
        "session.yaml": session_file(finding, recording).encode(),
        "traffic.pcap": pcap(finding, run),
    }
