"""Records which bytes each member of a construct definition parses.

construct has no hook that gives offsets. So the message is parsed with a copy of the definition in which every member
is wrapped in a construct of ours. The user's definition is left as it is.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

import construct

_MOST_WRAPPERS = 5000


@dataclass(slots=True)
class ParseNode:
    """One member's part in a parse. Alternatives that were tried and failed leave no node."""

    layout: Any  # the user's own construct, not the copy
    context: Any  # the values that its expressions could read
    start: int
    end: int = 0
    children: list["ParseNode"] = field(default_factory=list)
    value: Any = None


def trace_parse(layout: Any, data: bytes) -> ParseNode:
    """Raises whatever construct raises for bytes that do not fit."""
    return _TRACE.parse(layout, data)


class _ParseTrace:
    """The state of a traced parse. The wrapped copies are kept for the next, as they cost more than parsing does."""

    def __init__(self) -> None:
        self.open_nodes: list[ParseNode] = []  # a root, then the members being parsed, outermost first
        self._wrappers: dict[int, _TracedConstruct] = {}  # by the id of the construct inside

    def parse(self, layout: Any, data: bytes) -> ParseNode:
        if len(self._wrappers) > _MOST_WRAPPERS:  # a model may make a new layout for each message
            self._wrappers.clear()
        root = ParseNode(None, None, 0)
        self.open_nodes = [root]
        self.wrap(layout).parse(data)
        return root.children[0]

    def wrap(self, layout: Any) -> "_TracedConstruct":
        # Compiled code does not call its members, so the definition that it was compiled from is used instead.
        layout = layout.defersubcon if isinstance(layout, construct.Compiled) else layout
        if id(layout) not in self._wrappers:
            self._wrappers[id(layout)] = _TracedConstruct(layout, self)
        return self._wrappers[id(layout)]

    def copy_with_wrapped_members(self, layout: Any) -> Any:
        """Members are found by their type, not their attribute's name, so that users' own classes work too."""
        members = self._wrapped_entries(_attributes(layout))
        if isinstance(layout, construct.LazyBound):
            members["subconfunc"] = lambda: self.wrap(layout.subconfunc())
        if not members:
            return layout
        clone = copy.copy(layout)
        for name, value in members.items():
            setattr(clone, name, value)
        return clone

    def _wrapped_entries(self, mapping: Mapping[Any, Any]) -> dict[Any, Any]:
        """Only the entries that hold a construct."""
        return {key: new for key, old in mapping.items() if (new := self._wrap_within(old)) is not old}

    def _wrap_within(self, value: Any) -> Any:
        """Returns the value itself if it holds no construct."""
        if isinstance(value, construct.Construct):
            return self.wrap(value)
        if type(value) in (list, tuple):
            items = [self._wrap_within(item) for item in value]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                return type(value)(items)
        elif isinstance(value, dict | MappingProxyType) and (wrapped := self._wrapped_entries(value)):
            mapping = copy.copy(value) if isinstance(value, dict) else dict(value)  # a subclass keeps its look-up
            mapping.update(wrapped)
            return mapping
        return value


def _attributes(layout: Any) -> dict[str, Any]:
    """The attributes that may hold members: the public ones of construct's classes, and all those of a user's."""
    if _is_library_class(type(layout)):
        return {name: value for name, value in vars(layout).items() if not name.startswith("_")}
    users_classes = [cls for cls in type(layout).__mro__ if not _is_library_class(cls)]
    return {name: value for owner in (*reversed(users_classes), layout) for name, value in vars(owner).items()}


def _is_library_class(cls: type) -> bool:
    return cls is object or cls.__module__.startswith("construct.")


class _TracedConstruct(construct.Subconstruct):  # type: ignore[misc]
    """Behaves as the construct inside it, and adds a node to the trace whenever that has parsed something.

    `_parse` and `_actualsize` belong to the API that construct documents for subclasses.
    """

    def __init__(self, layout: Any, trace: _ParseTrace) -> None:
        super().__init__(layout)
        self.name = layout.name
        self._trace = trace

    def __getattr__(self, name: str) -> Any:
        return getattr(self.subcon, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Some constructs, such as NamedTuple, ask with isinstance what kind of member they have."""
        return type(self.subcon)

    @cached_property
    def _clone(self) -> Any:
        """Made on first use, because a definition may contain itself and most cases of a Switch are never parsed."""
        return self._trace.copy_with_wrapped_members(self.subcon)

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        node, open_nodes = ParseNode(self.subcon, context, stream.tell()), self._trace.open_nodes
        open_nodes.append(node)
        try:
            value = self._clone._parse(stream, context, path)
            if self.subcon.parsed is not None:  # the user's hook may still reject the value
                self.subcon.parsed(value, context)
        finally:
            open_nodes.pop()
        node.end, node.value = stream.tell(), value
        open_nodes[-1].children.append(node)
        return value

    def _actualsize(self, stream: Any, context: Any, path: str) -> Any:
        return self.subcon._actualsize(stream, context, path)


_TRACE = _ParseTrace()
