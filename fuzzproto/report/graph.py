"""Lays the state graph out for the HTML page: a state stands below the one from which it was first reached."""

import math
from collections import Counter
from typing import NamedTuple

from fuzzproto.report.outlook import by_state
from fuzzproto.store.records import START, Run

WIDTH, BOX_WIDTH, BOX_HEIGHT = 1000, 184, 38
_PER_LINE, _LINE_HEIGHT = 5, 78
_MOST_STATES, _MOST_OTHER_ARROWS = 40, 40


class Box(NamedTuple):
    state: str
    cases: int
    x: float  # of its middle
    y: float  # of its top


class Arrow(NamedTuple):
    path: str
    title: str
    width: float
    is_main: bool


class Graph(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]
    height: float
    left_out: int


def state_graph(run: Run) -> Graph | None:
    """It shows the commonest states, the commonest way into each, and then the commonest other transitions."""
    if not run.transitions:
        return None
    cases, ways = by_state(run), Counter[tuple[str, str]]()
    for transition, count in run.transitions.items():
        ways[transition.source, transition.state] += count
    parents = _tree(ways)
    boxes = _boxes(parents, cases)
    main = [(parent, state) for state, parent in parents.items() if parent is not None]
    others = [way for way, _ in ways.most_common() if way not in main and len({*way} & boxes.keys()) == 2]
    arrows = [
        Arrow(
            _path(boxes[way[0]], boxes[way[1]]),
            f"{way[0]} → {way[1]}: {ways[way]:,} cases",
            round(0.6 + math.log10(ways[way]) / 3, 1),
            way in main,
        )
        for way in (*others[:_MOST_OTHER_ARROWS], *main)
    ]
    height = max(box.y for box in boxes.values()) + BOX_HEIGHT
    return Graph(list(boxes.values()), arrows, height, len(cases.keys() - boxes.keys()))


def _tree(ways: Counter[tuple[str, str]]) -> dict[str, str | None]:
    """Each state's parent. It grows from the start, always by the most travelled way to a further state."""
    parents: dict[str, str | None] = {START: None}
    ranked = [way for way, _ in ways.most_common()]
    while len(parents) <= _MOST_STATES and (
        way := next((way for way in ranked if way[0] in parents and way[1] not in parents), None)
    ):
        parents[way[1]] = way[0]
    return parents


def _boxes(parents: dict[str, str | None], cases: Counter[str]) -> dict[str, Box]:
    boxes: dict[str, Box] = {}
    level, y = [START], 0
    while level:
        for first in range(0, len(level), _PER_LINE):
            line = level[first : first + _PER_LINE]
            for at, state in enumerate(line):
                boxes[state] = Box(state, cases[state], WIDTH / 2 + (at - (len(line) - 1) / 2) * WIDTH / _PER_LINE, y)
            y += _LINE_HEIGHT
        level = [state for upper in level for state, parent in parents.items() if parent == upper]
    return boxes


def _path(source: Box, target: Box) -> str:
    """Arrows that lead down are drawn a little to the left of those that lead up, so that both can be seen."""
    is_down, bend = target.y > source.y, _LINE_HEIGHT - BOX_HEIGHT
    shift = 0 if is_down else 30
    start = source.y + BOX_HEIGHT * (target.y >= source.y)
    end = target.y + BOX_HEIGHT * (not is_down)
    first, second = start + (bend if target.y >= source.y else -bend) * 0.7, end + (-bend if is_down else bend) * 0.7
    x1, x2 = source.x + shift, target.x + shift
    return f"M{x1:.0f} {start:.0f}C{x1:.0f} {first:.0f} {x2:.0f} {second:.0f} {x2:.0f} {end:.0f}"
