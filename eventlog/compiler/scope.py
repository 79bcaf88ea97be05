"""The tables and named views that declarations can read, and queries over them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from eventlog.errors import DeclarationError, format_unknown
from eventlog.model.declarations import Tables, View


class MissingTableError(DeclarationError, KeyError):
    """A view reads a table that was not given."""

    __str__ = Exception.__str__


class Scope(Mapping[str, pl.LazyFrame]):
    """Tables and views by name. A view is defined when it is first read."""

    def __init__(self, tables: Tables, views: Mapping[str, View]) -> None:
        self.views = views
        self.frames = {name: frame for name, frame in tables.items() if name not in views}

    def __getitem__(self, name: str) -> pl.LazyFrame:
        if name not in self.frames:
            if name not in self.views:
                raise MissingTableError(format_unknown("table", name, self))
            self.frames[name] = self.views[name](self).lazy()
        return self.frames[name]

    def __contains__(self, name: object) -> bool:
        return name in self.frames or name in self.views

    def __iter__(self) -> Iterator[str]:
        return iter({**self.frames, **self.views})

    def __len__(self) -> int:
        return len({*self.frames, *self.views})

    def resolve(self, table: str | View) -> pl.LazyFrame:
        """Return the rows of a table name, a view name or an unnamed view."""
        return self[table] if isinstance(table, str) else table(self).lazy()


class ParentKey(NamedTuple):
    """A row belongs to the case of the rows of `table` whose `to` equals its `key`.

    Both expressions give Int64.
    """

    table: str
    key: pl.Expr
    to: pl.Expr


PartitionKey = pl.Expr | ParentKey
"""A row's case id, a prefix of that id, or the reference to a row that has one."""


class Query(NamedTuple):
    """Rows that the plan of a partition starts from."""

    build: Callable[[Scope], pl.LazyFrame]
    partition_key: PartitionKey | None = None
    """With a key, the query runs on the whole tables, and its result is partitioned by the key.
    Without one, it runs on each partition's rows of the tables."""
    table: str | None = None
    """The only table or view that the query reads, if it treats each row independently."""


def encode_key(parts: Sequence[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
    """Return a key as Int64. A hash collision only sends a row to one partition too many."""
    if len(parts) == 1 and parts[0][1].is_integer():
        return parts[0][0].cast(pl.Int64, wrap_numerical=True)
    fields = (part if dtype.is_temporal() else part.cast(pl.String) for part, dtype in parts)
    return pl.struct(*fields).hash().reinterpret(signed=True)
