"""What is declared of a setting: the kind of its value, its help, and where it can be given."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

API, CAMPAIGN = "api", "campaign"  # where else than in a command a setting can be given
LARGEST_AMOUNT = 1e9


class ValueType(Enum):
    FLAG = auto()
    TEXT = auto()
    PATH = auto()
    EXISTING_FILE = auto()
    AMOUNT = auto()  # a number above zero
    INTEGER = auto()
    CHOICE = auto()


@dataclass(frozen=True, slots=True)
class Option:
    type: ValueType
    metavar: str | None = None
    choices: Collection[str] = ()
    least: int = 1
    most: int | None = None
    repeats: bool = False
    parse: Callable[[Any], Any] | None = None  # from text to the setting's value; it raises ValueError with advice


@dataclass(frozen=True, slots=True)
class Declaration:
    option: Option
    offered_by: frozenset[str]  # names of commands, API and CAMPAIGN
    help: str
    is_stored: bool  # a run remembers it, and it holds again when the run is resumed, reproduced or triaged


def setting(option: Option, offered_by: Collection[str], help: str, default: Any = None, stored: bool = False) -> Any:
    """A field of `Settings`."""
    if option.type is ValueType.FLAG:
        default = False
    elif option.repeats:
        default = ()
    return field(default=default, metadata={"declaration": Declaration(option, frozenset(offered_by), help, stored)})
