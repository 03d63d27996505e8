"""A path in a message has made the target open the marker file, which lies in the root folder of its sandbox."""

from collections.abc import Iterator, Sequence

from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.whole_values import best_first, probe, text_values
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.marker_use import MarkerOracle
from fuzzproto.process.sandbox.markers import MARKER_FILE, Marker
from fuzzproto.session.case import Case
from fuzzproto.session.edits import append, replace

_NAME = MARKER_FILE.encode()
_DEPTH, _SHORT_DEPTH = 16, 6  # folders; the latter is for a short field
# Each gets past another way of cleaning a path: none, one pass of removing ../, or a check before the decoding.
_WAYS_UP = (b"../", b"....//", b"%2e%2e/", b"..%2f", b"%252e%252e%252f", b"..\\")


class TraversalOracle(MarkerOracle):
    name = "traversal"
    marker = Marker.FILE
    failure = Failure(
        FailureKind.TRAVERSAL,
        "opens a file outside its folder",
        evidence=f"it opened or removed a marker, /{MARKER_FILE}*, that lies outside all that the clean session uses",
    )

    def probes(self, index: MutationIndex) -> Iterator[Sequence[Case]]:
        paths = [way * _DEPTH + _NAME for way in _WAYS_UP]
        paths[1:1] = [b"/" + _NAME, b"../" * _SHORT_DEPTH + _NAME]
        for path, (message, site) in best_first(paths, text_values(index)):
            folder = site.info.data[: site.info.data.rfind(b"/") + 1]  # which the target may insist on
            changes = [replace(path), *([replace(folder + path)] if folder else ()), append(b"/" + path)]
            yield from filter(None, (probe(self.name, message, site, change) for change in changes))
