"""Makes a plugin that computes those checksums of a layout whose algorithm is not a known one, such as hashes."""

from collections.abc import Iterator, Sequence

from fuzzproto.extend.model import Model
from fuzzproto.extend.plugin import Outgoing, Plugin
from fuzzproto.extend.registry import Extensions
from fuzzproto.infer.layouts.conversations import built, conversations_of
from fuzzproto.infer.layouts.parts import Part, parts_of
from fuzzproto.infer.layouts.refine import laid_out
from fuzzproto.session.model import Calculated, Session, Side, walk


def plugins_of(extensions: Extensions, model: str | None, sessions: Sequence[Session]) -> list[type[Plugin]]:
    """Returns the user's plugins, preceded by one for the model's own checksums if the sessions have any."""
    plugins = extensions.plugins()
    legs = [leg for session in sessions for leg in session.legs] if model else []
    names = {token.name for leg in legs for token in walk(leg.tokens) if isinstance(token.rule, Calculated)}
    names -= {name for plugin in plugins for name in plugin.computes}
    if not model or not names:
        return plugins
    wholes = _messages(extensions.model(model), [leg.data for leg in legs])
    parts = [(kind, part) for kind, whole in wholes for part in whole.walk() if part.digest and part.name in names]
    digests = {part.name: part for _, part in parts}
    # Messages may use one name for different functions. Recorded messages have no kind, so their size decides.
    exact = {(kind, part.name, part.end - part.start): part for kind, part in parts}

    class Digests(Plugin):
        computes = tuple(digests)

        def compute(self, name: str, leg: Outgoing) -> bytes:
            part = exact.get((leg.kind, name, len(leg[name])), digests[name])
            assert part.digest
            source = part.covers[0].name if part.covers else ""
            return part.digest(leg[source] if source in leg else leg.before(name))

    return [Digests, *plugins]


def _messages(model: Model, recorded: Sequence[bytes]) -> Iterator[tuple[str, Part]]:
    yield from (("", whole) for data in dict.fromkeys(recorded) if (whole := laid_out(model, data)))
    for side in Side:
        for messages in conversations_of(model, side):
            yield from ((message.kind, parts_of(message.layout, built(message))) for message in messages)
