"""Keyed pseudonyms. A value stays in the clear only if it is declared impersonal, or kept."""

from __future__ import annotations

import hmac
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from eventlog.errors import DeclarationError, require_known
from eventlog.frames.log_frames import CASES, CHANGES, EVENTS, LogFrames
from eventlog.frames.steps import Step
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.people import CHANGE_VALUES, map_people
from eventlog.model.columns import EVENT_COLUMNS, filter_public
from eventlog.model.metadata import IMPERSONAL_KINDS, Kind, LogMetadata, filter_by_kind

ID_LIST_PATTERN = re.compile(r"(.+:)?(\d+(?:, \d+)+)")
MaskedColumns = Mapping[str, list[str]]


def pseudonymize(
    log: EventLog, *, key: str | bytes, people: Collection[str] = (), keep: Collection[str] = ()
) -> EventLog:
    """Replace each person with a stable pseudonym, and hide whatever else might name one.

    An attribute, its history and a changed field stay readable only if their source declares them
    impersonal, they are Boolean, or `keep` names them. Other attributes get pseudonyms, other
    change values become null, and free text is removed. The distinct values are read now, so that
    the key is in no query plan.

    Args:
        log: The event log.
        key: A long secret. The same key gives the same pseudonyms in every run.
        people: Further attributes and changed fields that hold people.
        keep: Attributes and changed fields that name no person.

    Returns:
        The pseudonymised log. Its durations and user counts are unchanged.

    Raises:
        DeclarationError: If `key` is empty, or `people` or `keep` has an unknown name.

    Examples:
        >>> shared = el.pseudonymize(log, key="a long secret of your own")
        >>> el.summarize(shared).collect()["median_users"].item()
        3.0
    """
    require_log(log)
    if not isinstance(key, str | bytes) or not key:
        raise DeclarationError("key: expected a secret, such as one from secrets.token_hex().")
    people, keep = ([names] if isinstance(names, str) else names for names in (people, keep))
    overrides: dict[str, Kind] = {**dict.fromkeys(keep, "code"), **dict.fromkeys(people, "person")}
    metadata = _apply_overrides(log.metadata, overrides)
    attributes = {frame: _list_attributes(log, frame) for frame in (EVENTS, CASES)}
    masked = {
        frame: [
            name
            for name, dtype in schema.items()
            if _needs_mask(dtype, metadata.attributes.get(name))
        ]
        for frame, schema in attributes.items()
    }

    distinct = log.apply(partial(_list_distinct_values, masked, metadata)).unique().collect()
    known = [*attributes[EVENTS], *attributes[CASES], *distinct["field"].drop_nulls()]
    known += [
        name for fields in (log.metadata.fields, *log.metadata.systems.values()) for name in fields
    ]
    require_known("attribute or changed field", overrides, known)
    secret, values = key.encode() if isinstance(key, str) else key, distinct["value"].drop_nulls()
    values = values.filter(values != "")
    pseudonyms = pl.Series([_compute_pseudonym(secret, value) for value in values], dtype=pl.String)

    log = log.with_steps(Step.from_function(partial(_mask, masked, metadata, values, pseudonyms)))
    return replace(log, metadata=_remove_masked_values(metadata, masked[CASES], bool(people)))


def _apply_overrides(metadata: LogMetadata, overrides: Mapping[str, Kind]) -> LogMetadata:
    """An attribute and its changed field hold the same values, under whichever name it is given."""
    pairs = [*metadata.changed_as.items()]
    linked = {
        other: overrides[name]
        for name, other in [*pairs, *(pair[::-1] for pair in pairs)]
        if name in overrides
    }

    def override(kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        # A kept number stays a number, for typed exports.
        new = {**linked, **overrides}
        return {
            **kinds,
            **{
                n: k
                for n, k in new.items()
                if k == "person" or kinds.get(n) not in IMPERSONAL_KINDS
            },
        }

    return metadata.model_copy(
        update={
            "attributes": override(metadata.attributes),
            "fields": override(metadata.fields),
            "systems": {prefix: override(fields) for prefix, fields in metadata.systems.items()},
        }
    )


def _remove_masked_values(
    metadata: LogMetadata, masked: Collection[str], hides_filters: bool
) -> LogMetadata:
    return metadata.model_copy(
        update={
            "pseudonymous": True,
            "orders": {
                name: order for name, order in metadata.orders.items() if name not in masked
            },
            "lookups": {
                name: names for name, names in metadata.lookups.items() if name not in masked
            },
            "link": None,
            # A filter's description may quote a value of an attribute that `people` names.
            "filters": ("a chosen part",)
            if hides_filters and metadata.filters
            else metadata.filters,
        }
    )


def _list_attributes(log: EventLog, frame: str) -> dict[str, pl.DataType]:
    schema, roles = (
        log.schemas[frame],
        (*EVENT_COLUMNS, "end_timestamp") if frame == EVENTS else ("case_id",),
    )
    return {name: schema[name] for name in filter_public(schema) if name not in roles}


def _needs_mask(dtype: pl.DataType, kind: Kind | None) -> bool:
    """A Boolean cannot hold an identifier, and two pseudonyms would not hide it."""
    return kind == "person" or (kind not in IMPERSONAL_KINDS and dtype != pl.Boolean)


def _list_distinct_values(
    masked: MaskedColumns, metadata: LogMetadata, frames: LogFrames
) -> pl.LazyFrame:
    """Return each `value` that needs a pseudonym, and each changed `field`."""
    columns = [(frames.events, name) for name in ("user", *masked[EVENTS])]
    columns += [
        (frames.events.filter(metadata.is_field_of_kind("person")), name) for name in CHANGE_VALUES
    ]
    columns += [(frames.cases, name) for name in masked[CASES]]
    columns += [
        (frames[CHANGES + n], side)
        for n in masked[CASES]
        if n in frames.tracked
        for side in ("old", "new")
    ]
    values = [
        rows.select(value=_to_text(pl.col(name), rows.collect_schema()[name])).unique()
        for rows, name in columns
    ]
    fields = frames.events.select(field=pl.col("changed_attr").unique().cast(pl.String))
    return pl.concat([*values, fields], how="diagonal")


def _mask(
    masked: MaskedColumns,
    metadata: LogMetadata,
    values: pl.Series,
    pseudonyms: pl.Series,
    frames: LogFrames,
) -> LogFrames:
    def look_up(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return _to_text(column, dtype).replace_strict(
            values, pseudonyms, default=None, return_dtype=pl.String
        )

    frames = map_people(frames, look_up, masked[EVENTS], masked[CASES])
    is_person = metadata.is_field_of_kind("person")
    is_impersonal = metadata.is_field_of_kind(*IMPERSONAL_KINDS)
    # A string's buffer keeps the bytes of masked neighbours. concat_str copies only the string.
    change_values = (
        pl.when(is_person)
        .then(look_up(pl.col(name), pl.String()))
        .when(is_impersonal, pl.col(name).is_not_null())
        .then(pl.concat_str(pl.when(is_impersonal).then(name).otherwise(pl.lit("")), pl.lit("")))
        .alias(name)
        for name in CHANGE_VALUES
    )
    free_text = filter_by_kind(metadata.attributes, "text")
    events = frames.events.with_columns(change_values).drop(free_text, strict=False)
    return (
        frames.with_events(events)
        .with_cases(frames.cases.drop(free_text, strict=False))
        .drop_history(free_text)
    )


def _to_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Return the text that a value's pseudonym is computed from. A list or struct has none."""
    if dtype.is_nested() or dtype == pl.Object:
        return pl.when(False).then(column.is_null().cast(pl.String))
    if dtype == pl.Binary:
        return column.bin.encode("hex")
    text = (column.to_physical() if dtype == pl.Duration else column).cast(pl.String)
    return text.str.strip_suffix(".0") if dtype.is_float() else text


def _compute_pseudonym(secret: bytes, person: str) -> str:
    if id_list := ID_LIST_PATTERN.fullmatch(person):
        system, ids = id_list[1] or "", id_list[2].split(", ")
        return ", ".join(sorted(_compute_pseudonym(secret, system + each) for each in ids))
    return "u" + hmac.digest(secret, person.encode(), "sha256")[:8].hex()
