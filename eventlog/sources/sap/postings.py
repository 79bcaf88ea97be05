"""Goods movements and invoices of order items, from EKBE or from RSEG with RBKP.

Both views return EKBE's columns, and these:

- `is_return`: the item is a returns item, on which debit and credit are swapped.
- `is_reversal`: the invoice document reverses another one.
- `can_end_case`: the document is no invoice, or one that was neither reversed nor fully credited.
"""

import polars as pl

from eventlog.errors import require_known
from eventlog.model.declarations import Tables
from eventlog.parsing.expressions import is_one_of
from eventlog.sources.sap.fields import get_optional_code
from eventlog.sources.sap.orders import ITEM_KEY

DOCUMENT_KEY = ("MANDT", "GJAHR", "BELNR")
ITEM_DOCUMENT_KEY = (*ITEM_KEY, "GJAHR", "BELNR")
AMOUNT_FIELDS = ("WRBTR", "DMBTR", "MENGE")
RETURNS_MOVEMENTS = ["161", "162"]
POSTED_STATUS, REVERSAL_TYPE = "5", "5"
# Values of VGABE.
INVOICE, SUBSEQUENT_INVOICE, PARKED_INVOICE = "2", "3", "P"

is_invoice, is_subsequent = pl.col("VGABE") == INVOICE, pl.col("VGABE") == SUBSEQUENT_INVOICE
is_debit, is_credit = pl.col("SHKZG") == "S", pl.col("SHKZG") == "H"
is_return, is_reversal = pl.col("is_return"), pl.col("is_reversal")
# Whether a document reduces what was invoiced for its item.
is_negative = pl.when(is_return).then(is_debit).otherwise(is_credit)


def build_history(tables: Tables) -> pl.LazyFrame:
    """Return the rows of EKBE, the purchase order history."""
    return _add_invoice_flags(_add_is_return(tables["EKBE"], tables), tables)


def build_invoice_lines(tables: Tables) -> pl.LazyFrame:
    """Return the rows of RSEG with their headers, or no rows if EKBE has the invoices."""
    if "EKBE" in tables:
        return build_history(tables).clear().with_columns(USNAM="ERNAM")
    lines, headers = tables["RSEG"], tables["RBKP"]
    headers = headers.select(
        *DOCUMENT_KEY, "TIMESTAMP", "USNAM", get_optional_code(headers, "RBSTAT")
    )
    # A held or deleted invoice was not received, like a parked one.
    transaction_type = (
        pl.when(~is_one_of(pl.col("RBSTAT"), [POSTED_STATUS, ""]))
        .then(pl.lit(PARKED_INVOICE))
        .when(get_optional_code(lines, "TBTKZ") == "X")
        .then(pl.lit(SUBSEQUENT_INVOICE))
        .otherwise(pl.lit(INVOICE))
    )
    lines = lines.join(headers, DOCUMENT_KEY, "left").with_columns(VGABE=transaction_type)
    return _add_invoice_flags(_add_is_return(lines, tables), tables)


def _add_is_return(lines: pl.LazyFrame, tables: Tables) -> pl.LazyFrame:
    """Add `is_return`, and a blank `BWART` if `lines` has none."""
    movement, returns = get_optional_code(lines, "BWART"), []
    if "RETPO" in tables["EKPO"].collect_schema():
        returns.append(tables["EKPO"].filter(RETPO="X"))
    if "BWART" in lines.collect_schema():
        returns.append(lines.filter(is_one_of(movement, RETURNS_MOVEMENTS)))
    if not returns:
        return lines.with_columns(movement, is_return=False)
    items = pl.concat(rows.select(*ITEM_KEY, is_return=True) for rows in returns).unique()
    lines = lines.join(items, ITEM_KEY, "left", maintain_order="left")
    return lines.with_columns(movement, is_return.fill_null(False))


def _add_invoice_flags(lines: pl.LazyFrame, tables: Tables) -> pl.LazyFrame:
    """Add `is_reversal` and `can_end_case`. Without `STBLG`, a negative document is a reversal."""
    require_known("column", [*ITEM_DOCUMENT_KEY, "VGABE", "SHKZG"], lines.collect_schema())
    if "RBKP" in tables and "STBLG" in tables["RBKP"].collect_schema():
        links = _build_reversal_links(tables["RBKP"])
        lines = lines.join(links, DOCUMENT_KEY, "left", maintain_order="left")
    else:
        lines = lines.with_columns(is_linked=False, is_reversal=pl.lit(None, pl.Boolean))
    # A material document can have the number of an unrelated invoice.
    known_reversal = pl.when(is_invoice | is_subsequent).then(is_reversal)
    lines = lines.with_columns(
        is_reversal=pl.coalesce(known_reversal, is_negative),
        is_unlinked_invoice=is_invoice & ~pl.col("is_linked").fill_null(False),
    )
    offset_invoices = _find_offset_invoices(lines.filter("is_unlinked_invoice"))
    is_valid = pl.col("is_unlinked_invoice") & ~is_negative & pl.col("is_offset").is_null()
    return (
        lines.join(offset_invoices, ITEM_DOCUMENT_KEY, "left", maintain_order="left")
        .with_columns(can_end_case=is_valid | ~is_invoice)
        .drop("is_linked", "is_unlinked_invoice", "is_offset")
    )


def _build_reversal_links(headers: pl.LazyFrame) -> pl.LazyFrame:
    """Return for each invoice document `is_linked`, which both of a pair are, and `is_reversal`."""
    number, partner = pl.col("BELNR"), pl.col("STBLG")
    is_linked = (partner.str.strip_chars("0") != "").fill_null(False)
    if "IVTYP" in headers.collect_schema():
        is_later = pl.col("IVTYP") == REVERSAL_TYPE
    else:
        # Numbers restart each fiscal year, so two numbers can form several successive pairs.
        is_second = pl.int_range(pl.len()) % 2 == 1
        pair = ("MANDT", pl.min_horizontal(number, partner), pl.max_horizontal(number, partner))
        is_later = (
            pl.when(pl.len() % 2 == 0)
            .then(is_second)
            .otherwise(number > partner)
            .over(*pair, order_by=("TIMESTAMP", "GJAHR", number))
        )
    headers = headers.unique(DOCUMENT_KEY)
    linked = headers.filter(is_linked).select(*DOCUMENT_KEY, is_linked=True, is_reversal=is_later)
    others = headers.filter(~is_linked).select(*DOCUMENT_KEY, is_linked=False, is_reversal=False)
    return pl.concat([linked, others])


def _find_offset_invoices(lines: pl.LazyFrame) -> pl.LazyFrame:
    """Return the key of each item's invoice that negative documents offset, with `is_offset`.

    A negative document offsets the latest remaining invoice of the same amount. If an item's
    amounts sum to zero or less, all its invoices are offset. Without amounts, all reversals and
    invoices count as equal, and a credit memo offsets nothing.
    """
    schema = lines.collect_schema()
    amount_fields = [name for name in AMOUNT_FIELDS if name in schema]
    lines = lines.join(lines.filter(is_negative).select(ITEM_KEY), ITEM_KEY, "semi")
    if "BUZEI" in schema:
        # Overlapping exports repeat lines.
        lines = lines.unique([*ITEM_DOCUMENT_KEY, "BUZEI", *schema.keys() & {"ZEKKN"}])
    totals = [pl.col(name).abs().sum().round(3).replace(0, None) for name in amount_fields]
    amount, sign = pl.col("amount"), pl.col("sign")
    documents = (
        lines.group_by(*ITEM_DOCUMENT_KEY, sign=1 - 2 * is_negative.cast(pl.Int64))
        .agg(
            pl.col("TIMESTAMP").min(),
            is_reversal.any(),
            amount=pl.coalesce(*totals, pl.lit(None, pl.Float64)),
        )
        .filter((sign > 0) | is_reversal | amount.is_not_null())
        .with_columns(amount.fill_null(1))
        .sort("TIMESTAMP", -sign, "GJAHR", "BELNR")
    )
    open_count = sign.cum_sum()
    is_matched = (open_count.cum_min(reverse=True) < open_count).over(*ITEM_KEY, amount)
    has_no_balance = (sign * amount).sum().round(3).over(ITEM_KEY) <= 0
    return documents.filter(sign > 0, is_matched | has_no_balance).select(
        *ITEM_DOCUMENT_KEY, is_offset=True
    )
