"""`by=`: the groups of cases that a result has a row for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from eventlog.errors import DeclarationError, find_duplicates
from eventlog.log.event_log import EventLog
from eventlog.log.expressions import INITIAL, LogExpression

By = str | pl.Expr | Sequence[str | pl.Expr] | None


class Groups(NamedTuple):
    """Groups have internal column names, `keys`, until a measure's last step renames them."""

    names: list[str]
    exprs: list[pl.Expr]
    """Each treats cases independently, and has its key as its name."""
    columns: list[str]
    """The case columns that `exprs` read."""
    orders: Mapping[str, Sequence[str]]
    """For ordered attributes, their values in the source's order."""

    @property
    def keys(self) -> list[str]:
        return [expr.meta.output_name() for expr in self.exprs]

    def require_unused(self, result_columns: Collection[str]) -> None:
        if clashes := [name for name in self.names if name in result_columns]:
            raise DeclarationError(
                f"by={clashes[0]!r}: the result has its own column of that name. "
                "Rename yours with alias()."
            )

    def sort(
        self, rows: pl.LazyFrame, before: Sequence[str] = (), after: Sequence[str] = ()
    ) -> pl.LazyFrame:
        """Sort by `before`, then by the groups in the source's order, then by `after`."""
        sort_keys: list[str | pl.Expr] = [*before]
        for name, key in zip(self.names, self.keys, strict=True):
            order = self.orders.get(name)
            sort_keys += [pl.col(key).cast(pl.Enum(order), strict=False), key] if order else [key]
        return rows.sort(*sort_keys, *after, nulls_last=True) if sort_keys or after else rows

    def rename_keys(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.rename(dict(zip(self.keys, self.names, strict=True)))

    def over(self, expr: pl.Expr) -> pl.Expr:
        return expr.over(self.keys) if self.keys else expr


def resolve_groups(log: EventLog, by: By) -> list[LogExpression]:
    columns = by if isinstance(by, list | tuple) else [] if by is None else [by]
    resolved = [log.resolver.resolve_column(column) for column in columns]
    if duplicates := find_duplicates(column.name for column in resolved):
        raise DeclarationError(
            f"by=: two groups are named {duplicates[0]!r}. Rename one with alias()."
        )
    return resolved


def get_order(log: EventLog, column: LogExpression) -> Sequence[str]:
    if not column.expr.meta.undo_aliases().meta.is_column():
        return ()
    return log.metadata.orders.get(column.columns[0].removeprefix(INITIAL), ())
