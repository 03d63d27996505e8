"""Test network servers for robustness, from one recorded conversation.

The public interface is the `fuzzproto` command and the names in `__all__`. Every submodule is private.
"""

__all__ = ["__version__"]
__version__ = "0.1.0"
