"""A layout's checksum with an algorithm of its own, such as a hash, is computed as a plugin would compute it."""

from collections.abc import Iterator, Sequence

from fuzzproto.extend.model import Model
from fuzzproto.extend.plugin import Outgoing, Plugin
from fuzzproto.extend.registry import Extensions
from fuzzproto.infer.layouts.conversations import built, conversations_of
from fuzzproto.infer.layouts.parts import Part, parts_of
from fuzzproto.infer.layouts.refine import laid_out
from fuzzproto.session.model import Calculated, Session, Side, walk


def plugins_of(extensions: Extensions, model: str | None, sessions: Sequence[Session]) -> list[type[Plugin]]:
    """The user's, after one for any digests of the model."""
    plugins = extensions.plugins()
    legs = [leg for session in sessions for leg in session.legs] if model else []
    names = {token.name for leg in legs for token in walk(leg.tokens) if isinstance(token.rule, Calculated)}
    if not model or names <= {name for plugin in plugins for name in plugin.computes}:
        return plugins
    wholes = _messages(extensions.model(model), [leg.data for leg in legs])
    digests = {part.name: part for whole in wholes for part in whole.walk() if part.digest}

    class Digests(Plugin):
        computes = tuple(digests)

        def compute(self, name: str, leg: Outgoing) -> bytes:
            part = digests[name]
            assert part.digest
            source = part.covers[0].name if part.covers else ""
            return part.digest(leg[source] if source in leg else leg.before(name))

    return [Digests, *plugins]


def _messages(model: Model, recorded: Sequence[bytes]) -> Iterator[Part]:
    yield from filter(None, (laid_out(model, data) for data in dict.fromkeys(recorded)))
    for side in Side:
        for messages in conversations_of(model, side):
            yield from (parts_of(message.layout, built(message)) for message in messages)
