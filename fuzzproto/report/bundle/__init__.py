"""The files that let someone else reproduce a finding: a bug report, a script, a session file and a pcap."""

from fuzzproto.replay.recording import Recording
from fuzzproto.report.bundle.markdown import bug_report
from fuzzproto.report.bundle.pcap import pcap
from fuzzproto.report.bundle.script import script
from fuzzproto.report.bundle.session_file import session_file
from fuzzproto.report.finding_text import stands_alone
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord


def bundle(finding: FindingRecord, run: Run) -> dict[str, bytes]:
    recording = Recording(run.sessions, run.side, run.setup.datagrams)
    standalone = {"repro.py": script(finding, run, recording).encode()} if stands_alone(finding, run) else {}
    return standalone | {
        "report.md": bug_report(finding, run).encode(),
        "session.yaml": session_file(finding, recording).encode(),
        "traffic.pcap": pcap(finding, run),
    }
