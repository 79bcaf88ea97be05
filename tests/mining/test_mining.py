import pm4py
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eventlog as el
from eventlog import mining
from tests.helpers import flat, traces

logs = st.lists(
    st.tuples(st.text("abcde", min_size=1, max_size=6), st.integers(1, 9)), min_size=1, max_size=8
).map(
    lambda counts: (
        traces(*(word for word, count in counts for _ in range(count)))
        .using(part_rows=60)
        .collect()
    )
)
noise = st.sampled_from([0, 0.2, 0.5])


@given(logs, noise)
def test_inductive_models_are_those_of_the_full_log(log, noise):
    frame = el.to_pm4py(log)
    tree = pm4py.discover_process_tree_inductive(frame, noise_threshold=noise)
    assert str(mining.process_tree(log, noise)) == str(tree)

    def net_shape(net):
        return len(net.places), len(net.arcs), sorted(str(t.label) for t in net.transitions)

    def diagram_shape(diagram):
        return len(diagram.get_flows()), sorted(
            (type(node).__name__, node.get_name()) for node in diagram.get_nodes()
        )

    assert net_shape(mining.petri_net(log, noise)[0]) == net_shape(
        pm4py.convert_to_petri_net(tree)[0]
    )
    assert diagram_shape(mining.bpmn(log, noise)) == diagram_shape(pm4py.convert_to_bpmn(tree))


@given(logs, st.sampled_from([0.1, 0.5, 0.9]))
def test_graph_and_heuristics_net_are_those_of_the_full_log(log, threshold):
    def shape(net):
        nodes = {
            name: (
                {
                    other.node_name: [(e.dependency_value, e.dfg_value) for e in edges]
                    for other, edges in node.output_connections.items()
                },
                node.and_measures_in,
                node.and_measures_out,
                node.loop_length_two,
                node.node_occ,
            )
            for name, node in net.nodes.items()
        }
        return (
            nodes,
            net.start_activities,
            net.end_activities,
            net.freq_triples,
            dict(net.dfg_window_2),
        )

    frame = el.to_pm4py(log)
    assert mining.dfg(log) == pm4py.discover_dfg(frame)
    assert shape(mining.heuristics_net(log, threshold)) == shape(
        pm4py.discover_heuristics_net(frame, threshold)
    )


@given(logs)
def test_fitness_is_that_of_the_full_log(log):
    model = mining.petri_net(traces("abc", "acbd"))
    assert mining.fitness(log, *model) == pytest.approx(
        pm4py.fitness_token_based_replay(el.to_pm4py(log), *model)
    )


def test_many_activities_and_none():
    log = traces([f"s{n}" for n in range(300)], ["s1"])
    assert mining.dfg(log) == pm4py.discover_dfg(el.to_pm4py(log))
    empty = log.filter_events(pl.lit(False))
    assert mining.dfg(empty) == ({}, {}, {})
    with pytest.raises(el.DataError, match="no events"):
        mining.process_tree(empty)


# pm4py takes a warning inside its solver for an unsound net.
@pytest.mark.filterwarnings("ignore")
def test_pm4py_takes_our_frame(lab, tmp_path):
    log = lab.filter_events(pl.col("sorting").is_in([0, 100, 900, 1000]))
    frame, variants = (
        el.to_pm4py(log),
        {tuple(v): n for v, n, *_ in el.variants(log).collect().rows()},
    )
    model = pm4py.discover_petri_net_inductive(frame)
    assert pm4py.fitness_token_based_replay(frame, *model)["log_fitness"] == 1
    assert pm4py.precision_token_based_replay(frame, *model) > 0.3
    short = el.to_pm4py(lab.filter_events(pl.col("sorting").is_in([0, 100, 1000])))
    assert (
        pm4py.fitness_alignments(short, *pm4py.discover_petri_net_inductive(short))[
            "percentage_of_fitting_traces"
        ]
        == 100
    )
    assert "Close Issue" in pm4py.discover_heuristics_net(frame).nodes
    assert pm4py.get_all_case_durations(frame) == sorted(
        log.events.group_by("case_id")
        .agg((pl.col("timestamp").max() - pl.col("timestamp").min()).dt.total_seconds())
        .collect()["timestamp"]
    )
    for variant in ("line_by_line", "r4pm"):
        pm4py.write_xes(
            frame, str(tmp_path / "log.xes"), variant_str=variant, show_progress_bar=False
        )
        assert (
            pm4py.get_variants(
                pm4py.read_xes(
                    str(tmp_path / "log.xes"), variant="iterparse", show_progress_bar=False
                )
            )
            == variants
        )


@pytest.mark.filterwarnings("ignore")
def test_pm4pys_lists_are_in_the_order_of_the_frames_cases():
    log = flat((2, "a", 1), (2, "b", 2), (10, "a", 1))
    frame = el.to_pm4py(log)
    alignments = pm4py.conformance_diagnostics_alignments(frame, *mining.petri_net(traces("ab")))
    fits = [each["fitness"] == 1 for each in alignments]
    assert dict(zip(frame["case:concept:name"].unique(), fits, strict=True)) == {
        "2": True,
        "10": False,
    }


def test_events_with_no_user_in_pm4pys_handover_network():
    log = flat((1, "a", 1, "ann"), (1, "b", 2, None), (1, "c", 3, "bob"))
    network = pm4py.discover_handover_of_work_network(el.to_pm4py(log))
    assert {*network.connections} == {("ann", "(no user)"), ("(no user)", "bob")}
