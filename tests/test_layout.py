"""What import-linter cannot check."""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = [path for folder in ("fuzzproto", "plugins", "protocols") for path in (ROOT / folder).rglob("*.py")]


def test_no_class_name_is_defined_twice():
    nodes = (node for path in SOURCES for node in ast.walk(ast.parse(path.read_text())))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 100 and [name for name, times in names.items() if times > 1] == []


def test_every_module_says_what_it_is_for():
    assert [path for path in SOURCES if not ast.get_docstring(ast.parse(path.read_text()))] == []


def test_the_core_names_no_protocol_that_a_plugin_logs_in_to():
    named = re.compile(r"(?i)\b(?:http/?2|grpc|hpack|scram|postgres\w*|ssh|snmp\w*|websocket)\b")
    core = [path for path in SOURCES if path.is_relative_to(ROOT / "fuzzproto")]
    assert len(core) > 100 and [path for path in core if named.search(path.read_text())] == []
