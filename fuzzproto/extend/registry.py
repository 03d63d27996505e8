"""Finds the protocol models that are installed, through their entry points."""

from importlib.metadata import entry_points

from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model

_GROUP = "fuzzproto.protocols"


def model_names() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def load_model(name: str) -> Model:
    """A new instance each time, since a model may keep state, such as leases."""
    for entry in entry_points(group=_GROUP, name=name):
        try:
            model: Model = entry.load()()
        except Exception as error:
            raise JobError(f"cannot load the protocol model '{name}' from {entry.value}: {error!r}") from None
        return model
    raise JobError(f"the protocol model '{name}' is not installed; there are: {', '.join(model_names())}")


def recognised(openings: list[bytes]) -> str | None:
    """The model that knows the most of these first messages, if that is a good share: many may be mutated."""
    models = {name: load_model(name) for name in model_names()}
    shares = {name: sum(map(model.recognises, openings)) / len(openings) for name, model in models.items()}
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] >= 0.25 else None
