"""The heuristics that plugins add. They are kept as data, so that a run can be read without its plugins."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from fuzzproto.extend.plugin import Plugin
from fuzzproto.extend.registry import fault_of
from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.sites import FieldInfo, Seeds
from fuzzproto.session.edits import Change, replace

PluginHeuristics = Mapping[str, Mapping[str, Sequence[str]]]  # by heuristic and token, the values in hex
_WEIGHT = 3
_MOST_VALUES = 1000  # for one token


def ask_plugins(plugins: Sequence[Plugin], seeds: Seeds) -> PluginHeuristics:
    added: dict[str, dict[str, list[str]]] = {}
    offering = [plugin for plugin in plugins if type(plugin).heuristics is not Plugin.heuristics]
    if not offering:
        return added
    infos = {_key(site.info): site.info for message_site in seeds.message_sites for site in message_site.sites}
    for plugin in offering:
        for key, info in infos.items():
            offered = plugin.heuristics(info.name, info.data) or {}
            is_mapping = isinstance(offered, Mapping)
            lists = {str(name): list(islice(offered[name], _MOST_VALUES)) for name in offered} if is_mapping else {}
            if not is_mapping or not all(isinstance(value, bytes) for values in lists.values() for value in values):
                raise fault_of(plugin.heuristics, "it must return a mapping from names to lists of bytes")
            for name, values in lists.items():
                added.setdefault(name, {}).setdefault(key, []).extend(value.hex() for value in values)
    return added


def added_heuristics(added: PluginHeuristics) -> Iterator[TokenHeuristic]:
    for name, values in added.items():

        def changes(info: FieldInfo, values: Mapping[str, Sequence[str]] = values) -> Iterator[Change]:
            return (replace(bytes.fromhex(value)) for value in values.get(_key(info), ()))

        yield TokenHeuristic(name, _WEIGHT, lambda info: True, changes)


def _key(info: FieldInfo) -> str:
    return f"{info.name} {len(info.data)} {info.data[:64].hex()}"
