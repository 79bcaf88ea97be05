"""The names and types of a log's columns.

Internal columns start with two underscores. Users' attributes cannot, so the two never collide.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import IntFlag

import polars as pl

INSTANT = pl.Datetime("us", "UTC")
DURATION = pl.Duration("us")
DEFAULT_SORTING = 490
# Timestamps outside this range are placeholders or typing errors.
MIN_TIMESTAMP, MAX_TIMESTAMP = datetime(1980, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)

CHANGE_COLUMNS = ("changed_attr", "changed_from", "changed_to")
ORIGIN_COLUMNS = ("origin_table", "origin_key")
EVENT_COLUMNS = (
    "case_id",
    "activity",
    "timestamp",
    "user",
    "sorting",
    *CHANGE_COLUMNS,
    *ORIGIN_COLUMNS,
)

CASE_INDEX = "__case_index"
"""In every frame: the case's row index in its partition, before any filter. It is never stored."""

# The span is stored with the rows, so that it survives filters, merges and saving.
SPAN_FLAGS = "__span"
DONE = "__done"
CANCELLED = "__cancelled"
PRIVATE = "__private"
"""Whether an event is a note that is not public."""
CASE_PRESENT = "__present"
"""In a merged log: the present of the log that the case came from."""


class SpanFlag(IntFlag):
    """The bits of `SPAN_FLAGS`. A case starts or ends at its first or last event with the bit."""

    FIRST_STARTS = 1
    LAST_STARTS = 2
    FIRST_ENDS = 4
    LAST_ENDS = 8


START_FLAGS = SpanFlag.FIRST_STARTS | SpanFlag.LAST_STARTS
END_FLAGS = SpanFlag.FIRST_ENDS | SpanFlag.LAST_ENDS


def has_flag(flags: SpanFlag) -> pl.Expr:
    """Return whether an event has any of these span flags."""
    return (pl.col(SPAN_FLAGS) & int(flags)) != 0


def list_columns_read(expr: pl.Expr, schema: pl.Schema) -> list[str]:
    """Return the columns that `expr` reads. `meta.root_names` misses those of a selector.

    >>> list_columns_read(pl.coalesce(pl.col("a", "b")), pl.Schema({"a": pl.Int8, "b": pl.Int8}))
    ['a', 'b']
    """
    if not expr.meta.has_multiple_outputs():
        return list(dict.fromkeys(expr.meta.root_names()))
    if inputs := expr.meta.pop():
        return list(
            dict.fromkeys(n for each in inputs[::-1] for n in list_columns_read(each, schema))
        )
    return schema.to_frame().lazy().select(expr).collect_schema().names()


def filter_public(columns: Iterable[str]) -> list[str]:
    """Return the column names that are not internal."""
    return [column for column in columns if not column.startswith("__")]


def is_reserved(name: str) -> bool:
    """Return whether `name` is internal, or Polars would read it as a pattern."""
    return name == "*" or name.startswith("__") or (name[:1], name[-1:]) == ("^", "$")


def normalize_name(name: str) -> str:
    """Return a column name without its letter case, spacing and punctuation.

    >>> normalize_name(" Created On "), normalize_name("author$id")
    ('created_on', 'author_id')
    """
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")
