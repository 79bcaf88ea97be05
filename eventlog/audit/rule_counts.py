"""How many rows meet each rule, and how many each added rule took from the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import polars as pl

from eventlog.compiler.columns import RULE
from eventlog.compiler.process import CompiledProcess
from eventlog.compiler.scope import Scope
from eventlog.compiler.sources import CompiledSource

MET, RENAMED = "rows that meet the rules of ", "rows renamed in "


def build_rule_queries(source: CompiledSource) -> dict[str, Callable[[Scope], pl.LazyFrame]]:
    """Return queries by name. Their results for several partitions add up."""
    classifier = source.classifier
    build_rows = source.build_changes if source.is_split else source.build_rows
    counts = {
        str(classifier.offset + index): (condition & pl.repeat(True, pl.len())).sum().cast(pl.Int64)
        for index, condition in _exclude_refinements(source).items()
    }
    queries: dict[str, Callable[[Scope], pl.LazyFrame]] = {}
    if counts:
        queries[MET + source.name] = lambda scope: build_rows(scope).select(**counts)
    if (original := classifier.build_original_rule()) is not None:
        rules = {RULE: classifier.build_rule(classifier.branches[0]), "original": original}
        queries[RENAMED + source.name] = lambda scope: _count_renamed(build_rows(scope), rules)
    return queries


def _count_renamed(rows: pl.LazyFrame, rules: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    renamed = rows.with_columns(**rules).filter(pl.col(RULE) != pl.col("original"))
    return renamed.group_by(*rules).len("rows")


def _exclude_refinements(source: CompiledSource) -> dict[int, pl.Expr]:
    """A rule `a` after a rule `a & b` is meant for the remaining rows, so only those count."""
    refinements: dict[bytes, list[pl.Expr]] = {}
    conditions = dict(source.classifier.conditions)
    for index in filter(conditions.__contains__, source.classifier.chain):
        condition = conditions[index]
        if earlier := refinements.get(condition.meta.serialize()):
            conditions[index] = condition & ~pl.any_horizontal(earlier).fill_null(False)
        wider = condition
        while len(sides := wider.meta.pop()) == 2 and wider.meta.eq(sides[1] & sides[0]):
            wider = sides[1]
            refinements.setdefault(wider.meta.serialize(), []).append(condition)
    return conditions


def tabulate_rules(
    process: CompiledProcess, counts: pl.DataFrame, results: Mapping[str, pl.DataFrame]
) -> pl.DataFrame:
    """Return `Audit.rules`, from the plan's rule counts and the `results` of the queries."""
    totals = {rule: rest for rule, *rest in counts.group_by(RULE).sum().rows()}
    rows = []
    for source in process.sources:
        met = (
            results[MET + source.name].sum().row(0, named=True)
            if MET + source.name in results
            else {}
        )
        for index, rule in enumerate(source.classifier.rules, source.classifier.offset):
            rows_named, events = totals.get(index, (0, 0))
            rows_met = met.get(str(index), rows_named)
            state = "left out" if rows_named else "shadowed" if rows_met else "never met"
            state = "dropped" if rule.is_dropped else "fired" if events else state
            rows.append((source.name, rule.name, rows_met, rows_named, events, state))
    numbers = dict.fromkeys(["rows_met", "rows_named", "events"], pl.Int64)
    return pl.DataFrame(
        rows,
        {"source": pl.String, "activity": pl.String, **numbers, "state": pl.String},
        orient="row",
    )


def tabulate_renamed(process: CompiledProcess, results: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Return `Audit.renamed`."""
    rules = [
        (source.name, rule.name) for source in process.sources for rule in source.classifier.rules
    ]
    rows = [
        (*rules[rule], rules[original][1], count)
        for name, counts in results.items()
        if name.startswith(RENAMED)
        for rule, original, count in counts.group_by(RULE, "original")
        .sum()
        .sort(RULE, "original")
        .rows()
    ]
    schema = {**dict.fromkeys(["source", "activity", "taken_from"], pl.String), "rows": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")
