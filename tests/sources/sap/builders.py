"""Small SAP tables for one purchase order."""

import polars as pl

from eventlog import sap

ORDER, ZONE = "4500000001", "Europe/Berlin"


CREATE = "Create Purchase Order Item"


def make_frame(*records):
    return pl.DataFrame(records)


def make_change(
    number,
    table,
    field,
    new="n",
    *,
    item="00010",
    entered=("20240701", "120000"),
    client="030",
    indicator="U",
    old="o",
    key=None,
    object_class="EINKBELEG",
):
    change_key = {
        "MANDANT": client,
        "OBJECTCLAS": object_class,
        "OBJECTID": ORDER,
        "CHANGENR": str(number),
    }
    key = key or client.zfill(3) + ORDER + {"EKKO": "", "EKPO": item, "EKET": item + "0001"}[table]
    return change_key | {
        "USERNAME": "ANN",
        "UDATE": entered[0],
        "UTIME": entered[1],
    }, change_key | {
        "TABNAME": table,
        "TABKEY": key,
        "FNAME": field,
        "CHNGIND": indicator,
        "VALUE_OLD": old,
        "VALUE_NEW": new,
    }


def read_tables(*changes, items=("10",), clients=("30",), **overrides):
    inputs = {
        "EKKO": make_frame(
            *(
                {"MANDT": client, "EBELN": ORDER, "BSTYP": "F", "AEDAT": "20240101", "ERNAM": "BOB"}
                for client in clients
            )
        ),
        "EKPO": make_frame(
            *(
                {"MANDT": client, "EBELN": ORDER, "EBELP": item, "BANFN": "77", "BNFPO": "1"}
                for client in clients
                for item in items
            )
        ),
    }
    if changes:
        inputs |= {
            "CDHDR": make_frame(*(header for header, _ in changes)).unique(),
            "CDPOS": make_frame(*(position for _, position in changes)),
        }
    return sap.read(inputs | overrides, time_zone=ZONE)


def build_log(*changes, **options):
    return sap.PURCHASE_TO_PAY.build(read_tables(*changes, **options))


def make_history_row(transaction_type, sign="S", **overrides):
    return {
        "MANDT": "30",
        "EBELN": ORDER,
        "EBELP": "10",
        "VGABE": transaction_type,
        "SHKZG": sign,
        "GJAHR": "2024",
        "BELNR": "51",
        "CPUDT": "20240801",
        "CPUTM": "512",
        "ERNAM": "CY",
    } | overrides


INVOICE = {"MANDT": "30", "BELNR": "51", "GJAHR": "2024"}


RSEG = make_frame(
    *(
        INVOICE | {"BUKRS": "1000", "BUZEI": line, "EBELN": ORDER, "EBELP": "10", "SHKZG": "S"}
        for line in "12"
    )
)


POSTING = {"MANDT": "30", "BUKRS": "1000", "BELNR": "19", "GJAHR": "2024"}


BKPF = make_frame(POSTING | {"AWKEY": "00000000512024"})
