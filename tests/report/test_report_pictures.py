"""What the report plots and writes on its maps equals the measures, asked for separately."""

import re
from collections import Counter
from datetime import timedelta
from html import unescape
from itertools import pairwise

import polars as pl
import pygraphviz
import pytest
from lxml import html
from matplotlib.figure import Figure

import eventlog as el
from eventlog.report import words
from tests.helpers import rows

DAYS = {"min": 1 / 1440, "h": 1 / 24, "d": 1, "wk": 7, "yr": 365}


@pytest.fixture(scope="module")
def drawn(lab, tmp_path_factory):
    """The report's charts by their headings, and its two maps."""
    charts, maps, path = {}, [], tmp_path_factory.mktemp("report") / "a.html"
    save, draw = Figure.savefig, pygraphviz.AGraph.draw

    def saved(figure, out, **options):
        save(figure, out, **options)
        charts[tuple(re.findall(r">([^<]+)</text>", out.getvalue()))] = figure

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", saved)
        patch.setattr(pygraphviz.AGraph, "draw", lambda g, **o: maps.append(g) or draw(g, **o))
        el.write_report(lab, path)
    cards = html.parse(path).xpath("//div[@class='card chart']")
    texts = {card.findtext("h3"): tuple(t.text for t in card.iter("text")) for card in cards}
    return {heading: charts[own] for heading, own in texts.items()}, maps


def lines(figure):
    """Each line's points. Its last period is drawn apart."""
    own = figure.axes[0].lines
    return [[*b.get_ydata(), a.get_ydata()[-1]] for a, b in zip(own[::2], own[1::2], strict=True)]


def bars(figure):
    [axes] = figure.axes
    lengths = [bar.get_width() for bar in axes.patches]
    assert [text.get_text() for text in axes.texts] == [f"{length:,}" for length in lengths]
    return dict(zip((tick.get_text() for tick in axes.get_yticklabels()), lengths, strict=True))


def test_the_lines_are_the_trend(lab, drawn):
    charts, trend = drawn[0], el.trend(lab).collect()
    opened, closed = lines(charts["Opened and closed"])
    assert opened == (trend["opened"] + trend["reopened"]).to_list()
    assert closed == trend["closed"].to_list()
    [medians] = lines(charts["Time taken"])
    assert charts["Time taken"].legends[0].texts[0].get_text() == "Median, in days"
    expected = [float("nan") if m is None else m / timedelta(days=1) for m in trend["median"]]
    assert medians == pytest.approx(expected, nan_ok=True)
    axes = charts["Time taken"].axes[0]
    for at, label in zip(axes.get_xticks(), axes.get_xticklabels(), strict=True):
        assert label.get_text() == f"{trend['period'][int(at)]:%Y-%m}"


def test_the_stacks_are_the_backlog(lab, drawn):
    figure, periods = drawn[0]["Open at the end of the month"], el.trend(lab).collect()["period"]
    names = [text.get_text() for text in figure.legends[0].texts]
    shown = {
        (period, name): bar.get_height()
        for name, layer in zip(names, figure.axes[0].containers, strict=True)
        for period, bar in zip(periods, layer, strict=True)
        if bar.get_height()
    }
    expected = Counter()
    for period, status, cases, _ in rows(el.backlog(lab, "1mo")):
        expected[period, status if status in names else names[-1]] += cases
    assert shown == expected


@pytest.mark.parametrize(
    ("heading", "column"),
    [("Done cases by time taken", "duration"), ("Running cases by age", "age")],
)
def test_each_bar_counts_the_cases_within_its_label(lab, drawn, heading, column):
    lengths = el.throughput(lab, as_of=lab.present).collect()[column].drop_nulls()
    shown = bars(drawn[0][heading])
    assert sum(shown.values()) == len(lengths)
    for label, count in shown.items():
        ends = [timedelta(int(n) * DAYS[unit]) for n, unit in re.findall(r"(\d+) (\w+)", label)]
        low = ends[0] if not label.startswith("up to") else -timedelta(1)
        high = ends[-1] if not label.startswith("over") else timedelta.max
        assert count == sum(low < length <= high for length in lengths), label


def test_the_bars_of_users(lab, drawn):
    shown = bars(drawn[0]["Done cases by users involved"])
    expected = Counter(min(n, 10) for n in el.throughput(lab).collect()["users"].drop_nulls())
    assert {int(label.split()[0]): n for label, n in shown.items() if n} == expected


@pytest.mark.parametrize("which", ["statuses", "activities"])
def test_every_label_of_a_map(lab, drawn, which):
    if which == "statuses":
        graph, visits = drawn[1][0], rows(lab.history("status"), "case_id", "value", "since")
    else:
        during = lab.filter_events(pl.col("end").is_null() | (pl.col("timestamp") <= pl.col("end")))
        graph, visits = drawn[1][1], rows(during, "case_id", "activity", "timestamp")
    states, paths, waits = dict(rows(el.throughput(lab), "case_id", "state")), {}, {}
    for case, name, time in visits:
        paths.setdefault(case, []).append((name, time))
    for (source, since), (target, until) in (pair for p in paths.values() for pair in pairwise(p)):
        waits.setdefault((source, target), []).append(until - since)

    names = {}
    for node in (node for node in graph.nodes() if node.isdecimal()):
        name = names[node] = unescape(" ".join(re.findall("<b>(.*?)</b>", node.attr["label"])))
        lasts = [states[case] for case, path in paths.items() if path[-1][0] == name]
        expected = {
            "time": sum(own == name for _, own, _ in visits),
            "start": sum(path[0][0] == name for path in paths.values()),
            "end": len(lasts) - lasts.count("running"),
            "running": lasts.count("running"),
        }
        said = re.findall(r"([\d,]+) (time|start|end|running)", node.attr["label"])
        assert {word: int(n.replace(",", "")) for n, word in said} == +Counter(expected), name

    arrows = [node for node in graph.nodes() if node.startswith("step")]
    assert len(names) > 5
    assert len(arrows) > 9
    for node in arrows:
        [above], below = graph.in_edges(node), graph.successors(node)
        ends = [names[above[0]], names[below[0] if below else above[0]]]
        own = waits[tuple(ends[::-1] if above.attr["dir"] == "back" else ends)]
        count, *median = node.attr["label"].split("\\n")
        assert int(re.match(r"\d+", count)[0]) == len(own)
        middle = pl.Series(own).median()
        assert median == ([words.duration(middle, working=False)] if middle else [])
