"""Change documents as an event source, with bridges and rule tables."""

import polars as pl
import pytest
import xlsxwriter

import eventlog as el
from eventlog import sap
from tests.helpers import FIXTURES, rows, steps
from tests.sources.sap.builders import CREATE, RSEG, make_change, read_tables


def test_conditions_see_native_dates_and_times():
    rule = el.Activity("Noon", "CDHDR_UDATE = '20240701' AND UTIME >= '120000'")
    process = sap.PURCHASE_TO_PAY.with_activities("changes", rule)
    assert steps(
        process.build(
            read_tables(
                make_change(1, "EKKO", "X"),
                make_change(2, "EKKO", "X", entered=("20240701", "512")),
            )
        )
    ) == [CREATE, "Noon"]


def test_rule_table_with_invoices_as_cases(tmp_path):
    source = sap.change_log(
        "orders",
        "EINKBELEG",
        activities=el.read_rules(FIXTURES / "rules.csv"),
        bridge=sap.TO_INVOICE,
        attributes=["TABNAME"],
        end_timestamp=pl.col("TIMESTAMP") + pl.duration(hours=1),
    )
    process = el.Process(cases=el.Cases("RSEG", id=sap.TO_INVOICE.case), sources=[source])
    staged = read_tables(
        make_change(1, "EKKO", "KEY", indicator="I"), make_change(2, "EKPO", "NETPR"), RSEG=RSEG
    )
    assert rows(process.build(staged), "case_id", "activity", "TABNAME") == [
        ("0000000051_030_1000_2024", *rest)
        for rest in [("Create order", "EKKO"), ("Change price", "EKPO"), ("Change item", "EKPO")]
    ]
    german = process.only("CreatePurchaseOrder").build(staged, language="de")
    assert steps(german) == ["Bestellung anlegen"]
    assert rows(
        el.to_mpmx(german),
        "ActivityTypeID",
        "ActivityType",
        "ActivityTypeDescription_EN",
        pl.col("ActivityEndTimestamp").dt.hour(),
    ) == [(300, "CreatePurchaseOrder", "Create order", 11)]
    assert rows(el.to_celonis(german).activities, "ACTIVITY_EN", "ACTIVITY_DE") == [
        ("Create order", "Bestellung anlegen")
    ]
    el.write_xes(german, tmp_path / "a.xes")
    assert (
        '<date key="time:timestamp" value="2024-07-01T11:00:00+00:00"/>'
        in (tmp_path / "a.xes").read_text()
    )
    with pytest.raises(el.DeclarationError, match="Unknown language 'FR'"):
        process.build(staged, language="fr")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("condition", ["FNAME = ", "FNAME = 'A' TABNAME = 'B'", "NOPE = 'x'", ""])
def test_invalid_filter_error_names_its_row(tmp_path, condition, suffix):
    lines = [
        ["Our rules", "", ""],
        [""] * 3,
        ["Process", "Activity Type", "QlikSourceWhereFilter"],
        ["n", "Off", "not sql ("],
        [""] * 3,
        ["Y", "Bad", condition],
    ]
    path = tmp_path / f"rules{suffix}"
    if suffix == ".csv":
        path.write_text("\n".join(map(";".join, lines)))
    else:
        with xlsxwriter.Workbook(path) as workbook:
            sheet = workbook.add_worksheet()
            for number, line in enumerate(lines):
                sheet.write_row(number, 0, line)
    with pytest.raises(el.DeclarationError, match=f"rules{suffix}, row 6"):
        sap.PURCHASE_TO_PAY.with_activities("changes", *el.read_rules(path)).build(
            read_tables(make_change(1, "EKKO", "X"))
        )


def test_insert_or_delete_recorded_per_field_is_one_event():
    rules = [
        el.Activity("Insert", sap.inserted("EKPO")),
        el.Activity("Delete", sap.deleted("EKPO")),
    ]
    process = el.Process(
        cases=el.Cases("EKKO", id=["MANDT", "EBELN"]),
        sources=[sap.change_log("changes", "EINKBELEG", activities=rules)],
    )
    staged = read_tables(
        *(make_change(1, "EKPO", field, indicator="J") for field in ("MENGE", "NETPR")),
        *(
            make_change(2, "EKPO", field, indicator="E", item=item)
            for field in ("MENGE", "NETPR")
            for item in ("00010", "00020")
        ),
        make_change(3, "EKPO", "KEY", indicator="I"),
        make_change(3, "EKPO", "ABSKZ", indicator="J"),
    )
    assert steps(process.build(staged)) == ["Insert", "Delete", "Delete", "Insert"]
