"""Flows and conversations for the terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from rich.text import Text

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.session.describe import describe_leg, describe_rule
from fuzzproto.session.encodings import family_of
from fuzzproto.session.model import Kind, Leg, Session, Side, Token, leaves, sent_leaves, walk
from fuzzproto.session.text import counted, escaped, harmless

_STYLES = {
    Kind.STRING: "green",
    Kind.NUMBER: "cyan",
    Kind.DELIMITER: "bright_black",
    Kind.BLOB: "blue",
    Kind.LENGTH: "bold yellow",
    Kind.COUNT: "yellow",
    Kind.CHECKSUM: "bold magenta",
    Kind.PADDING: "magenta",
    Kind.ECHO: "bold red",
    Kind.COUNTER: "bold cyan",
    Kind.PORT: "bold green",
    Kind.ADDRESS: "bold blue",
}
_ENCODING_STYLE = "bold"
_BYTES_SHOWN = 1000
_REMARKS_SHOWN = 12
_BATCH = 50  # lines
_INDENT = "    "


def flow_table(flows: Iterable[tuple[int, Flow | Session]], columns: int) -> Iterator[Text]:
    """Laid out by hand, because a capture can hold a hundred thousand flows."""
    cells = [("flow", "", "client", "server", "sent", "received", "starts with")]
    for number, flow in flows:
        messages: Sequence[Turn | Leg] = flow.turns if isinstance(flow, Flow) else flow.legs
        sent, received = (sum(len(item.data) for item in messages if item.sender is side) for side in Side)
        opening = escaped(messages[0].data[:40])
        if any(item.missing for item in messages):
            opening = f"(incomplete) {opening}"
        cells.append(
            (
                str(number),
                flow.transport,
                harmless(flow.client),
                harmless(flow.server),
                f"{sent:,}",
                f"{received:,}",
                opening,
            )
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room = max(0, min(40, columns - sum(widths[:-1]) - 12))
    lines = []
    for *padded, opening in cells:
        aligned = (f"{cell:{align}{width}}" for cell, align, width in zip(padded, "><<<>>", widths, strict=False))
        lines.append("  ".join([*aligned, opening[:room]]))
    yield Text(lines[0], style="bold")
    yield Text("\n".join(lines[1:]))


def group_lines(groups: Mapping[int, int]) -> Iterator[Text]:
    """`groups` gives the group of each flow."""
    members: dict[int, list[str]] = {}
    for flow, group in groups.items():
        members.setdefault(group, []).append(str(flow))
    for *others, last in members.values():
        if others:
            yield Text(f"Flows {', '.join(others)} and {last} belong together.")


def conversation(session: Session) -> Iterator[Text]:
    kinds = {leaf.kind for leg in session.legs for leaf in leaves(leg.tokens)}
    yield Text(" ").join(Text(kind, style) for kind, style in _STYLES.items() if kind in kinds)
    for number, leg in enumerate(session.legs, 1):
        yield leg_heading(number, leg)
        if leg.action:
            continue
        yield Text(_INDENT) + _tokens(leg)
        remarks = [(token, words) for token in walk(leg.tokens) if (words := ", ".join(_remarks(token)))]
        for token, words in remarks[:_REMARKS_SHOWN]:
            name = f" ({harmless(token.name)})" if token.name else ""
            yield Text.assemble(
                _INDENT, (f"token {token.id}", _STYLES.get(token.kind, "")), (f"{name}: {words}", "dim")
            )
        if len(remarks) > _REMARKS_SHOWN:
            yield Text(f"{_INDENT}and {len(remarks) - _REMARKS_SHOWN} more such tokens", "dim")


def in_batches(lines: Iterator[Text], is_styled: bool) -> Iterator[Text]:
    """Printing costs more for each call than for each line, and styles cost even where they are not shown."""
    while batch := list(islice(lines, _BATCH)):
        yield Text("\n").join(batch) if is_styled else Text("\n".join(line.plain for line in batch))


def _remarks(token: Token) -> Iterator[str]:
    if token.rule:
        yield describe_rule(token.rule)
    if token.encoding:
        yield f"encoded as {harmless(token.encoding)}"
    if token.wrapped:
        yield "wrapped by a plugin"
    if token.grammar:
        yield f"generated as {harmless(token.grammar)}"
    if token.frozen:
        yield "frozen"
    if token.weight != 1:
        yield f"weight {token.weight:g}"
    if token.dictionary:
        yield f"dictionary of {counted(len(token.dictionary), 'value')}"


def leg_heading(number: int, leg: Leg) -> Text:
    facts = [harmless(leg.name)] if leg.name else []
    facts.append(describe_leg(leg, 0) if leg.action else counted(len(leg.data), "byte"))
    facts += [f"on channel {leg.channel + 1}"] if leg.channel and not leg.action else []
    facts += [f"{leg.missing:,} more missing"] if leg.missing else []
    facts += ["never sent"] if not leg.send else []
    arrow = "->" if leg.sender is Side.CLIENT else "<-"
    return Text.assemble((f"{arrow} leg {number}, {leg.sender}", "bold"), (f" ({', '.join(facts)})", "dim"))


def _tokens(leg: Leg) -> Text:
    """Text stands as it is, binary tokens in hex between angle brackets, and an encoded group in its plain form."""
    text, room = Text(), _BYTES_SHOWN

    def add(tokens: Sequence[Token]) -> None:
        nonlocal room
        for leaf in sent_leaves(tokens):
            if room > 0 and text.plain.endswith("\\n"):
                text.append("\n" + _INDENT)
            if room > 0 and leaf.encoding:
                text.append(f"{family_of(leaf.encoding)}(", _ENCODING_STYLE)
                add(leaf.children)
                text.append(")", _ENCODING_STYLE)
                continue
            if room > 0 and (data := leaf.data[:room]):
                text.append(escaped(data) if leaf.is_text else f"<{data.hex(' ')}>", _STYLES[leaf.kind])
            room -= len(leaf.data)

    add(leg.tokens)
    return text.append(" ...", "dim") if room < 0 else text
