"""Test network servers and clients for robustness, from one recorded conversation.

The public interface is the `fuzzproto` command and the names in `__all__`. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fuzzproto.errors import JobError
from fuzzproto.version import VERSION

__all__ = [
    "Engine",
    "Finding",
    "JobError",
    "KeptCase",
    "Message",
    "Model",
    "Outgoing",
    "Pass",
    "Plugin",
    "Policy",
    "Report",
    "Sender",
    "__version__",
    "fuzz",
    "read_report",
    "repro",
    "serve",
]
__version__ = VERSION

if TYPE_CHECKING:
    from fuzzproto.api.public import Finding, Report, fuzz, read_report, repro, serve
    from fuzzproto.extend.campaign import Engine, KeptCase, Pass, Policy
    from fuzzproto.extend.model import Message, Model, Sender
    from fuzzproto.extend.plugin import Outgoing, Plugin
else:
    _HOMES = {
        **dict.fromkeys(("Engine", "KeptCase", "Pass", "Policy"), "extend.campaign"),
        **dict.fromkeys(("Message", "Model", "Sender"), "extend.model"),
        **dict.fromkeys(("Outgoing", "Plugin"), "extend.plugin"),
    }

    def __getattr__(name: str) -> object:
        """Imports late, so that --help is instant."""
        if name not in __all__:
            raise AttributeError(f"module 'fuzzproto' has no attribute {name!r}")
        return getattr(import_module(f"fuzzproto.{_HOMES.get(name, 'api.public')}"), name)
