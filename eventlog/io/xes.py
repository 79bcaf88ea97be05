"""Read an XES file into a table of traces and a table of events."""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from eventlog.errors import DataError, format_list
from eventlog.io import files
from eventlog.io.xes_tags import PROLOG_PATTERN, read_tags

MAX_COLUMNS = 2_000
MAX_CELLS = 4_000_000_000
MAX_CELLS_PER_VALUE = 100
SPARSITY_EXEMPT_CELLS = 10_000_000
HEADER_ELEMENTS = {"extension", "global", "classifier"}
OCEL_ELEMENTS = {"object-types", "event-types", "objects"}
ROLE = pl.Enum(["trace", "event", "global", "attribute", "missing", "other"])
SKIPPED_SCHEMA = pl.Schema({"trace": pl.UInt32(), "element": pl.String(), "key": pl.String()})

name, key, value = pl.col("name"), pl.col("key"), pl.col("value")
role, depth, trace, event = pl.col("role"), pl.col("depth"), pl.col("trace"), pl.col("event")


@dataclass(frozen=True)
class AttributeTable:
    """The attributes of all traces, or of all events.

    Attributes:
        traces: For each row, the index of its trace.
        columns: For each key, its text in each row.
        types: For each key, the XES types that its values have, such as `{"int"}`.
        defaults: For each key under `<global>`, its XES type and its value.
        skipped: The values that a later value of the same key replaced, in `SKIPPED_SCHEMA`.
    """

    traces: pl.Series
    columns: dict[str, pl.Series]
    types: dict[str, set[str]]
    defaults: dict[str, tuple[str, str]]
    skipped: pl.DataFrame


@dataclass(frozen=True)
class XesDocument:
    """The content of an XES file, as text.

    Attributes:
        skipped: The elements in traces that no column holds, in `SKIPPED_SCHEMA`.
        loose_event_count: The number of events that are in no trace.
    """

    attributes: dict[str, str]
    traces: AttributeTable
    events: AttributeTable
    skipped: pl.DataFrame
    loose_event_count: int


def is_xes(path: Path) -> bool:
    """Return whether `path` is a file with an XES name or an XES root element."""
    if not path.is_file() or files.is_workbook(path):
        return False
    if path.name.lower().endswith((".xes", ".xes.gz", ".xes.zip")):
        return True
    return bool(
        PROLOG_PATTERN.match(files.read_first_bytes(path, 2**14).removeprefix(codecs.BOM_UTF8))
    )


def read_document(path: Path) -> XesDocument:
    """Parse the XES file at `path`."""
    tags = read_tags(path)
    dictionary = tags.dictionary.with_columns(role=_classify_tags())
    outer, inner = _locate_elements(tags.sequence, dictionary["role"])
    in_trace, is_attribute = trace.is_not_null(), role == "attribute"
    is_event_child, is_value = event.is_not_null(), role.is_in(["attribute", "missing"])
    traces, events = outer.filter(in_trace, depth == 1), outer.filter(event.is_not_null())
    trace_children = outer.filter(in_trace, depth == 2, event.is_null())

    def describe(elements: pl.DataFrame) -> pl.DataFrame:
        return elements.hstack(dictionary["name", "key", "value"][elements["index"]])

    header = describe(outer.filter(~in_trace))
    log_children = header.filter(depth == 1)
    _require_xes_content(log_children, traces.height, path)
    trace_table = _pivot_attributes(
        traces["trace"],
        trace_children.filter(is_attribute).select("index", row=trace),
        dictionary,
        _get_defaults(header, "trace"),
        f"{path}: the table of traces",
    )
    event_table = _pivot_attributes(
        events["trace"],
        inner.select("index", row=event).filter(inner.select(is_event_child & is_attribute)[:, 0]),
        dictionary,
        _get_defaults(header, "event"),
        f"{path}: the table of events",
    )
    nested = inner.filter(~(is_event_child & is_value))
    nested = nested.hstack([outer["trace"].gather(nested["parent"])]).filter(in_trace)
    skipped = [
        describe(elements).select(trace, element=name, key=key).cast(SKIPPED_SCHEMA)
        for elements in (trace_children.filter(~is_value), nested)
    ]
    return XesDocument(
        attributes=dict(log_children.filter(is_attribute).select(key, value).iter_rows()),
        traces=trace_table,
        events=event_table,
        skipped=pl.concat([*skipped, trace_table.skipped, event_table.skipped]),
        loose_event_count=log_children.filter(role == "event").height,
    )


def _classify_tags() -> pl.Expr:
    conditions = {
        **{label: name == label for label in ("trace", "event", "global")},
        # pandas-based tools write a missing value of any type as the float NaN.
        "missing": (name == "float") & ((value == "nan") | (value == "NaN")),
        "attribute": key.is_not_null() & value.is_not_null(),
        "other": pl.lit(True),
    }
    return pl.coalesce(
        pl.when(test).then(pl.lit(label, ROLE)) for label, test in conditions.items()
    )


def _locate_elements(sequence: pl.DataFrame, roles: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the elements down to the depth of events, and the children of the deepest of them.

    Both frames have `index`, `role` and `event`. The first also has `depth` and `trace`, and the
    second `parent`, a row index of the first. `trace` and `event` are null outside of one.
    """
    step = pl.col("step")
    elements = sequence.with_columns(depth=step.cast(pl.Int32).cum_sum() - step)
    is_outer = (step >= 0) & (depth <= 2)
    is_trace = (depth == 1) & (role == "trace")
    in_trace = pl.when(depth == 1).then(is_trace).forward_fill()
    is_event = (depth == 2) & (role == "event") & trace.is_not_null()
    with_role = pl.lit(roles).gather("index").alias("role")
    outer = (
        elements.filter(is_outer)
        .select("index", depth, with_role)
        .with_columns(trace=pl.when(in_trace).then(is_trace.cum_sum() - 1))
        .with_columns(event=pl.when(is_event).then(is_event.cum_sum() - 1))
    )
    inner = (
        elements.with_columns(parent=is_outer.cum_sum() - 1)
        .filter(step >= 0, depth == 3)
        .select("index", "parent", with_role, event=pl.lit(outer["event"]).gather("parent"))
    )
    return outer, inner


def _require_xes_content(children: pl.DataFrame, trace_count: int, path: Path) -> None:
    """Reject other formats whose root element is also `<log>`."""
    unknown = {*children.filter(key.is_null())["name"].unique()} - HEADER_ELEMENTS
    if unknown & OCEL_ELEMENTS:
        raise DataError(
            f"{path}: expected XES, but the file is an object-centric log (OCEL). "
            "Flatten it to one object type, and export that as XES."
        )
    if unknown and not trace_count:
        raise DataError(
            f"{path}: expected <trace> elements in <log>, got {format_list(sorted(unknown), 5)}."
        )


def _get_defaults(header: pl.DataFrame, scope: str) -> dict[str, tuple[str, str]]:
    """Return the attributes under `<global>`, whose scope is the event unless it says otherwise."""
    element_scope = pl.when(role == "global").then(key.cast(pl.String).fill_null("event"))
    parent_scope = pl.when(depth == 1).then(element_scope.otherwise(pl.lit(""))).forward_fill()
    defaults = header.filter(parent_scope == scope, depth == 2, role == "attribute")
    return {key: (name, value) for key, name, value in defaults["key", "name", "value"].iter_rows()}


def _pivot_attributes(
    traces: pl.Series,
    values: pl.DataFrame,
    dictionary: pl.DataFrame,
    defaults: dict[str, tuple[str, str]],
    subject: str,
) -> AttributeTable:
    """Make a column for each key. `values` has each value's `row` and its tag's `index`."""
    row_count, indices = len(traces), values["index"]
    is_used = pl.repeat(False, dictionary.height, eager=True).scatter(indices, True)
    types: dict[str, set[str]] = {}
    fields = dictionary["key", "name"].filter(is_used).unique(maintain_order=True)
    for field_key, field_type in fields.iter_rows():
        types.setdefault(field_key, set()).add(field_type)
    _require_table_size(row_count, len({*types, *defaults}), values.height, subject)

    # One scatter into a column-major matrix is much faster than grouping the values by key.
    column_indices = dictionary["key"].cast(pl.Enum([*types]), strict=False).to_physical()
    cells = (column_indices.cast(pl.UInt32) * row_count).gather(indices) + values["row"]
    matrix = indices.clear(row_count * len(types)).scatter(cells, indices)
    columns = pl.select(
        pl.lit(dictionary["value"]).gather(matrix.slice(i * row_count, row_count)).alias(str(i))
        for i in range(len(types))
    )
    has_duplicates = matrix.count() < values.height
    replaced = values.filter(matrix.gather(cells) != indices) if has_duplicates else values.clear()
    skipped = dictionary[replaced["index"]].select(
        trace=traces.gather(replaced["row"]), element=name, key=key
    )
    return AttributeTable(
        traces,
        {
            column_key: column.alias(column_key)
            for column_key, column in zip(types, columns, strict=True)
        },
        types,
        defaults,
        skipped.cast(SKIPPED_SCHEMA),
    )


def _require_table_size(row_count: int, column_count: int, value_count: int, subject: str) -> None:
    """Reject a small file whose table would fill the memory."""
    hint = "Remove the attributes that you do not need."
    files.require_within_limit(column_count, MAX_COLUMNS, "keys", subject, hint)
    max_cells = min(max(SPARSITY_EXEMPT_CELLS, MAX_CELLS_PER_VALUE * value_count), MAX_CELLS)
    files.require_within_limit(row_count * column_count, max_cells, "cells", subject, hint)
