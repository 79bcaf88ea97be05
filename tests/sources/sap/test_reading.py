"""`sap.read`: export formats, field types and errors."""

import shutil
from datetime import UTC, date, datetime, time

import polars as pl
import pytest
import xlsxwriter

import eventlog as el
from eventlog import sap
from tests.helpers import FIXTURES, rows, steps
from tests.sources.sap.builders import (
    ORDER,
    POSTING,
    ZONE,
    build_log,
    make_change,
    make_frame,
    make_history_row,
    read_tables,
)


@pytest.mark.parametrize("part_rows", [100, 10**6])
@pytest.mark.parametrize("form", ["plain", "german", "list", "warehouse"])
def test_every_export_format_gives_the_expected_events(form, part_rows):
    log = sap.PURCHASE_TO_PAY.build(sap.read(FIXTURES / "sap" / form, time_zone=ZONE)).using(
        part_rows=part_rows
    )
    expected = pl.read_csv(FIXTURES / "sap/expected_events.csv", try_parse_dates=True)
    assert rows(log, *expected.columns) == expected.rows()
    assert rows(log) == rows(
        sap.PURCHASE_TO_PAY.build(sap.read(FIXTURES / "sap/plain", time_zone=ZONE))
    )


@pytest.mark.parametrize(
    ("entered", "expected"),
    [
        (("20240131", "240000"), (1, 31, 23)),
        (("20240701", "120000"), (7, 1, 10)),
        (("31.01.2024", "4:00:00 PM"), (1, 31, 15)),
        ((20240131, 0), (1, 30, 23)),
        ((date(2024, 1, 31), time(9)), (1, 31, 8)),
    ],
)
def test_date_and_time_formats(entered, expected):
    assert rows(build_log(make_change(1, "EKPO", "NETPR", entered=entered)), "timestamp")[1] == (
        datetime(2024, *expected, tzinfo=UTC),
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: read_tables(CDHDR=make_frame(make_change(1, "EKKO", "X")[0])), "CDPOS is missing"),
        (
            lambda: read_tables(make_change(1, "EKPO", "NETPR", key="3.045E+16")),
            "may have lost digits",
        ),
        (
            lambda: read_tables(make_change(1, "EKPO", "NETPR", item="00000")),
            "may have lost digits",
        ),
        (
            lambda: read_tables(EKBE=make_frame(make_history_row("1", BELNR="5.0001E+09"))),
            "may have lost digits",
        ),
        (
            lambda: read_tables(make_change(1, "EKPO", "NETPR", entered=("01/02/2024", "0"))),
            "day_first",
        ),
        (
            lambda: read_tables(make_change(1, "EKPO", "NETPR", entered=("20240101", "250000"))),
            "'UTIME': cannot read '250000'",
        ),
        (lambda: read_tables(EKBE=make_frame(make_history_row("1")).drop("MANDT")), "client='100'"),
        (
            lambda: build_log(EKBE=make_frame(make_history_row("1")).drop("SHKZG")),
            "Unknown column 'SHKZG'",
        ),
        (
            lambda: sap.PURCHASE_TO_PAY.build({"EKPO": read_tables()["EKPO"]}),
            "Unknown table 'EKKO'",
        ),
    ],
)
def test_invalid_tables_raise_errors(call, message):
    with pytest.raises(el.EventLogError, match=message):
        call()


def test_labels_client_option_prefixed_headers_and_workbook(tmp_path):
    with xlsxwriter.Workbook(
        tmp_path / "ekko.xlsx", {"default_date_format": "dd.mm.yyyy"}
    ) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["Purchasing Doc.", "Cat.", "Date", "Date", "Created by"])
        sheet.write_row("A2", [int(ORDER), "F", date(2024, 7, 1), date(2020, 1, 1), "BOB"])
    (tmp_path / "EKPO.csv").write_text(
        f"EKPO_EBELN;EKPO_EBELP;EKPO_NETPR;EKPO_AEDAT\n{ORDER};10;1.234,56-;1/0/1900\n"
    )
    labels = {
        "Purchasing Doc.": "EBELN",
        "EKKO": {"Cat.": "BSTYP", "Date": ["AEDAT", None], "Created by": "ERNAM"},
    }
    staged = sap.read(tmp_path, time_zone=ZONE, client=30, labels=labels)
    assert rows(sap.PURCHASE_TO_PAY.build(staged), "case_id", "timestamp") == [
        (f"030_{ORDER}_00010", datetime(2024, 6, 30, 22, tzinfo=UTC))
    ]
    assert rows(staged["EKPO"], "NETPR", "AEDAT") == [(-1234.56, None)]
    with pytest.raises(el.DeclarationError, match="2 columns have the header 'Date'"):
        sap.read(tmp_path, time_zone=ZONE, client=30, labels={"Date": "AEDAT"})


def test_keys_reformatted_by_a_spreadsheet_are_restored(tmp_path):
    (tmp_path / "EKKO.csv").write_text(
        "MANDT;EBELN;BSTYP;AEDAT;ERNAM\n30.0;4.500.000.001;f;20240101.0;BOB\n"
    )
    (tmp_path / "EKPO.csv").write_text(
        f"MANDT,EBELN,EBELP\n30,{ORDER}.0,10.0\n30,{ORDER},\uff120\n", "utf-8"
    )
    log = sap.PURCHASE_TO_PAY.build(sap.read(tmp_path, time_zone=ZONE))
    assert rows(log, "case_id") == [(f"030_{ORDER}_00010",), (f"030_{ORDER}_00020",)]


def test_table_split_into_files_beside_unrelated_files(tmp_path):
    header = "MANDT,EBELN,EBELP"
    files = {
        "EKKO.csv": f"MANDT,EBELN,BSTYP,AEDAT,ERNAM\n30,{ORDER},F,20240101,NULL\n",
        "EKPO.csv": f"{header}\n30,{ORDER},10\n",
        "EKPO_2024_Q2.csv": f"{header}\n30,{ORDER},20\n",
        "notes.txt": 'Dear all, hello\n"see',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert rows(sap.PURCHASE_TO_PAY.build(sap.read(tmp_path, time_zone=ZONE)), "user") == [
        (None,),
        (None,),
    ]
    (tmp_path / "EKKO2.csv").write_text("MANDT,EBELN,AEDAT,ERNAM\n")
    with pytest.raises(el.DataError, match=r"EKKO2\.csv: the required column 'BSTYP'"):
        sap.read(tmp_path, time_zone=ZONE)


def test_class_filter_is_pushed_down_into_parquet_scan(tmp_path):
    for name in ("CDHDR", "CDPOS"):
        pl.read_csv(FIXTURES / f"sap/plain/{name}.csv", infer_schema=False).write_parquet(
            tmp_path / f"{name}.parquet"
        )
    assert (
        "SELECTION"
        in sap.read(tmp_path, time_zone=ZONE)["CDPOS"]
        .filter(pl.col("OBJECTCLAS") == "BANF")
        .explain()
    )


def test_text_keys_are_not_padded():
    staged = read_tables(
        EKPO=make_frame({"MANDT": "30", "EBELN": ORDER, "EBELP": "10", "WERKS": "100"}),
        BKPF=make_frame(POSTING | {"AWKEY": "0090001234", "AWTYP": "VBRK"}),
    )
    assert rows(sap.PURCHASE_TO_PAY.build(staged).cases, "plant") == [("100",)]
    assert rows(staged["BKPF"], "AWKEY") == [("0090001234",)]


def test_table_with_date_and_time_fields_gets_timestamp():
    flow = make_frame({"MANDT": "30", "VBELN": "1", "ERDAT": "20240701", "ERZET": "120000"})
    assert rows(read_tables(VBFA=flow)["VBFA"], "TIMESTAMP") == [
        (datetime(2024, 7, 1, 10, tzinfo=UTC),)
    ]


@pytest.fixture
def export_directory(tmp_path):
    return shutil.copytree(FIXTURES / "sap/plain", tmp_path / "sap")


def test_unused_labels_keep_their_spelling(export_directory):
    (export_directory / "EKPO.csv").write_text(
        f"MANDT;EBELN;EBELP;Net price;Net Price;Text\n30;{ORDER};10;1;2;x\n"
    )
    staged = sap.read(export_directory, time_zone=ZONE, labels={"Text": None})
    assert rows(staged["EKPO"], "EBELP", "Net price", "Net Price") == [("00010", "1", "2")]


@pytest.mark.parametrize(
    "text", ["MANDT;BELNR\n30;5.1E+09\n", "Company;Document\n1;2\n", "MANDT;BELNR\n30;19\n"]
)
def test_unreadable_table_is_an_error_only_if_needed(export_directory, text):
    (export_directory / "BKPF.csv").write_text(text)
    assert len(steps(sap.PURCHASE_TO_PAY.build(sap.read(export_directory, time_zone=ZONE)))) == 455
    make_frame(POSTING | {"AUGDT": "20240809"}).write_csv(export_directory / "BSAK.csv")
    with pytest.raises(el.EventLogError, match="BKPF|BUKRS"):
        sap.PURCHASE_TO_PAY.build(sap.read(export_directory, time_zone=ZONE))
