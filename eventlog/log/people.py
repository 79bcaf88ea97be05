"""The columns of a log in which a person can appear."""

from __future__ import annotations

from collections.abc import Callable, Collection

import polars as pl

from eventlog.frames.log_frames import CASES, CHANGES, EVENTS, LogFrames
from eventlog.model.metadata import LogMetadata, filter_by_kind

CHANGE_VALUES = ("changed_from", "changed_to")
MapPerson = Callable[[pl.Expr, pl.DataType], pl.Expr]


def map_people(
    frames: LogFrames,
    map_person: MapPerson,
    event_attributes: Collection[str],
    case_attributes: Collection[str],
) -> LogFrames:
    """Apply `map_person` to `user`, to these attributes, and to the attributes' histories."""
    columns = {
        EVENTS: ("user", *event_attributes),
        CASES: case_attributes,
        **{CHANGES + name: ("old", "new") for name in case_attributes if name in frames.tracked},
    }
    replaced = {}
    for frame, names in columns.items():
        schema = frames[frame].collect_schema()
        replaced[frame] = frames[frame].with_columns(
            map_person(pl.col(name), schema[name]).alias(name) for name in names if name in schema
        )
    return frames.with_frames(replaced)


def replace_ids_with_names(
    people: pl.DataFrame, metadata: LogMetadata, frames: LogFrames
) -> LogFrames:
    """Replace each `id` of `people` with its `name`. An id without a name stays, as text."""
    ids, name = people["id"].cast(pl.String), pl.col("name")
    is_ambiguous = name.is_duplicated() | name.str.contains(r"^\d+$|\(\d+\)$")
    names = people.select(
        pl.when(is_ambiguous).then(pl.format("{} ({})", name, "id")).otherwise(name)
    ).to_series()

    def look_up_name(person: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype.is_integer():
            found = person.replace_strict(people["id"], names, default=None, return_dtype=pl.String)
            return pl.coalesce(found, person.cast(pl.String))
        return person.str.split(", ").list.eval(pl.element().replace(ids, names)).list.join(", ")

    attributes = filter_by_kind(metadata.attributes, "person")
    frames = map_people(frames, look_up_name, attributes, attributes)
    is_person = metadata.is_field_of_kind("person")
    values = (
        pl.when(is_person).then(pl.col(c).replace(ids, names)).otherwise(c) for c in CHANGE_VALUES
    )
    return frames.with_events(frames.events.with_columns(values))
