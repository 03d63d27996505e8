"""Lays the state graph out for the HTML page: a state stands below the one from which it was first reached."""

import math
from collections import Counter
from typing import NamedTuple

from fuzzproto.feedback.replies import START
from fuzzproto.report.coverage_summary import by_state
from fuzzproto.store.records import Run

WIDTH, BOX_WIDTH, BOX_HEIGHT = 1000, 184, 38
_PER_LINE, _LINE_HEIGHT = 5, 78
_MOST_STATES, _MOST_OTHER_ARROWS = 40, 40


class StateBox(NamedTuple):
    state: str
    cases: int
    x: float  # of its middle
    y: float  # of its top


class TransitionArrow(NamedTuple):
    path: str
    title: str
    width: float
    is_main: bool


class StateGraph(NamedTuple):
    boxes: list[StateBox]
    arrows: list[TransitionArrow]
    height: float
    left_out: int


class _StateEdge(NamedTuple):
    source: str
    target: str


def state_graph(run: Run) -> StateGraph | None:
    """Shows the commonest states, the commonest transition into each, and then the commonest other transitions."""
    if not run.transitions:
        return None
    cases, edges = by_state(run), Counter[_StateEdge]()
    for transition, count in run.transitions.items():
        edges[_StateEdge(transition.source, transition.state)] += count
    parents = _tree(edges)
    boxes = _boxes(parents, cases)
    main = [_StateEdge(parent, state) for state, parent in parents.items() if parent is not None]
    others = [edge for edge, _ in edges.most_common() if edge not in main and len({*edge} & boxes.keys()) == 2]
    arrows = [
        TransitionArrow(
            _path(boxes[edge.source], boxes[edge.target]),
            f"{edge.source} → {edge.target}: {edges[edge]:,} cases",
            round(0.6 + math.log10(edges[edge]) / 3, 1),
            edge in main,
        )
        for edge in (*others[:_MOST_OTHER_ARROWS], *main)
    ]
    height = max(box.y for box in boxes.values()) + BOX_HEIGHT
    return StateGraph(list(boxes.values()), arrows, height, len(cases.keys() - boxes.keys()))


def _tree(edges: Counter[_StateEdge]) -> dict[str, str | None]:
    """Each state's parent. The tree grows from the start, always by the commonest transition to a new state."""
    parents: dict[str, str | None] = {START: None}
    ranked = [edge for edge, _ in edges.most_common()]
    while len(parents) <= _MOST_STATES and (
        edge := next((edge for edge in ranked if edge.source in parents and edge.target not in parents), None)
    ):
        parents[edge.target] = edge.source
    return parents


def _boxes(parents: dict[str, str | None], cases: Counter[str]) -> dict[str, StateBox]:
    boxes: dict[str, StateBox] = {}
    level, y = [START], 0
    while level:
        for first in range(0, len(level), _PER_LINE):
            line = level[first : first + _PER_LINE]
            for at, state in enumerate(line):
                boxes[state] = StateBox(
                    state, cases[state], WIDTH / 2 + (at - (len(line) - 1) / 2) * WIDTH / _PER_LINE, y
                )
            y += _LINE_HEIGHT
        level = [state for upper in level for state, parent in parents.items() if parent == upper]
    return boxes


def _path(source: StateBox, target: StateBox) -> str:
    """Arrows that lead down are drawn a little to the left of those that lead up, so that both can be seen."""
    is_down, bend = target.y > source.y, _LINE_HEIGHT - BOX_HEIGHT
    shift = 0 if is_down else 30
    start = source.y + (BOX_HEIGHT if target.y >= source.y else 0)
    end = target.y + (0 if is_down else BOX_HEIGHT)
    first, second = start + (bend if target.y >= source.y else -bend) * 0.7, end + (-bend if is_down else bend) * 0.7
    x1, x2 = source.x + shift, target.x + shift
    return f"M{x1:.0f} {start:.0f}C{x1:.0f} {first:.0f} {x2:.0f} {second:.0f} {x2:.0f} {end:.0f}"
