"""Picks the installed plugins that a recording needs, and has plugins turn conversations into plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzproto.api.inputs import Conversation, InputOptions, Notify, Service
from fuzzproto.capture.flow import Flow
from fuzzproto.errors import JobError, MissingSecret, Remark
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.registry import Extensions, recognising_plugins
from fuzzproto.infer.plugin_fields import as_flow, unwrapped
from fuzzproto.session.model import Session

_TURNS_SHOWN, _TURNS_OF_A_FLOW = 4000, 400
_WITHOUT = "--no-auto-plugin uses the recording as it is"


def with_picked_plugins(chosen: Sequence[Conversation], options: InputOptions, note: Notify) -> InputOptions:
    """What one plugin unwraps may need another, which then comes before it."""
    if not options.picks_plugins or options.extensions.plugins():
        return options
    flows = [item for item in chosen if isinstance(item.source, Flow) and not item.source.transport.is_raw]
    shown, candidates, picked = list(_first_turns(flows)), recognising_plugins() if flows else [], list[str]()
    while found := [name for name in candidates if _is_needed(name, shown, options, note)]:
        picked, candidates = [*found, *picked], [name for name in candidates if name not in found]
        for name in found:
            note(Remark(f"The recording needs the plugin {name}, which is now in use; {_WITHOUT}."))
        if not (extensions := Extensions(tuple(found))).unwraps:
            break
        shown = [
            in_plain_text(replace(item, is_plain=False), replace(options, extensions=extensions)) for item in shown
        ]
    return replace(options, extensions=Extensions((*picked, *options.extensions.given)))


def options_by_service(
    chosen: Sequence[Conversation], options: InputOptions, note: Notify
) -> dict[Service, InputOptions]:
    by_service: dict[Service, list[Conversation]] = {}
    for item in chosen:
        by_service.setdefault(item.service, []).append(item)
    return {service: with_picked_plugins(own, options, note) for service, own in by_service.items()}


def _first_turns(flows: Sequence[Conversation]) -> Iterator[Conversation]:
    left = _TURNS_SHOWN
    for item in flows:
        assert isinstance(item.source, Flow)
        turns = item.source.turns[:_TURNS_OF_A_FLOW]
        yield replace(item, source=replace(item.source, turns=turns, tls_from=None))
        if (left := left - len(turns) - 1) <= 0:
            return


def _is_needed(name: str, flows: Sequence[Conversation], options: InputOptions, note: Notify) -> bool:
    extensions = Extensions((name,))
    for item in flows:
        assert isinstance(item.source, Flow)
        (plugin,) = pipeline_for(item, replace(options, extensions=extensions)).plugins
        try:
            if plugin.recognises([(turn.sender.value, turn.data) for turn in item.source.turns]):
                return True
        except MissingSecret as error:
            problem = f"the recording needs the plugin {name}, which needs a secret; {error.remedy}"
            if options.is_played:
                raise JobError(f"{problem}. {_WITHOUT}") from None
            if extensions.unwraps:  # otherwise the secret is needed only to play
                note(problem)
            return not extensions.unwraps
    return False


def pipeline_for(item: Conversation, options: InputOptions) -> PluginPipeline:
    port = int(item.service.port) if item.service.port.isdecimal() else 0
    return PluginPipeline(options.extensions.plugins(), options.side, port)


def in_plain_text(item: Conversation, options: InputOptions) -> Conversation:
    if item.is_plain or not options.extensions.unwraps:
        return item
    source = item.source
    if isinstance(source, Session) and (source.plugins or item.is_modelled):
        return item
    pipeline = pipeline_for(item, options)
    flow = unwrapped(as_flow(source) if isinstance(source, Session) else source, pipeline)
    return replace(item, source=flow if flow.turns else source, is_plain=True, warnings=(*pipeline.warnings,))
