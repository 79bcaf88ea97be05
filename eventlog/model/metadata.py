"""A log's metadata. The field names are part of the store format and of written XES files."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import polars as pl
from pydantic import BaseModel, ConfigDict

Kind = Literal["person", "text", "code", "number", "date", "unsure", "outcome"]
"""What an attribute or a changed field holds.

`code` is text or an id that names no person, and `text` is free text. `unsure` is a number that
may be a person's id. `outcome` is derived from a case's own duration or state.
"""
IMPERSONAL_KINDS: tuple[Kind, ...] = ("code", "number", "date")
DEFAULT_SPAN = ("the first event", "the last event")


def filter_by_kind(kinds: Mapping[str, Kind], *selected: Kind) -> list[str]:
    """Return the names in `kinds` that have one of the `selected` kinds."""
    return [name for name, kind in kinds.items() if kind in selected]


class ActivityInfo(BaseModel):
    """An activity's technical name, its number, and its label in each language."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    id: int | None = None
    labels: dict[str, str] = {}

    def label(self, language: str) -> str:
        """Return the label in `language`, else in English, else the name."""
        return self.labels.get(language) or self.labels.get("EN") or self.name


class LogMetadata(BaseModel):
    """What measures and exports need to know about a log beyond its rows."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    activities: dict[str, ActivityInfo] = {}
    span: tuple[str, str] = DEFAULT_SPAN
    """Descriptions of the span's start and end."""
    fields: dict[str, Kind] = {}
    """The kind of each `changed_attr`."""
    attributes: dict[str, Kind] = {}
    """The kind of each case attribute and extra event column."""
    changed_as: dict[str, str] = {}
    """For each tracked attribute, the `changed_attr` of the events that change it."""
    systems: dict[str, dict[str, Kind]] = {}
    """In a merged log, each system's `fields`, by the prefix of its case ids."""
    skipped_sources: tuple[str, ...] = ()
    source: str = ""
    """A description of the input."""
    link: str | None = None
    """The URL of a case in its tracker, without the trailing id."""
    filters: tuple[str, ...] = ()
    """A description of each filter. None contains a value that may name a person."""
    is_cohort: bool = False
    """Cases were selected by time or outcome, so counts over time do not describe the process."""
    has_names: bool = False
    pseudonymous: bool = False
    time_zone: str = "UTC"
    present: datetime | None = None
    """None until it has been computed from the source's timestamps."""
    is_rewound: bool = False
    """Whether `as_of` has set the present."""
    orders: dict[str, list[str]] = {}
    """For ordered attributes, their values in the source's order."""
    lookups: dict[str, dict[str, str]] = {}
    """For attributes that a look-up table names: the name of each id."""
    multi_valued: tuple[str, ...] = ()
    """Attributes whose value is a list of names, joined by a comma and a space."""
    shadowed: tuple[str, ...] = ()
    """Attributes from `join_cases` that have the name of a derived column, such as `state`."""
    has_timestamps: bool = True
    """False if the source has no times, so that `timestamp` only encodes the event order."""
    without_users: tuple[str, ...] = ()
    """The id prefixes of the cases whose source has no user column."""
    lost_history: bool = False
    """Whether the log had a history, and was written in a format that has none."""

    @property
    def has_span(self) -> bool:
        return self.span != DEFAULT_SPAN

    def is_field_of_kind(self, *kinds: Kind) -> pl.Expr:
        """Return whether an event's `changed_attr` has one of these kinds."""
        field = pl.col("changed_attr")
        by_system = (
            pl.col("case_id").str.starts_with(prefix) & field.is_in(filter_by_kind(fields, *kinds))
            for prefix, fields in self.systems.items()
        )
        return pl.any_horizontal(field.is_in(filter_by_kind(self.fields, *kinds)), *by_system)
