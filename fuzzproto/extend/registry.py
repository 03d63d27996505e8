"""Finds models and plugins: installed ones through their entry points, and those in the files that the user names."""

import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any, TypeVar

from fuzzproto.errors import EXTENSION_FILES, ExtensionError, JobError, extension_error
from fuzzproto.extend.campaign import Engine, Pass, Policy
from fuzzproto.extend.model import Model
from fuzzproto.extend.plugin import Plugin

_MODELS, _PLUGINS = "fuzzproto.protocols", "fuzzproto.plugins"
_Kind = TypeVar("_Kind")
_LEAST_SHARE = 0.25  # of recorded messages, since many may be mutated


@dataclass(frozen=True, slots=True)
class Extensions:
    given: tuple[str, ...] = ()  # each --plugin: a name, or a file with plugins and models

    def model_names(self) -> list[str]:
        return sorted({*_installed(_MODELS), *self._own_models()})

    def model(self, name: str) -> Model:
        """A new instance each time, since a model may keep state, such as leases."""
        if name not in self.model_names():
            raise JobError(
                f"there is no protocol model '{name}', only {', '.join(self.model_names())}; "
                "install it, or give its file with --plugin"
            )
        model: Model = (self._own_models().get(name) or _load(_installed(_MODELS)[name], Model))()
        if model.transport not in ("tcp", "udp"):
            raise fault_of(type(model), f"transport must be 'tcp' or 'udp', not {model.transport!r}")
        return model

    def recognised(self, openings: Sequence[bytes]) -> str | None:
        """The model that recognises most of these first messages. One from the user's files needs no minimum share."""
        own = list(self._own_models())
        models = {name: self.model(name) for name in own or self.model_names()}
        shares = {name: sum(map(model.recognises, openings)) / len(openings) for name, model in models.items()}
        best = max(shares, key=shares.__getitem__, default=None)
        return best if best and (own or shares[best] >= _LEAST_SHARE) else None

    def plugins(self) -> list[type[Plugin]]:
        return [each for name in self.given for each in _classes(name) if issubclass(each, Plugin)]

    @property
    def unwraps(self) -> bool:
        return any(plugin.unwrap is not Plugin.unwrap for plugin in self.plugins())

    def labels(self) -> tuple[str, ...]:
        """The plugins' names as a session stores them. A file's ends in .py, unlike any installed plugin's."""
        names = (name for name in self.given if Extensions((name,)).plugins())
        return tuple(name if name in _installed(_PLUGINS) else Path(name).stem + ".py" for name in names)

    def including(self, needed: Iterable[str], whose: str) -> "Extensions":
        """Adds the plugins that `whose` needs, in order.

        An installed one is added unless the user gave a subclass of it. A file is code, so it runs only if the user
        names it.
        """
        ordered, left = [], list(self.given)
        needed = list(dict.fromkeys(needed))
        for name in needed:
            labels = {each: Extensions((each,)).labels() for each in left}
            if name in _installed(_PLUGINS):
                base = _classes(name)[0]
                fitting = [each for each in left if any(issubclass(own, base) for own in _classes(each))] or [name]
            else:  # it may have been renamed
                spare = [each for each in left if labels[each] and labels[each][0] not in needed]
                fitting = [each for each in left if name in labels[each]] + spare
            if not fitting:
                raise JobError(f"{whose} needs the plugin {name}; give it with --plugin")
            ordered.append(fitting[0])
            left = [each for each in left if each != fitting[0]]
        return Extensions((*ordered, *left))

    def own(self, base: type[_Kind]) -> dict[str, type[_Kind]]:
        """The engines, policies or passes in the given files. MyPolicy is named my-policy."""
        classes = (each for name in self.given for each in _classes(name) if issubclass(each, base))
        return {re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", each.__name__).lower(): each for each in classes}

    def _own_models(self) -> dict[str, type[Model]]:
        return {
            each.__name__.lower(): each for name in self.given for each in _classes(name) if issubclass(each, Model)
        }


def recognising_plugins() -> list[str]:
    """The installed plugins that can tell their recordings. One that cannot be loaded fails only when it is named."""
    names = []
    for name in sorted(_installed(_PLUGINS)):
        with suppress(JobError):
            if _load(_installed(_PLUGINS)[name], Plugin).recognises is not Plugin.recognises:
                names.append(name)
    return names


def fault_of(code: Any, problem: str) -> ExtensionError:
    """An error that points to the file and line of an extension's class or method."""
    return ExtensionError(inspect.getfile(code), inspect.getsourcelines(code)[1], problem)


@cache
def _installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


def _classes(name: str) -> list[type]:
    if name in _installed(_PLUGINS):
        return [_load(_installed(_PLUGINS)[name], Plugin)]
    if not (path := Path(name)).is_file():
        raise JobError(f"--plugin {name} is neither a file nor one of: {', '.join(sorted(_installed(_PLUGINS)))}")
    return _defined_in(path.resolve(), path.stat().st_mtime_ns)


def _load(entry: EntryPoint, base: type) -> Any:
    try:
        loaded = entry.load()
    except Exception as error:
        raise JobError(f"cannot load '{entry.name}' from {entry.value}: {error!r}") from None
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise JobError(f"cannot load '{entry.name}': {entry.value} is not a subclass of fuzzproto.{base.__name__}")
    EXTENSION_FILES.add(inspect.getfile(loaded).removesuffix("__init__.py"))
    return loaded


@cache
def _defined_in(path: Path, version: int) -> list[type]:
    loader = SourceFileLoader(f"fuzzproto_extension_{len(sys.modules)}", str(path))
    spec = spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = module_from_spec(spec)
    EXTENSION_FILES.add(str(path))
    sys.path.append(str(path.parent))  # it may import definitions that lie beside it
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # and no cache is left beside it
    except SyntaxError as error:
        raise ExtensionError(error.filename or str(path), error.lineno or 1, f"SyntaxError: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise extension_error(error) or JobError(f"cannot load {path}: {error}") from None
    own = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == loader.name]
    leaves = [each for each in own if issubclass(each, Plugin | Model) and not each.__subclasses__()]
    named = [each for each in own if issubclass(each, Engine | Policy | Pass)]
    if not leaves and not named:
        raise JobError(f"{path} defines no subclass of fuzzproto.Plugin, Model, Engine, Policy or Pass")
    return [*leaves, *named]
