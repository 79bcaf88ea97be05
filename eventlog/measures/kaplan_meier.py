"""Kaplan-Meier quantiles. A running case is censored: it lasts at least its age."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from eventlog.model.columns import DURATION

TOLERANCE = 1e-9
"""A long product may miss a share that it equals exactly by this much."""


def sort_observations(duration: pl.Expr, age: pl.Expr) -> pl.Expr:
    """Aggregate cases into a sorted list of twice their time, plus one if they are censored."""
    observations = pl.coalesce(duration.to_physical() * 2, age.to_physical() * 2 + 1)
    return observations.drop_nulls().sort().implode()


def estimate_quantiles(observations: pl.Expr, shares: Mapping[str, float]) -> list[pl.Expr]:
    """Return for each share the time by which it is done, or null if the curve does not reach it.

    Where the curve equals the share exactly, this is the midpoint of that flat part, as in R's
    `survfit`. Without censored cases the median is then the usual one.
    """
    observation = pl.element()
    at_risk = pl.int_range(pl.len(), 0, -1)
    share_open = (1 - (1 - (observation & 1)) / at_risk).cum_prod()

    def find_time(threshold: float) -> pl.Expr:
        return observation.get((share_open > threshold).sum(), null_on_oob=True) // 2

    def estimate(share: float) -> pl.Expr:
        flat_end = find_time(1 - share - TOLERANCE).fill_null(observation.last() // 2)
        return ((find_time(1 - share + TOLERANCE) + flat_end) / 2).round().cast(pl.Int64)

    return [observations.list.agg(estimate(s)).cast(DURATION).alias(n) for n, s in shares.items()]
