"""The declarations: which rows of which tables are cases and events."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from eventlog.errors import DeclarationError
from eventlog.model.columns import DEFAULT_SORTING
from eventlog.model.metadata import Kind

Tables = Mapping[str, pl.LazyFrame]
InputTables = Mapping[str, pl.LazyFrame | pl.DataFrame]
View = Callable[[Tables], pl.LazyFrame]
Column = str | pl.Expr
Condition = str | pl.Expr
Key = Annotated[
    tuple[Column, ...],
    BeforeValidator(lambda key: (key,) if isinstance(key, str | pl.Expr) else key),
    Field(min_length=1),
]
ColumnNames = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda key: (key,) if isinstance(key, str) else key),
    Field(min_length=1),
]
Lookups = Mapping[str, Mapping[str, str]]
Kinds = Mapping[str, Kind] | Callable[[Tables], Mapping[str, Kind]]


class Declaration(BaseModel):
    model_config = ConfigDict(
        frozen=True, arbitrary_types_allowed=True, extra="forbid", defer_build=True
    )

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problems = {str(each["loc"][0]): each for each in reversed(error.errors())}
            raise DeclarationError(
                " ".join(
                    f"{type(self).__name__}, {name}=: {each['msg']}"
                    + (f", got {each['input']!r:.60}." if each["type"] != "missing" else ".")
                    for name, each in reversed(problems.items())
                )
            ) from None

    # Expressions have no equality of their own.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


class Activity(Declaration):
    """A name for the rows that meet a condition. Without a condition it is the ELSE.

    >>> Activity("Block", "field = 'block' AND new = 'X'", sorting=30).name
    'Block'

    A rule with its own `timestamp` (and `user`) is about another moment of the row, so it stands
    outside the chain: an order's row can give Create Order and Ship Order.
    """

    name: str = Field(min_length=1)
    when: Condition | None = None
    sorting: int = Field(default=DEFAULT_SORTING, ge=-(2**31), lt=2**31)
    timestamp: Column | None = None
    user: Column | None = None
    id: int | None = None
    labels: Mapping[str, str] = {}

    def __init__(self, name: str, when: Condition | None = None, **options: Any) -> None:
        super().__init__(name=name, when=when, **options)


class Rule(Activity):
    """An activity, and how it came to be among its source's."""

    is_independent: bool = Field(default=False, repr=False)
    """It applies by itself, whatever other rules a row meets."""
    declared_in: str | None = Field(default=None, repr=False)
    """Where it was written, for errors."""
    is_added: bool = Field(default=False, repr=False)
    """By `with_activities`: it renames rows, but does not take them from the span."""
    is_dropped: bool = Field(default=False, repr=False)
    """By `without`: it still takes its rows, and they yield no event."""
    is_column_value: bool = Field(default=False, repr=False)
    """It stands for a value of the source's `activity` column."""

    @classmethod
    def of(cls, activity: Activity, **history: Any) -> Rule:
        if isinstance(activity, Rule) and not history:
            return activity
        return cls.model_construct(**vars(activity) | history)

    def __repr_name__(self) -> str:
        return "Activity"


class Saves(Declaration):
    """The table that says when, by whom and on which case a source's rows were saved.

    `key` is the source's column or columns that name a save, and `to` the saves' own, by default
    the same. With `order`, a column of the source, each row gets its `position` in its save.

    >>> Saves("journals", key="journal_id", to="id").to
    ('id',)
    """

    table: str | View
    key: ColumnNames
    to: ColumnNames
    order: str | None = None

    def __init__(
        self,
        table: str | View,
        *,
        key: str | Sequence[str],
        to: str | Sequence[str] | None = None,
        order: str | None = None,
    ) -> None:
        super().__init__(table=table, key=key, to=to or key, order=order)


class EventSource(Declaration):
    """A table or a view, the roles of its columns, and the activities that name its rows."""

    name: str
    table: str | View
    case: Key
    timestamp: Column
    origin: Key
    saves: Saves | None = None
    """Where each row's save is. Roles and rules see its columns beside the row's own."""
    activities: tuple[Activity, ...] = ()
    activity: Column | None = None
    """A column that names the rows which no rule names."""
    names: Callable[[Tables], Sequence[str]] | None = None
    """The values that `activity` can have, where that is quicker than reading them all."""
    user: Column | None = None
    sequence: Column | None = None
    changed_attr: Column | None = None
    changed_from: Column | None = None
    changed_to: Column | None = None
    changed_label: Column | None = None
    """What the audit calls a change that no rule names. By default `changed_attr`."""
    end_timestamp: Column | None = None
    attributes: tuple[Column, ...] = ()
    origin_table: str | None = None
    match: Literal["first", "all"] = "first"
    time_zone: str | None = None
    optional: bool = False
    """Skip the source when a table that it reads is not there."""
    by_case: bool = False
    """A case's rows depend only on that case's rows in the tables of `Process.by_case`."""
    may_repeat: bool | None = None
    """Whether joins can repeat an origin. By default a view or `saves` can."""
    starts: Condition | None = None
    ends: Condition | None = None
    """Further conditions for a row to start or end the span, beside having the span's activity."""

    def __init__(self, name: str, table: str | View, **options: Any) -> None:
        super().__init__(name=name, table=table, **options)


class Cases(Declaration):
    """The table with one row a case. With `attributes=None` all its other columns are kept."""

    table: str | View
    id: Key
    attributes: tuple[Column, ...] | None = ()
    start: Column | None = None
    """When a case's history starts. By default at its first row in any source."""
    by_case: bool = False

    def __init__(self, table: str | View, **options: Any) -> None:
        super().__init__(table=table, **options)


class History(Declaration):
    """The rows of a source that change a case attribute. Rules do not matter to it.

    By default they are those whose `changed_attr` is `field` or the attribute's name, with the
    values `changed_from` and `changed_to`. Several for one attribute add up.

    >>> History("status", "changes", when="field = 'state'").attribute
    'status'
    """

    attribute: str
    source: str
    field: str | None = None
    """Its `changed_attr`, if that is not its name."""
    when: Condition | None = None
    old: Column | None = None
    new: Column | None = None
    timestamp: Column | None = None

    def __init__(self, attribute: str, source: str, **options: Any) -> None:
        super().__init__(attribute=attribute, source=source, **options)


class Occurrence(Declaration):
    """The first or the last of a case's events that have one of these activities, or any."""

    pick: Literal["first", "last"]
    names: tuple[str, ...] = ()
    where: Condition | None = None
    label: str | None = None

    def describe(self, labels: Mapping[str, str]) -> str:
        names = " or ".join(labels.get(name, name) for name in self.names) or "event"
        return self.label or f"the {self.pick} {names}" + " that counts" * (self.where is not None)


def first(*names: str, where: Condition | None = None, label: str | None = None) -> Occurrence:
    """The first event of a case that has one of these activities and meets `where`.

    >>> answer = first("Take Note", where="user <> author")
    """
    return Occurrence(pick="first", names=names, where=where, label=label)


def last(*names: str, where: Condition | None = None, label: str | None = None) -> Occurrence:
    """The last event of a case that has one of these activities and meets `where`.

    >>> end = last("Close Issue", "Reject")
    """
    return Occurrence(pick="last", names=names, where=where, label=label)


def to_start_occurrence(start: str | Occurrence) -> Occurrence:
    return first(start) if isinstance(start, str) else start


def to_end_occurrence(end: str | Occurrence) -> Occurrence:
    return last(end) if isinstance(end, str) else end


class Span(Declaration):
    """What throughput means for a process. `done` and `cancelled` are conditions on cases.

    A cancelled case is finished without its end event.

    >>> Span("Create Order", "Pay", cancelled="is_deleted").end.pick
    'last'
    """

    start: Occurrence
    end: Occurrence
    done: Condition | None = None
    cancelled: Condition | None = None

    def __init__(
        self,
        start: str | Occurrence,
        end: str | Occurrence,
        done: Condition | None = None,
        cancelled: Condition | None = None,
    ) -> None:
        super().__init__(
            start=to_start_occurrence(start),
            end=to_end_occurrence(end),
            done=done,
            cancelled=cancelled,
        )
        if self.start.where is not None or self.end.where is not None:
            raise DeclarationError(
                "A span takes no where=. Give those rows an activity of their own, or pass the "
                "occurrence to a measure as start= or end=."
            )

    @property
    def names(self) -> tuple[str, ...]:
        return self.start.names + self.end.names


class Via(Declaration):
    """A table reaches its case through a parent: its `key` is the parent's `to`."""

    parent: str
    key: str
    to: str

    def __init__(self, parent: str, *, key: str, to: str) -> None:
        super().__init__(parent=parent, key=key, to=to)


class Check(Declaration):
    """Something for the audit to look for. `rows` gives the offenders."""

    name: str
    meaning: str
    rows: View
    by_case: bool = False

    def __init__(self, name: str, meaning: str, rows: View, *, by_case: bool = False) -> None:
        super().__init__(name=name, meaning=meaning, rows=rows, by_case=by_case)


class ProcessDeclaration(Declaration):
    """What a `Process` holds."""

    cases: Cases
    sources: tuple[EventSource, ...]
    span: Span | None = None
    history: tuple[History, ...] | Callable[[Tables], Sequence[History]] = ()
    unused_sources: tuple[EventSource, ...] = Field(default=(), repr=False)
    """Those that `only` left out. The history still reads them."""
    orders: Mapping[str, Sequence[str]] | Callable[[Tables], Mapping[str, Sequence[str]]] = {}
    """The order in which results show an attribute's values."""
    lookups: Lookups | Callable[[Tables], Lookups] = {}
    """For attributes that a look-up table names: the name of each id, with ids as text."""
    multi_valued: tuple[str, ...] | Callable[[Tables], Sequence[str]] = ()
    """Attributes whose value is a list of names, joined by a comma and a space."""
    views: Mapping[str, View] = {}
    """Named views. Sources and other views read them like tables, and each is computed once."""
    by_case: Mapping[str, Via | Key] = {}
    """How large tables split by case, the case table first: by the case key or its first parts."""
    fields: Kinds = {}
    """What each `changed_attr` holds, for pseudonyms and typed exports."""
    attributes: Kinds = {}
    """The same for case attributes and extra event columns."""
    people: Callable[[Tables], pl.DataFrame | None] | None = None
    """The `id` and `name` of each person, if the log is to show names."""
    checks: tuple[Check, ...] = ()
    terms: Callable[[Tables, str], pl.Expr | None] | None = None
    """Defines a column that a rule reads and its rows lack, such as a condition on a look-up."""


def to_expression(name: Column) -> pl.Expr:
    """A column given by name or as an expression."""
    return name if isinstance(name, pl.Expr) else pl.col(name)
