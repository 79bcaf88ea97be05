"""The activity table of purchase to pay. The case is the order item."""

import polars as pl

from eventlog.log.process import Process
from eventlog.model.declarations import (
    Activity,
    Cases,
    Check,
    EventSource,
    History,
    Span,
    Tables,
    last,
)
from eventlog.model.metadata import Kind
from eventlog.parsing.expressions import is_one_of
from eventlog.sources.sap import accounting, fields, orders, postings
from eventlog.sources.sap.changes import INSERT_INDICATORS, change_log, changed
from eventlog.sources.sap.orders import ITEM_KEY, ORDER_KEY
from eventlog.sources.sap.postings import (
    DOCUMENT_KEY,
    is_credit,
    is_debit,
    is_invoice,
    is_return,
    is_reversal,
    is_subsequent,
)

is_insert = is_one_of(pl.col("CHNGIND"), INSERT_INDICATORS)
is_creation = is_insert & is_one_of(pl.col("TABNAME"), ["EKKO", "EKPO"])
# Each release step appends an X to FRGZU.
is_shortened = pl.col("VALUE_NEW").str.len_bytes() < pl.col("VALUE_OLD").str.len_bytes()

transaction_type, movement = pl.col("VGABE"), pl.col("BWART")
is_service = is_one_of(transaction_type, ["9", "S"])
# Goods that leave blocked stock were received when they entered it.
is_goods_movement = (transaction_type == "1") & ~is_one_of(movement, ["105", "106", "109", "110"])
is_outbound = is_return | is_one_of(movement, ["122", "123", "124", "125"])
is_goods_return, is_goods_receipt = (
    is_goods_movement & is_outbound,
    is_goods_movement & ~is_outbound,
)

CHANGES = (
    Activity("Change Vendor", changed("EKKO", "LIFNR"), sorting=100),
    Activity("Change Currency", changed("EKKO", "WAERS"), sorting=110),
    Activity("Change Payment Term", changed("EKKO", "ZTERM"), sorting=120),
    Activity("Reactivate Purchase Order Item", changed("EKPO", "LOEKZ", to=""), sorting=50),
    Activity("Change Quantity", changed("EKPO", "MENGE"), sorting=200),
    Activity("Change Price", changed("EKPO", "NETPR"), sorting=210),
    Activity("Change Storage Location", changed("EKPO", "LGORT"), sorting=220),
    Activity("Change Delivery Date", changed("EKET", "EINDT"), sorting=230),
    Activity("Change Rejection Indicator", changed("EKPO", "ABSKZ"), sorting=240),
    Activity("Change Delivery Indicator", changed("EKPO", "ELIKZ"), sorting=250),
    Activity("Change Final Invoice Indicator", changed("EKPO", "EREKZ"), sorting=260),
    Activity("Block Purchase Order Item", changed("EKPO", "LOEKZ", to="S"), sorting=300),
    Activity("Delete Purchase Order Item", changed("EKPO", "LOEKZ", to="L"), sorting=310),
    Activity("Change Approval for Purchase Order", changed("EKKO", "FRGKE"), sorting=400),
    Activity("Reset Release", changed("EKKO", "FRGZU") & is_shortened, sorting=405),
    Activity("Release Purchase Order", changed("EKKO", "FRGZU"), sorting=410),
)
RECEIPTS = (
    Activity("Cancel Service Entry Sheet", is_service & is_credit, sorting=505),
    Activity("Record Service Entry Sheet", is_service, sorting=500),
    Activity("Record Return", is_goods_return & is_credit, sorting=530),
    Activity("Cancel Return", is_goods_return & is_debit, sorting=540),
    Activity("Record Goods Receipt", is_goods_receipt & is_debit, sorting=510),
    Activity("Cancel Goods Receipt", is_goods_receipt & is_credit, sorting=520),
)
INVOICES = (
    Activity("Record Invoice Receipt", is_invoice & is_debit & ~is_reversal, sorting=600),
    Activity("Cancel Invoice Receipt", is_invoice & is_credit & is_reversal, sorting=610),
    Activity("Cancel Subsequent Invoice", is_subsequent & is_reversal, sorting=630),
    Activity("Record Subsequent Invoice", is_subsequent, sorting=620),
    Activity("Record Credit Memo", is_invoice & is_credit & ~is_reversal, sorting=640),
    Activity("Cancel Credit Memo", is_invoice & is_debit & is_reversal, sorting=650),
)
PAYMENT_BLOCKS = (
    Activity("Remove Payment Block", changed("BSEG", "ZLSPR", to=""), sorting=710),
    Activity("Set Payment Block", changed("BSEG", "ZLSPR", from_=""), sorting=700),
    Activity("Change Payment Block", changed("BSEG", "ZLSPR"), sorting=705),
)
ITEM_ROLES = {"case": ITEM_KEY, "timestamp": "TIMESTAMP", "optional": True}
# A document's rows for one item (lines, account assignments) share an origin, and are one event.
POSTING_ROLES = ITEM_ROLES | {"origin": DOCUMENT_KEY, "ends": pl.col("can_end_case")}

SOURCES = (
    EventSource(
        "requisitions",
        orders.build_requisitions,
        user="ERNAM",
        origin=("MANDT", "BANFN", "BNFPO"),
        origin_table="EBAN",
        activities=[Activity("Create Purchase Requisition Item", sorting=0)],
        **ITEM_ROLES,
    ),
    EventSource(
        "items",
        "items",
        case=ITEM_KEY,
        timestamp="created",
        user="creator",
        origin=ITEM_KEY,
        origin_table="EKPO",
        activities=[Activity("Create Purchase Order Item", sorting=10)],
        by_case=True,
        may_repeat=False,
    ),
    change_log(
        "changes",
        orders.get_order_changes,
        activities=CHANGES,
        bridge=orders.TO_ORDER_ITEM,
        changed_label=pl.when(~is_creation).then(pl.format("{}.{}", "TABNAME", "FNAME")),
        optional=True,
        by_case=True,
    ),
    EventSource(
        "history",
        postings.build_history,
        user="ERNAM",
        origin_table="EKBE",
        may_repeat=False,
        activities=RECEIPTS + INVOICES,
        by_case=True,
        **POSTING_ROLES,
    ),
    EventSource(
        "invoices",
        postings.build_invoice_lines,
        user="USNAM",
        origin_table="RBKP",
        activities=INVOICES,
        **POSTING_ROLES,
    ),
    change_log(
        "payment_blocks",
        "BELEG",
        activities=PAYMENT_BLOCKS,
        bridge=accounting.TO_INVOICED_ITEM,
        optional=True,
    ),
    EventSource(
        "clearings",
        accounting.build_clearings,
        origin=("MANDT", "BUKRS", "GJAHR", "BELNR", "AUGDT"),
        origin_table="BSAK",
        activities=[Activity("Clear Invoice", sorting=800)],
        **ITEM_ROLES,
    ),
)

# A vendor (LIFNR) can be a person, so it has no kind.
ATTRIBUTE_FIELDS = {
    attribute: field
    for attributes in (orders.KEY_ATTRIBUTES, *orders.OPTIONAL_ATTRIBUTES.values())
    for attribute, field in attributes.items()
    if field != "LIFNR"
}
ATTRIBUTE_KINDS: dict[str, Kind] = dict.fromkeys([*ATTRIBUTE_FIELDS, "is_deleted"], "code")
CHANGED_CODES = "ZTERM LOEKZ LGORT ABSKZ ELIKZ EREKZ RETPO FRGKE FRGZU ZLSPR"
FIELD_KINDS: dict[str, Kind] = {
    **dict.fromkeys([*CHANGED_CODES.split(), *ATTRIBUTE_FIELDS.values()], "code"),
    **dict.fromkeys(sorted(fields.NUMBER_FIELDS), "number"),
    **dict.fromkeys(sorted(fields.DATE_FIELDS), "date"),
}


def _list_histories(_: Tables) -> list[History]:
    """Declared as a function, the history is validated only when a query reads it."""
    old, new = pl.col("VALUE_OLD") == "L", pl.col("VALUE_NEW") == "L"
    when = changed("EKPO", "LOEKZ")
    return [History("is_deleted", "changes", field="LOEKZ", when=when, old=old, new=new)]


PURCHASE_TO_PAY = Process(
    cases=Cases(orders.build_cases, id=ITEM_KEY, attributes=None, by_case=True),
    sources=SOURCES,
    span=Span(
        "Create Purchase Order Item",
        last("Record Invoice Receipt", "Record Credit Memo"),
        cancelled="is_deleted",
    ),
    history=_list_histories,
    views={"order_changes": orders.build_order_changes, "items": orders.build_items},
    by_case={
        **dict.fromkeys(["EKPO", "EKKO", "EKBE"], ORDER_KEY),
        **dict.fromkeys(["CDHDR", "CDPOS"], ("MANDANT", "OBJECTID")),
    },
    fields=FIELD_KINDS,
    attributes=ATTRIBUTE_KINDS,
    checks=(
        Check(
            "rows_without_key",
            "An EKKO row has no client or no order number.",
            orders.find_orders_without_key,
        ),
        Check(
            "items_without_order",
            "An EKPO row has no EKKO row, so it is no case. Export EKKO for the same orders.",
            orders.find_items_without_order,
            by_case=True,
        ),
    ),
)
"""From the creation of an order item to its last valid invoice. It needs EKKO and EKPO."""
