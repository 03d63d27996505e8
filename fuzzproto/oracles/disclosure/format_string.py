"""A format directive comes back expanded, so the reply shows what lay in a register or on the stack."""

import re
from collections.abc import Iterator, Sequence

from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.whole_values import probe, text_values
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.replay.player import Exchange
from fuzzproto.session.case import Case
from fuzzproto.session.edits import replace
from fuzzproto.session.text import quoted

_DIRECTIVE = b"zq%08xqz"  # it reads no pointer, so it does not crash the target
_EXPANDED = re.compile(rb"zq[0-9a-f]{8}qz")


def probes(index: MutationIndex) -> Iterator[Sequence[Case]]:
    for message, site in text_values(index):
        yield probe("disclosure", message, site, replace(_DIRECTIVE))
        if b" HTTP/1." in index[message.move.leg_id].flat.recorded:  # a URL or a form is decoded first
            yield probe("disclosure", message, site, replace(_DIRECTIVE.replace(b"%", b"%25")))


def judge(exchange: Exchange) -> Failure | None:
    if not (expanded := _EXPANDED.search(exchange.received)):
        return None
    evidence = f"{quoted(_DIRECTIVE)} came back as {quoted(expanded[0])}"
    sign = _EXPANDED.pattern.decode()
    return Failure(FailureKind.DISCLOSURE, "a format directive is expanded", evidence=evidence, reply_sign=sign)
