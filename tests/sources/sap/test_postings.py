"""Goods movements, invoices, credit memos and their reversals."""

from datetime import UTC, datetime

import polars as pl
import pytest

import eventlog as el
from tests.helpers import rows, steps
from tests.sources.sap.builders import (
    CREATE,
    INVOICE,
    ORDER,
    RSEG,
    build_log,
    make_frame,
    make_history_row,
)


@pytest.mark.parametrize(
    ("transaction_type", "sign", "activity"),
    [
        ("1", "S", "Record Goods Receipt"),
        ("1", "H", "Cancel Goods Receipt"),
        ("2", "S", "Record Invoice Receipt"),
        ("2", "H", "Cancel Invoice Receipt"),
        ("3", "S", "Record Subsequent Invoice"),
        ("3", "H", "Cancel Subsequent Invoice"),
        ("9", "S", "Record Service Entry Sheet"),
        ("S", "S", "Record Service Entry Sheet"),
        ("9", "H", "Cancel Service Entry Sheet"),
    ],
)
def test_account_assignments_of_one_document_are_one_event(transaction_type, sign, activity):
    log = build_log(
        EKBE=make_frame(
            make_history_row(transaction_type, sign, ZEKKN="1"),
            make_history_row(transaction_type, sign, ZEKKN="2"),
        )
    )
    assert rows(log, "case_id", "activity", "timestamp", "user")[1:] == [
        (f"030_{ORDER}_00010", activity, datetime(2024, 7, 31, 22, 5, 12, tzinfo=UTC), "CY")
    ]


def test_ekbe_takes_precedence_over_rseg():
    log = build_log(
        EKBE=make_frame(make_history_row("2")),
        RSEG=RSEG,
        RBKP=make_frame(INVOICE | {"BUDAT": "20240801", "USNAM": "CY"}),
    )
    assert steps(log) == [CREATE, "Record Invoice Receipt"]


def make_history(*lines):
    return make_frame(
        *(
            make_history_row(
                transaction_type,
                sign,
                BWART=movement,
                BELNR=str(number),
                CPUDT=f"202408{number:02}",
            )
            for number, (transaction_type, sign, movement) in enumerate(lines, 1)
        )
    )


def test_blocked_stock_is_one_receipt_and_return_is_no_cancellation():
    lines = make_history(("1", "S", "103"), ("1", "S", "105"), ("1", "H", "122"), ("1", "H", "102"))
    assert steps(build_log(EKBE=lines))[1:] == [
        "Record Goods Receipt",
        "Record Return",
        "Cancel Goods Receipt",
    ]


@pytest.mark.parametrize("marker", ["by movement", "by RETPO"])
def test_returns_item_ends_at_its_credit_memo(marker):
    inputs = {"EKBE": make_history(("1", "H", "161"), ("1", "S", "162"), ("2", "H", ""))}
    if marker == "by RETPO":
        item = {"MANDT": "30", "EBELN": ORDER, "EBELP": "10", "RETPO": "X"}
        inputs = {"EKBE": inputs["EKBE"].drop("BWART"), "EKPO": make_frame(item)}
    log = build_log(**inputs).using(part_rows=2)
    assert steps(log)[1:] == ["Record Return", "Cancel Return", "Record Credit Memo"]
    assert rows(el.throughput(log), "state") == [("done",)]


def test_parked_and_deleted_invoices_are_not_received():
    documents = {"51": ("5", "20240109"), "52": ("A", "20240309"), "53": ("2", "20240609")}
    log = build_log(
        RSEG=pl.concat(RSEG.with_columns(BELNR=pl.lit(number)) for number in documents),
        RBKP=make_frame(
            *(
                INVOICE | {"BELNR": number, "RBSTAT": status, "BUDAT": day, "USNAM": "CY"}
                for number, (status, day) in documents.items()
            )
        ),
    )
    assert rows(el.throughput(log), pl.col("duration").dt.total_days()) == [(8,)]


def build_invoice_log(documents, layout, items=None):
    """Build one item per entry of `documents`, with document n entered on day n + 1 of 2024.

    A document is (SHKZG, amount, the index of its reversal partner from 1, or None). `layout` names
    the tables and the optional fields to export.
    """
    records = [
        make_history_row(
            "2",
            sign,
            EBELP=str(item),
            BELNR=str(100 * item + number),
            STBLG=str(100 * item + partner) if partner else "",
            IVTYP="5" if partner and partner < number else "",
            CPUDT=f"202401{number + 1:02}",
            CPUTM="0",
            WRBTR=amount,
            MENGE=amount,
            USNAM="CY",
        )
        for item, item_documents in enumerate(documents, 1)
        for number, (sign, amount, partner) in enumerate(item_documents, 1)
    ]
    exported = pl.DataFrame(records).drop({"STBLG", "IVTYP", "WRBTR", "MENGE"} - {*layout})
    lines = exported.drop("STBLG", "IVTYP", strict=False)
    tables = {
        "RBKP": exported,
        "EKBE": lines,
        "RSEG": lines.drop("CPUDT", "CPUTM", "USNAM", "VGABE"),
    }
    items = pl.DataFrame(
        {"MANDT": "30", "EBELN": ORDER, "EBELP": range(1, len(documents) + 1), **(items or {})}
    )
    return build_log(EKPO=items, **{name: tables[name] for name in tables.keys() & {*layout}})


def get_days_to_invoice(log):
    """Return each item's duration in days, or its state if it is not done."""
    outcomes = rows(el.throughput(log), "state", pl.col("duration").dt.total_days())
    return [days if state == "done" else state for state, days in outcomes]


# Each item's documents, and its outcome.
REVERSALS = [
    ([("S", 10, 2), ("H", 10, 1)], "running"),
    ([("S", 10, 2), ("H", 10, 1), ("S", 10, None)], 3),
    ([("S", 10, None), ("S", 5, 3), ("H", 5, 2)], 1),
    ([("S", 10, None), ("S", 10, None)], 2),
]
EARLIER_INVOICE_REVERSED = ([("S", 10, 3), ("S", 5, None), ("H", 10, 1)], 2)
PARTIAL_CREDIT = ([("S", 10, None), ("H", 3, None)], 1)
REVERSED_CREDITS = [
    ([("S", 10, None), ("H", 3, 3), ("S", 3, 2)], 1),
    ([("S", 10, None), ("H", 10, 3), ("S", 10, 2)], 1),
]
FULL_CREDITS = [
    ([("S", 10, None), ("H", 10, None)], "running"),
    ([("S", 0.3, None), ("H", 0.1, None), ("H", 0.2, None)], "running"),
]


@pytest.mark.parametrize(
    "layout",
    [
        "EKBE",
        "EKBE MENGE",
        "EKBE RBKP STBLG",
        "EKBE RBKP STBLG IVTYP WRBTR",
        "RSEG RBKP",
        "RSEG RBKP WRBTR",
        "RSEG RBKP STBLG",
        "RSEG RBKP STBLG IVTYP MENGE",
    ],
)
@pytest.mark.parametrize("is_return", [False, True])
def test_case_ends_at_last_valid_invoice(layout, is_return):
    has_links, has_amounts = "STBLG" in layout, "MENGE" in layout or "WRBTR" in layout
    scenarios = [
        *REVERSALS,
        *[EARLIER_INVOICE_REVERSED, PARTIAL_CREDIT] * (has_links or has_amounts),
        *REVERSED_CREDITS * has_links,
        *FULL_CREDITS * has_amounts,
    ]
    signs = {"S": "H", "H": "S"} if is_return else {"S": "S", "H": "H"}
    documents = [
        [(signs[sign], float(amount), partner) for sign, amount, partner in item_documents]
        for item_documents, _ in scenarios
    ]
    log = build_invoice_log(documents, layout.split(), {"RETPO": "X" * is_return})
    expected = [outcome for _, outcome in scenarios]
    assert get_days_to_invoice(log.using(part_rows=20 if is_return else 1000)) == expected


@pytest.mark.parametrize("table", ["EKBE", "RSEG"])
def test_reversal_links_distinguish_credit_memos_from_cancellations(table):
    documents = [("S", 10, 4), ("H", 3, 3), ("S", 3, 2), ("H", 10, 1)]
    assert steps(build_invoice_log([documents], [table, "RBKP", "STBLG"]))[1:] == [
        "Record Invoice Receipt",
        "Record Credit Memo",
        "Cancel Credit Memo",
        "Cancel Invoice Receipt",
    ]


def test_later_document_of_a_pair_is_the_reversal_whatever_its_number():
    documents = make_frame(
        make_history_row("2", "S", BELNR="52", STBLG="7", GJAHR="2024", CPUDT="20241230"),
        make_history_row("2", "H", BELNR="7", STBLG="52", GJAHR="2025", CPUDT="20250102"),
    )
    log = build_log(EKBE=documents.drop("STBLG"), RBKP=documents)
    assert steps(log)[1:] == ["Record Invoice Receipt", "Cancel Invoice Receipt"]


def test_repeated_lines_do_not_inflate_an_invoice():
    invoice = make_history_row("2", "S", BELNR="1", BUZEI="1", WRBTR="10.00")
    reversal = make_history_row("2", "H", BELNR="2", BUZEI="1", WRBTR="10.00")
    assert get_days_to_invoice(build_log(EKBE=make_frame(invoice, invoice, reversal))) == [
        "running"
    ]
