"""Accounting documents (BKPF), which link payment blocks and clearings to order items."""

import polars as pl

from eventlog.compiler.scope import MissingTableError
from eventlog.model.declarations import Tables
from eventlog.parsing.expressions import is_one_of
from eventlog.sources.sap.changes import bridge, tabkey
from eventlog.sources.sap.fields import get_optional_code
from eventlog.sources.sap.orders import ITEM_KEY
from eventlog.sources.sap.postings import is_invoice, is_subsequent

LINK_FIELDS = {"MANDT", "BUKRS", "BELNR", "GJAHR", "AWKEY"}
INVOICE_REFERENCE_WIDTH = 14


def needs_accounting_documents(tables: Tables) -> bool:
    """Return whether `tables` has clearings or payment blocks."""
    if "BSAK" in tables or "CDPOS" not in tables:
        return "BSAK" in tables
    return not tables["CDPOS"].filter(TABNAME="BSEG", FNAME="ZLSPR").head(1).collect().is_empty()


def _normalize_company(code: pl.Expr) -> pl.Expr:
    """Return the join key `company`. A spreadsheet may have removed zeros in only one table."""
    return code.str.strip_chars_start("0").alias("company")


def build_accounting_links(tables: Tables) -> pl.LazyFrame:
    """Return each invoice's accounting document, once for each order item on the invoice."""
    documents = tables["BKPF"]
    missing_fields = LINK_FIELDS - {*documents.collect_schema()}
    if missing_fields and not needs_accounting_documents(tables):
        raise MissingTableError(f"BKPF lacks {sorted(missing_fields)}, which link it to invoices.")
    has_history = "EKBE" in tables
    lines = tables["EKBE"].filter(is_invoice | is_subsequent) if has_history else tables["RSEG"]
    invoiced_items = lines.select(*ITEM_KEY, AWKEY=pl.concat_str("BELNR", "GJAHR")).unique()
    reference = pl.col("AWKEY").str.head(INVOICE_REFERENCE_WIDTH).str.zfill(INVOICE_REFERENCE_WIDTH)
    return (
        documents.filter(is_one_of(get_optional_code(documents, "AWTYP"), ["RMRP", ""]))
        .select("MANDT", _normalize_company(pl.col("BUKRS")), "BELNR", "GJAHR", reference)
        .join(invoiced_items, ["MANDT", "AWKEY"])
    )


def build_clearings(tables: Tables) -> pl.LazyFrame:
    return (
        tables["BSAK"]
        .drop("EBELN", "EBELP", "AWKEY", strict=False)
        .with_columns(_normalize_company(pl.col("BUKRS")))
        .join(build_accounting_links(tables), ["MANDT", "company", "BELNR", "GJAHR"], "left")
    )


TO_INVOICED_ITEM = bridge(
    build_accounting_links,
    on={
        "MANDT": "MANDANT",
        "company": _normalize_company(tabkey("BSEG", "BUKRS")),
        "BELNR": tabkey("BSEG", "BELNR"),
        "GJAHR": tabkey("BSEG", "GJAHR"),
    },
    case=ITEM_KEY,
)
