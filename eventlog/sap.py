"""SAP: read its exports, turn change documents into events, and build purchase to pay."""

from eventlog.sources.sap.changes import (
    Bridge,
    bridge,
    change_log,
    changed,
    deleted,
    inserted,
    tabkey,
)
from eventlog.sources.sap.orders import TO_INVOICE, TO_ORDER, TO_ORDER_ITEM
from eventlog.sources.sap.purchase_to_pay import PURCHASE_TO_PAY
from eventlog.sources.sap.reading import read

__all__ = [
    "PURCHASE_TO_PAY",
    "TO_INVOICE",
    "TO_ORDER",
    "TO_ORDER_ITEM",
    "Bridge",
    "bridge",
    "change_log",
    "changed",
    "deleted",
    "inserted",
    "read",
    "tabkey",
]
