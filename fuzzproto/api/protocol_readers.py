"""Chooses what reads a service's messages besides inference: a model, one of tshark's dissectors, or neither."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from fuzzproto.api.inputs import Conversation, InputOptions, Notify, Service
from fuzzproto.capture.flow import Flow
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.infer.dissect import DecodeAs, check_protocol, dissect
from fuzzproto.infer.pdml import Hint
from fuzzproto.session.model import TransportType

if TYPE_CHECKING:
    from fuzzproto.infer.tokenize import Tokenizer

SAMPLED_FLOWS = 200  # to recognise a model by
_ANY_PORT = "1"


class ProtocolReaders:
    def __init__(self, options: InputOptions, meant: Collection[Service]) -> None:
        """--decode-as is for the services that are `meant`, and not for the channels that they announce."""
        self._options, self.meant = options, meant
        self._decoded = meant if options.decode_as else ()
        # What a plugin has unwrapped is not the protocol of its port.
        self._is_on = options.dissect and bool(options.decode_as or not options.extensions.unwraps)

    def check(self, flows: Sequence[Conversation]) -> None:
        if self._options.decode_as and all(item.source.transport.is_raw for item in flows):
            raise JobError("--decode-as is only for the TCP and UDP flows of a capture")

    def model(self, service: Service, flows: Sequence[Flow]) -> Model | None:
        """The model whose layouts divide the service's messages."""
        if not self._is_on:
            return None
        extensions = self._options.extensions
        if service in self._decoded:
            name = self._options.chosen_model(flows[0].transport)
        else:
            name = extensions.recognised([flow.turns[0].data for flow in flows[:SAMPLED_FLOWS]])
        model = extensions.model(name) if name else None
        return model if model and type(model).layout is not Model.layout else None

    def hints(
        self, chosen: Sequence[Conversation], tokenizer: Callable[[Service], "Tokenizer"], note: Notify
    ) -> Mapping[bytes, Sequence[Hint]]:
        flows = [(item.service, item.source) for item in chosen if isinstance(item.source, Flow)]
        if not flows or not self._is_on:
            return {}

        def dissected(decode_as: DecodeAs | None) -> Mapping[bytes, Sequence[Hint]]:
            return dissect(((flow, tokenizer(service).messages(flow)) for service, flow in flows), note, decode_as)

        ports = sorted({(flow.transport, service.port) for service, flow in flows if service in self._decoded})
        if not (ports and (name := self._options.decode_as)):
            return dissected(None)
        try:
            return dissected(DecodeAs(name, ports))
        except JobError:
            if not all(self._options.chosen_model(transport) for transport, _ in ports):
                raise
        return dissected(None)  # a model without layouts, which tshark need not know


def check_decode_as(options: InputOptions, transports: Collection[TransportType]) -> None:
    """Raises JobError unless the protocol can be read over one of the transports. This is for use ahead of need."""
    if not (name := options.decode_as) or any(map(options.chosen_model, transports)):
        return
    first, *others = sorted(each for each in transports if not each.is_raw) or [TransportType.TCP]
    for transport in others:
        with suppress(JobError):
            check_protocol(DecodeAs(name, [(transport, _ANY_PORT)]))
            return
    check_protocol(DecodeAs(name, [(first, _ANY_PORT)]))
