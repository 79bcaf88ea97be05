"""Maps of what follows what: choosing the steps to show, and drawing them."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from eventlog.errors import EventLogError
from eventlog.report import words
from eventlog.report.svg import AMBER, BLUE, GREY, INK, RED, Picture

MARKED = 3
MAIN_SHARE = 0.08
"""A step with this share of all is always shown."""


class Step(NamedTuple):
    source: str
    target: str
    times: int
    mean: timedelta | None
    median: timedelta | None

    @property
    def cost(self) -> float:
        """All the time that cases waited for this step."""
        return self.times * (self.mean or timedelta()).total_seconds()


@dataclass(frozen=True)
class Flow:
    steps: Sequence[Step]
    """Most frequent first."""
    starts: Mapping[str, int]
    finished: Mapping[str, int]
    running: Mapping[str, int]

    @classmethod
    def of(cls, steps: pl.DataFrame, starts: pl.DataFrame, ends: pl.DataFrame) -> Flow:
        """From the results of `directly_follows`, `start_activities` and `end_activities`."""
        return cls(
            [Step(*row) for row in steps.rows()],
            dict(starts.rows()),
            {name: cases - running for name, cases, running in ends.rows() if cases > running},
            {name: running for name, _, running in ends.rows() if running},
        )

    @property
    def visits(self) -> dict[str, int]:
        """Most frequent first."""
        counts = dict(self.starts)
        for step in self.steps:
            counts[step.target] = counts.get(step.target, 0) + step.times
        return dict(sorted(counts.items(), key=lambda each: -each[1]))

    def usual_path(self) -> list[str]:
        """From the usual start, always the most frequent step onward, to the usual end."""
        path = [*self.starts][:1]
        end = max(self.finished, key=self.finished.__getitem__, default=None)
        while path and (path[-1] != end or len(path) == 1):
            onward = (s.target for s in self.steps if s.source == path[-1] and s.target not in path)
            if (following := next(onward, None)) is None:
                break
            path.append(following)
        return path if end is None or end in path else [*path, end]


class Map(NamedTuple):
    picture: Picture
    marked: Sequence[Step]
    note: str
    """What it leaves out."""


def of_activities(flow: Flow, most_boxes: int, most_steps: int, working: bool) -> Map:
    """The usual path, the costliest waits, and then what is most frequent."""
    costliest = sorted((step for step in flow.steps if step.cost), key=lambda step: -step.cost)
    path = flow.usual_path()
    costly = [name for step in costliest[:MARKED] for name in (step.source, step.target)]
    wanted = dict.fromkeys([*path[:1], *path[-1:], *costly, *path, *flow.visits])
    boxes = [*wanted][: max(most_boxes, 1)]
    return _map(flow, boxes, costliest[:MARKED], most_steps, working, "activities")


def of_statuses(
    flow: Flow, waiting: Collection[str], most_boxes: int, most_steps: int, working: bool
) -> Map:
    """Marks the slowest steps out of the statuses in which cases are `waiting`, but no rarities."""
    by_running = sorted(flow.running, key=lambda name: -flow.running[name])
    wanted = dict.fromkeys([*flow.usual_path(), *by_running[:MARKED], *flow.visits])
    boxes, rare = [*wanted][:most_boxes], sum(step.times for step in flow.steps) / 100
    candidates = [
        step
        for step in flow.steps
        if {step.source, step.target} <= {*boxes} and step.source in waiting
        if step.median and step.times >= rare
    ]
    slowest = sorted(candidates, key=lambda step: step.median or timedelta(), reverse=True)
    # Without its most frequent reopening, a closed status would look final.
    reopenings = [s for s in flow.steps if s.source not in waiting and s.target in waiting]
    wanted_steps = [step for step in reopenings[:1] if step.times >= rare]
    return _map(flow, boxes, slowest[:MARKED], most_steps, working, "statuses", wanted_steps)


def _map(
    flow: Flow,
    boxes: list[str],
    marked: list[Step],
    most_steps: int,
    working: bool,
    noun: str,
    wanted: Collection[Step] = (),
) -> Map:
    steps = [step for step in flow.steps if {step.source, step.target} <= {*boxes}]
    marked, usual = [s for s in marked if s in steps], [*pairwise(flow.usual_path())]
    kept = {*marked, *(step for step in steps if (step.source, step.target) in usual)}
    total = max(sum(step.times for step in flow.steps), 1)
    kept.update(step for step in steps if step.times >= MAIN_SHARE * total or step in wanted)
    onward = [step for step in steps if step.source != step.target]
    # No box floats: each has its main way in and, unless most cases stop there, out.
    for box in boxes:
        if box not in [*flow.starts][:1]:
            kept.update([step for step in onward if step.target == box][:1])
        if 2 * flow.finished.get(box, 0) <= flow.visits[box]:
            kept.update([step for step in onward if step.source == box][:1])
    kept.update([step for step in steps if step not in kept][: max(most_steps - len(kept), 0)])
    shown = [step for step in steps if step in kept]
    covered = sum(s.times for s in shown) / total
    note = f"It shows {len(boxes)} of {len(flow.visits)} {noun}"
    note += f" and {words.share(covered)} of all steps." if flow.steps else "."
    return Map(_drawn(flow, boxes, shown, marked, working), marked, note)


def _drawn(
    flow: Flow, boxes: list[str], steps: list[Step], marked: list[Step], working: bool
) -> Picture:
    try:
        import pygraphviz
    except ImportError:
        raise EventLogError(
            "The process map needs an extra. In the project's folder: pip install '.[report]'"
        ) from None
    graph = pygraphviz.AGraph(
        directed=True, strict=False, nodesep=0.16, ranksep=0.2, bgcolor="white"
    )
    graph.node_attr.update(shape="box", fontname="Helvetica", fontsize=10, width=0, height=0)
    graph.edge_attr.update(arrowsize=0.6)
    order, visits = _top_down(flow, boxes, steps), flow.visits
    for at, box in enumerate(order):
        lines = [f"<b>{_escaped(line)}</b>" for line in textwrap.wrap(words.name(box), 18)]
        lines.append(words.count(visits[box], "time"))
        for word, counts in (("start", flow.starts), ("end", flow.finished)):
            lines += [f"{counts[box]:,} {word} here"] if box in counts else []
        if box in flow.running:
            lines.append(_coloured(f"{flow.running[box]:,} running", AMBER))
        graph.add_node(
            at,
            label=f"<{'<br/>'.join(lines)}>",
            style="rounded,filled",
            color=BLUE,
            fontcolor=INK,
            fillcolor=f"0.59 {0.04 + 0.16 * visits[box] / max(visits.values()):.2f} 1",
            margin="0.1,0.05",
        )
    for at, step in enumerate(steps):
        source, target, label = order.index(step.source), order.index(step.target), f"step{at}"
        is_marked, share = step in marked, step.times / steps[0].times
        text = f"{step.times:,}\u00d7" + " again" * (source == target)
        if step.median and step.median >= timedelta(seconds=1):
            text += f"\\n{words.duration(step.median, working=working)}"
        # A label is a node of its own, since Graphviz leads arrows around nodes only.
        graph.add_node(
            label, label=text, shape="plaintext", margin=0.03, fontcolor=RED if is_marked else GREY
        )
        look = {
            "color": RED if is_marked else "#8593a1",
            "penwidth": f"{0.8 + 2.6 * share:.1f}",
            "weight": 1 + round(20 * share),
        }
        if source == target:
            graph.add_edge(source, label, dir="back", **look)
            graph.add_subgraph([source, label], name=f"loop{at}", rank="same")
        else:
            is_back = target < source
            graph.add_edge(min(source, target), label, dir="back" if is_back else "none", **look)
            graph.add_edge(label, max(source, target), dir="none" if is_back else "forward", **look)
    return Picture.of(graph.draw(format="svg", prog="dot").decode())


def _top_down(flow: Flow, boxes: list[str], steps: list[Step]) -> list[str]:
    """The usual path in its order, and each other box after the one that mostly leads to it."""
    order = [box for box in flow.usual_path() if box in boxes]
    for box in (box for box in boxes if box not in order):
        before = next((s.source for s in steps if s.target == box and s.source in order), None)
        is_final = 2 * flow.finished.get(box, 0) > flow.visits[box]
        at = len(order) if is_final else order.index(before) + 1 if before else 1
        order.insert(at, box)
    return order


def _escaped(text: str) -> str:
    # Graphviz reads both entities and backslash escapes.
    return html.escape(text).replace("\\", "\\\\")


def _coloured(text: str, colour: str) -> str:
    return f'<font color="{colour}">{text}</font>'
