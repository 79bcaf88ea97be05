"""Other attributes and activity names for the same cases and events."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from eventlog.compiler.types import find_common_type
from eventlog.errors import DataError, DeclarationError, format_list, require_known
from eventlog.frames.log_frames import LogFrames
from eventlog.log.expressions import INITIAL, OUTCOME_SCHEMA, LogExpression
from eventlog.model.columns import filter_public, is_reserved
from eventlog.model.metadata import ActivityInfo, Kind, LogMetadata


def add_case_columns(columns: Mapping[str, LogExpression], frames: LogFrames) -> LogFrames:
    """An attribute that is replaced loses its history."""
    names = dict.fromkeys([*frames.cases.collect_schema(), *columns])
    cases = frames.cases
    for column in columns.values():
        cases = column.add_case_columns(frames.with_cases(cases))
    cases = cases.with_columns(column.expr.alias(name) for name, column in columns.items())
    return frames.with_cases(cases.select(*names)).drop_history(columns)


def require_free_names(names: Collection[str]) -> None:
    if taken := [name for name in names if name == "case_id" or is_reserved(name)]:
        raise DeclarationError(f"The name {taken[0]!r} is reserved. Choose another with alias().")


def infer_kind(column: LogExpression, metadata: LogMetadata) -> Kind | None:
    """Return a derived attribute's kind. It is never impersonal: a literal can name a person."""
    kinds = {
        "outcome"
        if name in OUTCOME_SCHEMA and name in column.case_columns
        else metadata.attributes.get(name.removeprefix(INITIAL))
        for name in column.columns
    }
    inherited: tuple[Kind, ...] = (
        ("outcome",) if column.dtype == pl.Boolean else ("text", "person", "outcome", "unsure")
    )
    return next((kind for kind in inherited if kind in kinds), None)


def describe_new_attributes(metadata: LogMetadata, kinds: Mapping[str, Kind | None]) -> LogMetadata:
    """Return `metadata` with these attributes. Earlier declarations of their names are removed."""
    attributes = {name: kind for name, kind in {**metadata.attributes, **kinds}.items() if kind}
    update: dict[str, object] = {"attributes": attributes}
    for field in ("orders", "lookups", "changed_as"):
        update[field] = {
            n: value for n, value in getattr(metadata, field).items() if n not in kinds
        }
    for field in ("multi_valued", "shadowed"):
        update[field] = tuple(name for name in getattr(metadata, field) if name not in kinds)
    return metadata.model_copy(update=update)


def read_lookup_table(
    frame: object, on: Sequence[str], case_schema: pl.Schema, metadata: LogMetadata
) -> pl.DataFrame:
    """Return the rows of a table to join, with keys of the same types as the cases'."""
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise DeclarationError(
            f"frame: expected a Polars frame, got {type(frame).__name__}. "
            "el.read_table reads a file, and pl.from_pandas converts a pandas frame."
        )
    schema = frame.collect_schema()
    require_known("case attribute", on, filter_public(case_schema))
    require_known("column of the frame", on, schema)
    added = [name for name in schema if name not in on]
    require_free_names(added)
    if clashes := [name for name in added if name in case_schema]:
        raise DeclarationError(
            f"The cases already have {format_list(clashes)}. Rename or drop that in the frame."
        )
    rows = frame.lazy().drop_nulls(on).collect()
    rows = rows.with_columns(_cast_key(rows[name], case_schema[name]) for name in on)
    keys = rows.select(on)
    if (duplicates := keys.filter(keys.is_duplicated()).unique().sort(on)).height:
        examples = [key[0] if len(key) == 1 else key for key in duplicates.head(1000).rows()]
        raise DataError(
            f"The frame has several rows for the {format_list(on)} {format_list(examples, 5)}, and "
            "a case can take only one. Aggregate it, or keep one row with unique()."
        )
    for name in on:
        _require_no_ids_for_names(rows[name], metadata)
    return rows


def _require_no_ids_for_names(keys: pl.Series, metadata: LogMetadata) -> None:
    is_person = metadata.attributes.get(keys.name) == "person"
    shows_names = is_person and (metadata.has_names or metadata.pseudonymous)
    if shows_names and len(keys) and keys.str.contains(r"^\d+$").all():
        raise DataError(
            f"The frame has ids in {keys.name!r}, and this log shows people by name or pseudonym. "
            "Join on those, or read the log without names=True."
        )


def _cast_key(keys: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A table that was read as text still matches integer ids."""
    if keys.dtype == dtype:
        return keys
    if find_common_type(keys.name, [keys.dtype, dtype]) == pl.String:
        keys = keys.cast(pl.String)
    converted = keys.cast(dtype, strict=False)
    if converted.has_nulls():
        raise DataError(
            f"The cases' {keys.name!r} is {dtype}, and the frame has "
            f"{keys.filter(converted.is_null())[0]!r} there. Join on values of the same type."
        )
    return converted


def join_cases(rows: pl.DataFrame, on: Sequence[str], frames: LogFrames) -> LogFrames:
    return frames.with_cases(frames.cases.join(rows.lazy(), on, "left", maintain_order="left"))


def rename_activities(names: Mapping[str, str], frames: LogFrames) -> LogFrames:
    """`names` has every activity, in the order of the Enum."""
    labels = pl.Series([*names.values()], dtype=pl.Enum([*dict.fromkeys(names.values())]))
    activity = pl.lit(labels).gather(pl.col("activity").to_physical()).alias("activity")
    return frames.with_events(frames.events.with_columns(activity))


def describe_renamed_activities(
    mapping: Mapping[str, str], metadata: LogMetadata
) -> dict[str, ActivityInfo]:
    kept = {name: info for name, info in metadata.activities.items() if name not in mapping}
    return kept | {name: ActivityInfo(name=name) for name in mapping.values()}
