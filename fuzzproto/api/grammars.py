"""Opens a grammar, and says where in the sessions it generates."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from fuzzproto.errors import JobError
from fuzzproto.extend.registry import Extensions
from fuzzproto.mutate.grammar.marks import grammar_marks
from fuzzproto.session.model import Kind, Leg, Session, Side, Token, TransportType

if TYPE_CHECKING:
    from fuzzproto.mutate.grammar.rules import Grammar

_WITH_RULE = re.compile(r"(.+):([A-Za-z][A-Za-z0-9-]*)")
_LARGEST_FILE = 1 << 20
_SAMPLES = 4


def is_grammar(name: str) -> bool:
    return bool(re.search(r"\.abnf(:[\w-]+)?$", name, re.IGNORECASE))


def grammar_text(name: str, extensions: Extensions) -> tuple[str, str, str]:
    """From FILE or MODEL, with or without :RULE. Returns the text, the file's name and the rule."""
    split = None if Path(name).is_file() else _WITH_RULE.fullmatch(name)
    file, rule = split.groups() if split else (name, "")
    is_model = not Path(file).is_file() and file in extensions.model_names()
    path = Path(extensions.model(file).grammar or file) if is_model else Path(file)
    try:
        with path.open("rb") as stream:
            content = stream.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise JobError(f"{path} is larger than 1 MiB, the limit for a grammar")
        return content.decode("utf-8-sig"), path.name if is_model else file, rule
    except OSError as error:
        raise JobError(f"cannot read the grammar {path}: {error.strerror}; give an ABNF file, or ftp") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise JobError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def with_grammar(
    sessions: Sequence[Session], side: Side, name: str, extensions: Extensions, note: Callable[[str], None]
) -> tuple[list[Session], tuple[str, str]]:
    from fuzzproto.mutate.grammar.attach import attached

    text, origin, rule = grammar_text(name, extensions)
    if rule and (marks := list(grammar_marks(sessions, side))) and rule.lower() not in (each.rule for each in marks):
        note(f"the input names its own rules, so '{rule}' is not used")
    return attached(sessions, side, *_opened(text, origin, rule)), (text, origin)


def sample_sessions(name: str, side: Side, weights: Mapping[str, float]) -> list[Session]:
    """For a grammar with no recording: the client speaks first, and gets one answer."""
    from fuzzproto.mutate.grammar.derive import Deriver
    from fuzzproto.mutate.grammar.read import check_usable
    from fuzzproto.mutate.grammar.weights import ProductionWeights

    grammar, start = _opened(*grammar_text(name, Extensions()))
    check_usable(grammar, start)
    deriver = Deriver(grammar, ProductionWeights(grammar, weights), Random(0))
    theirs = Leg(side.other, (Token(0, Kind.DELIMITER, b"\n"),), name="anything")
    samples = (Leg(side, (deriver.message(start),), name=start, grammar=start) for _ in range(_SAMPLES))
    return [Session(TransportType.TCP, (ours, theirs) if side is Side.CLIENT else (theirs, ours)) for ours in samples]


def _opened(text: str, origin: str, rule: str) -> tuple["Grammar", str]:
    from fuzzproto.mutate.grammar.read import read_grammar

    grammar = read_grammar(text, origin)
    return grammar, rule.lower() or next(iter(grammar.rules))
