"""Text in a message has made the target run the marker command, which exists only in its sandbox and does nothing."""

from collections.abc import Iterator, Sequence

from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.whole_values import best_first, probe, text_values
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.marker_use import MarkerOracle
from fuzzproto.process.sandbox.markers import MARKER_COMMAND, Marker
from fuzzproto.session.case import Case
from fuzzproto.session.edits import append

# They follow the recorded value. Each leaves the quotes of the command around it balanced.
_ESCAPES = ("$(@)", "'$(@)'", "`@`", ";@;", "|@", "'`@`'", "';@;'", '";@;"', '\\";@;\\"', "&&@", "||@", "&@", "\n@\n")
_URL_ENCODED = str.maketrans({char: f"%{ord(char):02X}" for char in "$()'`;|\"\\&\n"})
_COMMAND_FIELDS = ("command", "input")  # as a model names what a server is there to run


class InjectionOracle(MarkerOracle):
    name = "injection"
    marker = Marker.COMMAND
    failure = Failure(
        FailureKind.INJECTION,
        "runs a command from a message",
        evidence=f"it tried to run {MARKER_COMMAND}, a marker that only the message names",
    )

    def probes(self, index: MutationIndex) -> Iterator[Sequence[Case]]:
        for escape, (message, site) in best_first(_ESCAPES, text_values(index)):
            flat = index[message.move.leg_id].flat
            if flat.name and any(name in flat.named for name in _COMMAND_FIELDS):
                continue
            forms = (escape, escape.translate(_URL_ENCODED)) if b" HTTP/1." in flat.recorded else (escape,)
            changes = (append(form.replace("@", MARKER_COMMAND).encode()) for form in forms)
            yield from filter(None, (probe(self.name, message, site, change) for change in changes))
