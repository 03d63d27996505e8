"""Test network servers and clients for robustness, from one recorded conversation.

The public interface is the `fuzzproto` command and the names in `__all__`. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fuzzproto.errors import JobError

__all__ = ["Finding", "JobError", "Message", "Model", "Report", "__version__", "fuzz", "read_report", "repro", "serve"]
__version__ = "0.1.0"

if TYPE_CHECKING:
    from fuzzproto.api.public import Finding, Report, fuzz, read_report, repro, serve
    from fuzzproto.extend.model import Message, Model
else:

    def __getattr__(name: str) -> object:
        """Imports late, so that --help is instant."""
        if name not in __all__:
            raise AttributeError(f"module 'fuzzproto' has no attribute {name!r}")
        return getattr(
            import_module("fuzzproto.extend.model" if name in ("Message", "Model") else "fuzzproto.api.public"), name
        )
