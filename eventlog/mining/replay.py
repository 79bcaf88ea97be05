"""How well a log's cases follow a Petri net. Each variant is replayed or aligned once."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

import polars as pl

from eventlog.errors import DeclarationError, format_list
from eventlog.frames.cases import join_by_case
from eventlog.frames.log_frames import LogFrames
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.outcomes import add_outcomes, is_running
from eventlog.measures.variants import TRACE, decode_trace, encode_traces
from eventlog.mining.counts import variant_counts
from eventlog.model.columns import normalize_name
from eventlog.progress import create_progress_bar, is_interactive

SKIP = ">>"
MANY_VARIANTS = 2_000


class Model(NamedTuple):
    net: Any
    start: Any
    end: Any


def fitness(log: EventLog, net: Any, start: Any, end: Any) -> dict[str, float]:
    """The figures of `pm4py.fitness_token_based_replay`, replaying each variant once.

    Like pm4py, it ignores activities that the model lacks. `conformance` counts those.

    >>> short = log.filter_variants(["Raise Issue", "Close Issue"])
    >>> el.mining.fitness(short, *el.mining.petri_net(short))["log_fitness"]
    1.0
    """
    from pm4py.algo.conformance.tokenreplay.algorithm import apply as replay
    from pm4py.objects.log.obj import Event, Trace
    from pm4py.objects.log.obj import EventLog as Traces

    counts = variant_counts(log)
    _require_net(Model(net, start, end))
    traces = Traces(Trace(Event({"concept:name": name}) for name in variant) for variant in counts)
    options = {
        "consider_remaining_in_fitness": True,
        "show_progress_bar": is_interactive() and len(counts) > MANY_VARIANTS,
    }
    results = replay(traces, net, start, end, parameters=options)

    def total(figure: str) -> float:
        return float(
            sum(each[figure] * n for each, n in zip(results, counts.values(), strict=True))
        )

    missed = total("missing_tokens") / total("consumed_tokens")
    left = total("remaining_tokens") / total("produced_tokens")
    fitting = 100 * total("trace_is_fit") / counts.total()
    return {
        "perc_fit_traces": fitting,
        "average_trace_fitness": total("trace_fitness") / counts.total(),
        "log_fitness": 1 - (missed + left) / 2,
        "percentage_of_fitting_traces": fitting,
    }


def conformance(log: EventLog, net: Any, start: Any, end: Any) -> pl.LazyFrame:
    """A row a case: `case_id`, `fits`, `fitness`, and its `unexpected` and `missing` activities.

    It aligns now, with pm4py. An activity that the model lacks is unexpected. A running case fits
    if it can still finish properly.

    >>> model = el.mining.petri_net(log.filter_variants(["Raise Issue", "Close Issue"]))
    >>> el.mining.conformance(log, *model).filter("fits").collect().height
    33
    """
    about, model = require_log(log).metadata, _require_net(Model(net, start, end))
    models = {False: model, True: _with_any_ending(model)}
    labels = {transition.label for transition in net.transitions}
    _check_spelling(labels - {None, *log.activities}, log.activities)

    def paths(frames: LogFrames) -> pl.LazyFrame:
        cases = join_by_case(add_outcomes(frames.cases, about), encode_traces(frames.events))
        return cases.select("case_id", TRACE, running=is_running)

    @cache
    def aligned(known: tuple[str, ...], running: bool) -> tuple[list[bool], list[str]]:
        return _align(known, models[running])

    cases = log.apply(paths).collect()
    variants = cases.select(TRACE, "running").unique()
    named = variants.select(decode_trace(log).fill_null([]).cast(pl.List(pl.String)), "running")
    rows = []
    with create_progress_bar("Aligning", " variants", None, total=named.height, delay=2) as bar:
        for variant, running in named.iter_rows():
            # What the model lacks is unexpected in any alignment, and without it variants coincide.
            matched, missing = aligned(tuple(name for name in variant if name in labels), running)
            is_matched = iter(matched)
            unexpected = [name for name in variant if name not in labels or not next(is_matched)]
            faults, worst = (
                len(unexpected) + len(missing),
                len(variant) + len(aligned((), running)[1]),
            )
            rows.append((not faults, 1 - faults / max(worst, 1), unexpected, missing))
            bar.update()
    texts = pl.List(pl.String)
    schema = {"fits": pl.Boolean(), "fitness": pl.Float64(), "unexpected": texts, "missing": texts}
    found = variants.hstack(pl.DataFrame(rows, schema, orient="row")).lazy()
    keys = [TRACE, "running"]
    return (
        cases.lazy().join(found, keys, "left", nulls_equal=True, maintain_order="left").drop(keys)
    )


def _check_spelling(absent: Collection[str], activities: Sequence[str]) -> None:
    spelt = {normalize_name(name): name for name in activities}
    for name in sorted(absent):
        if normalize_name(name) in spelt:
            raise DeclarationError(
                f"The model has {name!r}, and the log spells it {spelt[normalize_name(name)]!r}."
            )
    if absent:
        logging.getLogger("eventlog").warning(
            "The log cannot hold the model's %s.", format_list(sorted(absent))
        )


def _require_net(model: Model) -> Model:
    from pm4py.objects.petri_net.obj import Marking, PetriNet

    if not all(map(isinstance, model, (PetriNet, Marking, Marking))):
        raise DeclarationError(
            "Expected a Petri net with its start and end markings, as from mining.petri_net or "
            f"pm4py.convert_to_petri_net, got {', '.join(type(each).__name__ for each in model)}."
        )
    return model


def _align(activities: Sequence[str], model: Model) -> tuple[list[bool], list[str]]:
    """Whether the model takes each activity, and the steps of the model that are left out."""
    from pm4py.algo.conformance.alignments.petri_net import algorithm
    from pm4py.objects.log.obj import Event, Trace

    trace = Trace(Event({"concept:name": name}) for name in activities)
    found = algorithm.apply_trace(
        trace, *model, {"enable_best_worst_cost": False}, algorithm.VERSION_DIJKSTRA_NO_HEURISTICS
    )
    if found is None:
        raise DeclarationError("The net cannot reach its end marking from its start marking.")
    moves = found["alignment"]
    matched = [step != SKIP for event, step in moves if event != SKIP]
    return matched, [step for event, step in moves if event == SKIP and step is not None]


def _with_any_ending(model: Model) -> Model:
    """The net, with a silent copy of each step that can take over at any point and finish."""
    from pm4py.objects.petri_net.obj import Marking, PetriNet
    from pm4py.objects.petri_net.utils.petri_utils import add_arc_from_to

    net = PetriNet("with any ending")
    places = {place: PetriNet.Place(f"p{at}") for at, place in enumerate(model.net.places)}
    seen, unseen = PetriNet.Place("seen"), PetriNet.Place("unseen")
    net.places.update([*places.values(), seen, unseen])

    def add(label: str | None, takes: Counter[Any], gives: Counter[Any]) -> None:
        net.transitions.add(step := PetriNet.Transition(f"t{len(net.transitions)}", label))
        for place, weight in takes.items():
            add_arc_from_to(place, step, net, weight)
        for place, weight in gives.items():
            add_arc_from_to(step, place, net, weight)

    add(None, Counter([seen]), Counter([unseen]))
    for step in sorted(model.net.transitions, key=lambda each: str(each.name)):
        takes = Counter({places[arc.source]: arc.weight for arc in step.in_arcs})
        gives = Counter({places[arc.target]: arc.weight for arc in step.out_arcs})
        for label, phase in ((step.label, seen), (None, unseen)):
            add(label, takes + Counter([phase]), gives + Counter([phase]))
    start, end = (
        {places[place]: n for place, n in own.items()} for own in (model.start, model.end)
    )
    return Model(net, Marking(start | {seen: 1}), Marking(end | {unseen: 1}))
