"""Builders of Polars expressions that many modules share."""

from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from operator import or_

import polars as pl

MAX_EQUALITY_TESTS = 6
"""Up to this many equality tests are several times as fast as hashing every value."""


def is_one_of(column: pl.Expr, texts: Collection[str]) -> pl.Expr:
    """Return whether the value of `column` is one of `texts`."""
    if len(texts) > MAX_EQUALITY_TESTS:
        return column.is_in(list(texts))
    return reduce(or_, (column == text for text in texts)) if len(texts) else pl.lit(False)


def map_elementwise(
    column: pl.Expr, parse: Callable[[pl.Series], pl.Series], dtype: pl.DataType | type[pl.DataType]
) -> pl.Expr:
    """Apply `parse` to each batch of `column`. A row's result must not depend on other rows.

    The expression can be pickled if `parse` can. `Expr.map_batches` would wrap it in a closure.
    """
    return pl.map_batches([column], partial(_apply_to_first, parse), dtype, is_elementwise=True)


def _apply_to_first(
    function: Callable[[pl.Series], pl.Series], batches: Sequence[pl.Series], **_: object
) -> pl.Series:
    return function(batches[0])
