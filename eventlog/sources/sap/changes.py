"""Change documents (CDHDR and CDPOS) as an event source, for any object class."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from types import EllipsisType
from typing import Any, NamedTuple

import polars as pl

from eventlog.errors import require_known
from eventlog.model.declarations import (
    Activity,
    Column,
    EventSource,
    Saves,
    Tables,
    View,
    to_expression,
)
from eventlog.parsing.expressions import is_one_of
from eventlog.sources.sap.fields import CHANGE_KEY, TABLE_KEYS

CHANGED_ROW_KEY = (*CHANGE_KEY, "TABNAME", "TABKEY")
CDPOS_KEY = (*CHANGED_ROW_KEY, "FNAME", "CHNGIND")
# I and D have one CDPOS row, whose field is KEY. J and E have one for each field.
INSERT_INDICATORS, DELETE_INDICATORS = ("I", "J"), ("D", "E")
IS_REPRESENTATIVE = "is_representative"
"""Whether a CDPOS row is the one that counts for an insert or a delete."""
FieldValues = str | Collection[str] | None | EllipsisType

indicator, field_name = pl.col("CHNGIND"), pl.col("FNAME")


class Bridge(NamedTuple):
    """The link from change rows to their cases. `sap.bridge` creates one.

    Attributes:
        case: The columns of the case id.
        link: A function of the change rows and all tables, which adds the columns of `case`.
        by_header: Whether `link` reads only CDHDR's columns, and gives each header one case.

    Examples:
        >>> el.sap.TO_ORDER_ITEM.case
        ('MANDT', 'EBELN', 'EBELP')
    """

    case: Sequence[Column]
    link: Callable[[pl.LazyFrame, Tables], pl.LazyFrame]
    by_header: bool = False


def tabkey(table: str, field: str) -> pl.Expr:
    """Extract one field from `TABKEY`, the key of the changed row.

    Args:
        table: The changed table, such as `"EKPO"`.
        field: One of its key fields, such as `"EBELP"`.

    Returns:
        A text expression named `field`.

    Raises:
        DeclarationError: If the key of `table` is unknown, or has no such field.

    Examples:
        >>> changes = pl.DataFrame({"TABKEY": ["100450000000100010"]})
        >>> changes.select(el.sap.tabkey("EKPO", "EBELP")).item()
        '00010'
    """
    require_known("table for TABKEY", [table], TABLE_KEYS)
    widths = TABLE_KEYS[table]
    require_known(f"key field of {table}", [field], widths)
    offset = sum([*widths.values()][: [*widths].index(field)])
    value = pl.col("TABKEY").str.slice(offset, widths[field]).alias(field)
    return value.str.strip_chars_end() if field == "BUKRS" else value


def changed(table: str, field: str, *, to: FieldValues = ..., from_: FieldValues = ...) -> pl.Expr:
    """Build the condition that a field of a table was updated.

    Args:
        table: The changed table.
        field: The changed field.
        to: One or several new values, with `""` or None for blank. By default any.
        from_: The same for the old value.

    Returns:
        A condition for an activity of `change_log`.

    Examples:
        >>> rule = el.Activity("Delete Item", el.sap.changed("EKPO", "LOEKZ", to="L"))
    """
    condition = (field_name == field.upper()) & (indicator == "U") & _is_in_table(table)
    for column, values in (("VALUE_NEW", to), ("VALUE_OLD", from_)):
        if values is not ...:
            texts = [values or ""] if values is None or isinstance(values, str) else [*values]
            condition &= is_one_of(pl.col(column), texts)
    return condition


def inserted(table: str) -> pl.Expr:
    """Build the condition that a row was inserted into a table.

    Args:
        table: The changed table.

    Returns:
        A condition that one change row meets per insert, however many fields SAP recorded.

    Examples:
        >>> rule = el.Activity("Add Item", el.sap.inserted("EKPO"))
    """
    return is_one_of(indicator, INSERT_INDICATORS) & pl.col(IS_REPRESENTATIVE) & _is_in_table(table)


def deleted(table: str) -> pl.Expr:
    """Build the condition that a row was deleted from a table.

    Args:
        table: The changed table.

    Returns:
        A condition that one change row meets per delete, however many fields SAP recorded.

    Examples:
        >>> rule = el.Activity("Remove Schedule Line", el.sap.deleted("EKET"))
    """
    return is_one_of(indicator, DELETE_INDICATORS) & pl.col(IS_REPRESENTATIVE) & _is_in_table(table)


def _is_in_table(table: str) -> pl.Expr:
    return pl.col("TABNAME") == table.upper()


def bridge(table: str | View, *, on: Mapping[str, Column], case: Sequence[str]) -> Bridge:
    """Link changes to cases through a table. A change gives one event per linked case.

    Args:
        table: The name of the linking table, or a view. If it has `MANDT`, clients must match too.
        on: For each join column of `table`, a column or an expression of the change rows.
        case: The columns of `table` that form the case id.

    Returns:
        A value for `change_log(bridge=)`.

    Examples:
        >>> to_items = el.sap.bridge("EKPO", on={"EBELN": "OBJECTID"}, case=["EBELN", "EBELP"])
    """
    return Bridge(case, partial(_link_through_table, table, on, case))


def _link_through_table(
    table: str | View,
    on: Mapping[str, Column],
    case: Sequence[str],
    changes: pl.LazyFrame,
    tables: Tables,
) -> pl.LazyFrame:
    rows = tables[table] if isinstance(table, str) else table(tables)
    # A document number is unique only within its client.
    keys = {**on, "MANDT": "MANDANT"} if "MANDT" in rows.collect_schema() else on
    links = rows.select(*dict.fromkeys([*keys, *case])).unique()
    if isinstance(table, str):
        links = links.with_columns(pl.all().name.prefix(f"{table}_"))
    change_keys = [to_expression(key).meta.undo_aliases() for key in keys.values()]
    return changes.join(links, left_on=change_keys, right_on=[*keys], how="left", coalesce=False)


def change_log(
    name: str,
    object_class: str | View | None,
    *,
    activities: Sequence[Activity],
    bridge: Bridge | None = None,
    **options: Any,
) -> EventSource:
    """Declare the changes to one class of objects as an event source.

    Args:
        name: The source's name.
        object_class: A class such as `"EINKBELEG"`, None for all classes, or a view that returns
            CDPOS rows joined with their headers.
        activities: The rules. They see the columns of CDHDR and CDPOS, plain and prefixed.
        bridge: The link to the cases. By default the case is the changed object, with the id
            `MANDANT_OBJECTID`.
        **options: Further arguments of `EventSource`.

    Returns:
        A source for `Process`.

    Raises:
        DeclarationError: If an option is unknown or has the wrong type.

    Examples:
        >>> prices = el.Activity("Change Price", el.sap.changed("EKPO", "NETPR"))
        >>> el.sap.change_log("prices", "EINKBELEG", activities=[prices]).name
        'prices'
    """
    roles: dict[str, Any] = {
        "case": bridge.case if bridge else ("MANDANT", "OBJECTID"),
        "timestamp": "TIMESTAMP",
        "user": "USERNAME",
        "sequence": "CHANGENR",
        "origin": CDPOS_KEY,
        "origin_table": "CDPOS",
        # KEY marks an inserted or deleted row, which is no change to a field.
        "changed_attr": pl.when(field_name != "KEY").then(field_name),
        "changed_from": pl.when(pl.col("VALUE_OLD") != "").then("VALUE_OLD"),
        "changed_to": pl.when(pl.col("VALUE_NEW") != "").then("VALUE_NEW"),
        "changed_label": pl.format("{}.{}", "TABNAME", "FNAME"),
        # An origin has one timestamp, so repeats are exact duplicates, which sorting removes.
        "may_repeat": False,
    }
    if callable(object_class):
        view = _with_bridge(object_class, bridge)
    elif bridge and not bridge.by_header:
        view = _with_bridge(partial(join_change_documents, object_class=object_class), bridge)
    else:
        headers = _with_bridge(partial(_select_headers, object_class=object_class), bridge)
        roles["saves"] = Saves(headers, key=_get_header_key(object_class))
        view = partial(_select_positions, object_class=object_class)
    return EventSource(name, view, activities=activities, **(roles | options))


def _with_bridge(view: View, bridge: Bridge | None) -> View:
    return partial(_link_view, view, bridge) if bridge else view


def _link_view(view: View, bridge: Bridge, tables: Tables) -> pl.LazyFrame:
    return bridge.link(view(tables), tables)


def join_change_documents(tables: Tables, object_class: str | None) -> pl.LazyFrame:
    """Return each CDPOS row of `object_class` with its header's columns, plain and prefixed."""
    headers, key = _select_headers(tables, object_class), _get_header_key(object_class)
    return _select_positions(tables, object_class).join(headers, key, "left", maintain_order="left")


def _get_header_key(object_class: str | None) -> list[str]:
    return [name for name in CHANGE_KEY if name != "OBJECTCLAS" or object_class is None]


def _filter_by_class(rows: pl.LazyFrame, object_class: str | None) -> pl.LazyFrame:
    return rows if object_class is None else rows.filter(OBJECTCLAS=object_class.upper())


def _list_shared_fields(tables: Tables) -> list[str]:
    header_schema = tables["CDHDR"].collect_schema()
    return [name for name in tables["CDPOS"].collect_schema() if name in header_schema]


def _select_headers(tables: Tables, object_class: str | None) -> pl.LazyFrame:
    # Rules compare dates and times in SAP's native format. TIMESTAMP has the typed value.
    seconds = pl.col("UTIME").dt.total_seconds()
    native_time = seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
    header_fields = pl.exclude(_list_shared_fields(tables))
    return (
        _filter_by_class(tables["CDHDR"], object_class)
        .with_columns(
            pl.col("UDATE").dt.to_string("%Y%m%d"), native_time.cast(pl.String).str.zfill(6)
        )
        .select(*_get_header_key(object_class), header_fields, header_fields.name.prefix("CDHDR_"))
    )


def _select_positions(tables: Tables, object_class: str | None) -> pl.LazyFrame:
    is_representative = pl.struct(CDPOS_KEY).map_batches(_mark_representatives, pl.Boolean)
    return (
        _filter_by_class(tables["CDPOS"], object_class)
        .with_columns(pl.col("VALUE_OLD", "VALUE_NEW").str.strip_chars())
        .with_columns(
            pl.all().name.prefix("CDPOS_"),
            pl.col(_list_shared_fields(tables)).name.prefix("CDHDR_"),
            is_representative.alias(IS_REPRESENTATIVE),
        )
    )


def _mark_representatives(positions: pl.Series) -> pl.Series:
    """Mark, for each insert or delete, its `KEY` row or else the row of its first field."""
    rows = positions.struct.unnest()
    is_key = rows["FNAME"] == "KEY"
    if not rows.select(is_one_of(indicator, ["J", "E"]).any()).item():
        return is_key
    rank = pl.when(field_name == "KEY").then(indicator).otherwise("~" + field_name)
    is_first = rank == rank.min().over(*CHANGED_ROW_KEY, is_one_of(indicator, INSERT_INDICATORS))
    indices, values = rows.with_row_index().filter(indicator != "U").select("index", is_first)
    return is_key.scatter(indices, values)
