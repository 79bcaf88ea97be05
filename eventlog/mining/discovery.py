"""pm4py's own models, mined from counts made in Polars: the log never becomes a pandas frame."""

from __future__ import annotations

from collections import Counter
from typing import Any

from eventlog.log.event_log import EventLog
from eventlog.mining.counts import Counts, beside_gap, real, runs_of, variant_counts
from eventlog.progress import create_progress_bar


def process_tree(
    log: EventLog, noise_threshold: float = 0.0, *, disable_fallthroughs: bool = False
) -> Any:
    """The tree of `pm4py.discover_process_tree_inductive`.

    >>> el.mining.process_tree(log.filter_variants(["Raise Issue", "Close Issue"]))
    ->( 'Raise Issue', 'Close Issue' )
    """
    # pm4py's public function fails on variant counts, and one case a variant gives another model.
    from pm4py.algo.discovery.inductive.dtypes.im_ds import IMDataStructureUVCL
    from pm4py.algo.discovery.inductive.variants.im import IMUVCL
    from pm4py.algo.discovery.inductive.variants.imf import IMFUVCL
    from pm4py.objects.process_tree.utils.generic import fold, tree_sort

    options = {
        "noise_threshold": noise_threshold,
        "multiprocessing": False,
        "disable_fallthroughs": disable_fallthroughs,
    }
    counts = variant_counts(log)
    with create_progress_bar("Mining", " steps", None, delay=2) as bar:

        class Miner(IMFUVCL if noise_threshold > 0 else IMUVCL):  # type: ignore[misc]
            def apply(self, *arguments: Any, **named: Any) -> Any:
                bar.update()
                return super().apply(*arguments, **named)

        tree = fold(Miner(options).apply(IMDataStructureUVCL(counts), options))
    tree_sort(tree)
    return tree


def petri_net(
    log: EventLog, noise_threshold: float = 0.0, *, disable_fallthroughs: bool = False
) -> tuple[Any, Any, Any]:
    """The net and markings of `pm4py.discover_petri_net_inductive`.

    >>> net, start, end = el.mining.petri_net(log.filter_variants(["Raise Issue", "Close Issue"]))
    """
    import pm4py

    net, start, end = pm4py.convert_to_petri_net(
        process_tree(log, noise_threshold, disable_fallthroughs=disable_fallthroughs)
    )
    return net, start, end


def bpmn(log: EventLog, noise_threshold: float = 0.0, *, disable_fallthroughs: bool = False) -> Any:
    """The diagram of `pm4py.discover_bpmn_inductive`.

    >>> model = el.mining.bpmn(log.filter_variants(["Raise Issue", "Close Issue"]))
    """
    import pm4py

    return pm4py.convert_to_bpmn(
        process_tree(log, noise_threshold, disable_fallthroughs=disable_fallthroughs)
    )


def dfg(log: EventLog) -> tuple[Counts, Counts, Counts]:
    """The graph, start activities and end activities of `pm4py.discover_dfg`.

    >>> steps, starts, ends = el.mining.dfg(log)
    >>> steps["Raise Issue", "Take Note"]
    105
    """
    runs = runs_of(log, 2)
    return real(runs, 0, 1), beside_gap(runs, 1), beside_gap(runs, 0)


def heuristics_net(
    log: EventLog,
    dependency_threshold: float = 0.5,
    and_threshold: float = 0.65,
    loop_two_threshold: float = 0.5,
    min_act_count: int = 1,
    min_dfg_occurrences: int = 1,
) -> Any:
    """The net of `pm4py.discover_heuristics_net`.

    >>> "Close Issue" in el.mining.heuristics_net(log).nodes
    True
    """
    from pm4py.algo.discovery.heuristics.variants.classic import Parameters, apply_heu_dfg

    runs = runs_of(log, 3)
    triples, occurrences = real(runs, 0, 1, 2), Counter[str]()
    skips = Counter[tuple[str, str]]()
    for (first, _, third), count in triples.items():
        skips[first, third] += count
    occurrences.update({name: count for (name,), count in real(runs, 0).items()})
    return apply_heu_dfg(
        real(runs, 0, 1),
        activities=[name for name, _ in occurrences.most_common()],
        activities_occurrences=dict(occurrences.most_common()),
        start_activities=beside_gap(runs, 1),
        end_activities=beside_gap(runs, 0),
        dfg_window_2=dict(skips),
        freq_triples=triples,
        parameters={
            Parameters.DEPENDENCY_THRESH: dependency_threshold,
            Parameters.AND_MEASURE_THRESH: and_threshold,
            Parameters.LOOP_LENGTH_TWO_THRESH: loop_two_threshold,
            Parameters.MIN_ACT_COUNT: min_act_count,
            Parameters.MIN_DFG_OCCURRENCES: min_dfg_occurrences,
        },
    )
