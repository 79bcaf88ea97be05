"""Views of purchase orders and their items, and the bridges from changes to them."""

import polars as pl

from eventlog.model.declarations import Tables
from eventlog.parsing.expressions import is_one_of
from eventlog.sources.sap.changes import (
    Bridge,
    bridge,
    changed,
    inserted,
    join_change_documents,
    tabkey,
)
from eventlog.sources.sap.fields import get_optional_code

ORDER_KEY, ITEM_KEY = ("MANDT", "EBELN"), ("MANDT", "EBELN", "EBELP")
ITEM_TABLES = ["EKPO", "EKET", "EKKN", "EKES"]
KEY_ATTRIBUTES = {"client": "MANDT", "order": "EBELN", "item": "EBELP"}
OPTIONAL_ATTRIBUTES = {
    "EKKO": {
        "company": "BUKRS",
        "document_type": "BSART",
        "purchasing_organisation": "EKORG",
        "purchasing_group": "EKGRP",
        "vendor": "LIFNR",
        "currency": "WAERS",
    },
    "EKPO": {"plant": "WERKS", "material_group": "MATKL"},
}


def build_cases(tables: Tables) -> pl.LazyFrame:
    """Return the items of purchase orders, without the contracts that share their tables."""
    orders = tables["EKKO"].filter(BSTYP="F").select(*ORDER_KEY, *_list_attributes(tables, "EKKO"))
    items = _add_is_deleted(tables).select(
        *ITEM_KEY, *_list_attributes(tables, "EKPO"), "is_deleted"
    )
    return orders.join(items, ORDER_KEY, maintain_order="right").select(
        pl.exclude("is_deleted"), **KEY_ATTRIBUTES, is_deleted="is_deleted"
    )


def _list_attributes(tables: Tables, table_name: str) -> list[pl.Expr]:
    schema = tables[table_name].collect_schema()
    return [
        pl.when(pl.col(field) != "").then(field).alias(attribute)
        for attribute, field in OPTIONAL_ATTRIBUTES[table_name].items()
        if field in schema
    ]


def _add_is_deleted(tables: Tables) -> pl.LazyFrame:
    """Return EKPO with `is_deleted`. If it lacks `LOEKZ`, that field's last change decides."""
    items = tables["EKPO"]
    if "LOEKZ" not in items.collect_schema() and "CDPOS" in tables:
        last_changes = (
            tables["order_changes"]
            .filter(changed("EKPO", "LOEKZ"))
            .sort("TIMESTAMP", "CHANGENR")
            .group_by(tabkey("EKPO", "EBELP"), MANDT="MANDANT", EBELN="OBJECTID")
            .agg(LOEKZ=pl.col("VALUE_NEW").last())
        )
        items = items.join(last_changes, ITEM_KEY, "left", maintain_order="left")
    return items.with_columns(is_deleted=get_optional_code(items, "LOEKZ").eq_missing("L"))


def build_order_changes(tables: Tables) -> pl.LazyFrame:
    return join_change_documents(tables, "EINKBELEG")


def get_order_changes(tables: Tables) -> pl.LazyFrame:
    return tables["order_changes"]


def build_items(tables: Tables) -> pl.LazyFrame:
    """Return EKPO with each item's `created`, `creator` and `creation_number` (a `CHANGENR`).

    They come from the item's own change document, else from the order's, else from EKKO.
    """
    orders = tables["EKKO"].select(
        *ORDER_KEY, created="TIMESTAMP", creator="ERNAM", creation_number=pl.lit(None, pl.String)
    )
    items = tables["EKPO"].join(orders, ORDER_KEY, "left", maintain_order="left")
    if "CDHDR" not in tables:
        return items
    creation = {"created": "TIMESTAMP", "creator": "USERNAME", "creation_number": "CHANGENR"}
    has_insert = pl.col("created_right").is_not_null()
    for table_name, key in (("EKKO", ORDER_KEY), ("EKPO", ITEM_KEY)):
        inserts = (
            tables["order_changes"]
            .filter(inserted(table_name), pl.col("TIMESTAMP").is_not_null())
            .select(tabkey("EKPO", "EBELP"), MANDT="MANDANT", EBELN="OBJECTID", **creation)
            .sort("created", "creation_number")
            .unique(key, keep="first")
            .select(*key, *creation)
        )
        items = (
            items.join(inserts, key, "left", maintain_order="left")
            .with_columns(
                pl.when(has_insert).then(f"{name}_right").otherwise(name).alias(name)
                for name in creation
            )
            .drop(f"{name}_right" for name in creation)
        )
    return items


def build_requisitions(tables: Tables) -> pl.LazyFrame:
    items = tables["EKPO"].select(*ITEM_KEY, "BANFN", "BNFPO")
    return tables["EBAN"].join(items, ["MANDT", "BANFN", "BNFPO"], "left")


def _link_to_order(changes: pl.LazyFrame, _: Tables) -> pl.LazyFrame:
    return changes.with_columns(MANDT="MANDANT", EBELN="OBJECTID")


def _link_to_items(changes: pl.LazyFrame, tables: Tables) -> pl.LazyFrame:
    if "items" in tables:
        items = tables["items"]
    else:
        items = build_items({**tables, "order_changes": build_order_changes(tables)})
    changes = _link_to_order(changes, tables)
    is_item_change = is_one_of(pl.col("TABNAME"), ITEM_TABLES)
    item_changes = changes.filter(is_item_change).with_columns(tabkey("EKPO", "EBELP"))
    return pl.concat([item_changes, _join_existing_items(changes.filter(~is_item_change), items)])


def _join_existing_items(header_changes: pl.LazyFrame, items: pl.LazyFrame) -> pl.LazyFrame:
    """Return a row for each change and each item of its order that existed at the time.

    A change with no such item keeps one row, with a null `EBELP`, which the audit counts.
    """
    timestamp, created = pl.col("TIMESTAMP"), pl.col("created")
    is_not_later = pl.col("creation_number").fill_null("") <= pl.col("CHANGENR")
    item_existed = (created < timestamp) | ((created == timestamp) & is_not_later)
    creations = items.select(*ITEM_KEY, "created", "creation_number")
    pairs = (
        header_changes.with_row_index("change_index")
        .join(creations, ORDER_KEY, "left", maintain_order="left")
        .with_columns(item_existed=item_existed.fill_null(True))
    )
    # A change's pairs are adjacent, so a running count replaces a slower window.
    index, is_match = pl.col("change_index"), pl.col("item_existed")
    is_first_pair, is_last_pair = (index.ne_missing(index.shift(step)) for step in (1, -1))
    match_count = is_match.cum_sum()
    previous_match_count = pl.when(is_first_pair).then(match_count - is_match).forward_fill()
    return (
        pairs.filter(is_match | (is_last_pair & (match_count == previous_match_count)))
        .with_columns(EBELP=pl.when(is_match).then("EBELP"))
        .drop("change_index", "created", "creation_number", "item_existed")
    )


TO_ORDER = Bridge(ORDER_KEY, _link_to_order, by_header=True)
"""Links a change to its order."""
TO_ORDER_ITEM = Bridge(ITEM_KEY, _link_to_items)
"""Links an item's change to that item, and an order's to every item that existed at the time."""
TO_INVOICE = bridge(
    "RSEG", on={"MANDT": "MANDANT", "EBELN": "OBJECTID"}, case=("BELNR", "MANDT", "BUKRS", "GJAHR")
)
"""Links an order's change to each invoice that has a line for that order."""


def find_items_without_order(tables: Tables) -> pl.LazyFrame:
    return tables["EKPO"].select(ITEM_KEY).drop_nulls().join(tables["EKKO"], ORDER_KEY, "anti")


def find_orders_without_key(tables: Tables) -> pl.LazyFrame:
    """Return the EKKO rows with a null key. They belong to no source, so no ledger counts them."""
    orders = tables["EKKO"].select(ORDER_KEY).with_row_index("row", 1)
    has_null_key = pl.any_horizontal(pl.col(ORDER_KEY).is_null())
    return orders.filter(has_null_key).with_columns(table=pl.lit("EKKO"))
