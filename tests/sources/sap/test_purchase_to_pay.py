"""The activities, cases and exports of purchase to pay."""

from datetime import date

import polars as pl
import pytest

import eventlog as el
from eventlog import sap
from tests.helpers import FIXTURES, rows, steps
from tests.sources.sap.builders import (
    BKPF,
    CREATE,
    INVOICE,
    ORDER,
    POSTING,
    RSEG,
    ZONE,
    build_log,
    make_change,
    make_frame,
    make_history_row,
    read_tables,
)


@pytest.mark.parametrize(
    ("table", "field", "new", "activity"),
    [
        ("EKKO", "FRGZU", "X", "Release Purchase Order"),
        ("EKKO", "FRGKE", "R", "Change Approval for Purchase Order"),
        ("EKKO", "WAERS", "USD", "Change Currency"),
        ("EKKO", "ZTERM", "0002", "Change Payment Term"),
        ("EKKO", "LIFNR", "2", "Change Vendor"),
        ("EKPO", "NETPR", "   12.50-", "Change Price"),
        ("EKPO", "MENGE", "5.000", "Change Quantity"),
        ("EKPO", "LGORT", "0002", "Change Storage Location"),
        ("EKPO", "ELIKZ", "X", "Change Delivery Indicator"),
        ("EKPO", "EREKZ", "X", "Change Final Invoice Indicator"),
        ("EKPO", "ABSKZ", "X", "Change Rejection Indicator"),
        ("EKPO", "LOEKZ", "L", "Delete Purchase Order Item"),
        ("EKPO", "LOEKZ", "S", "Block Purchase Order Item"),
        ("EKPO", "LOEKZ", " ", "Reactivate Purchase Order Item"),
        ("EKPO", "LOEKZ", None, "Reactivate Purchase Order Item"),
        ("EKET", "EINDT", "20240131", "Change Delivery Date"),
        ("EKET", "MENGE", "1", None),
        ("EKKO", "LOEKZ", "L", None),
    ],
)
def test_activity_of_each_changed_field(table, field, new, activity):
    assert steps(build_log(make_change(1, table, field, new))) == [
        CREATE,
        *filter(None, [activity]),
    ]


@pytest.mark.parametrize(
    ("old", "new", "activity"),
    [
        ("X", "", "Reset Release"),
        ("XX", "X", "Reset Release"),
        ("X", "XX", "Release Purchase Order"),
    ],
)
def test_shorter_release_state_is_a_reset(old, new, activity):
    assert steps(build_log(make_change(1, "EKKO", "FRGZU", new, old=old))) == [CREATE, activity]


def test_requisition_invoice_payment_block_and_clearing():
    block = {"key": "030100000000000192024001", "object_class": "BELEG"}
    log = build_log(
        make_change(1, "BSEG", "ZLSPR", "A", old="", entered=("20240802", "0"), **block),
        make_change(3, "BSEG", "ZLSPR", "R", old="A", entered=("20240802", "1"), **block),
        make_change(2, "BSEG", "ZLSPR", "", entered=("20240803", "0"), **block),
        EBAN=make_frame(
            {"MANDT": "30", "BANFN": "77", "BNFPO": "1", "BADAT": "20240101", "ERNAM": "DEE"}
        ),
        RSEG=RSEG,
        RBKP=make_frame(INVOICE | {"CPUDT": "20240801", "CPUTM": "0", "USNAM": "CY"}),
        BKPF=BKPF,
        BSAK=make_frame(POSTING | {"AUGDT": "20240809"}),
    )
    expected = [
        "Create Purchase Requisition Item",
        CREATE,
        "Record Invoice Receipt",
        "Set Payment Block",
        "Change Payment Block",
        "Remove Payment Block",
        "Clear Invoice",
    ]
    assert steps(log) == steps(log.using(part_rows=2)) == expected
    assert rows(el.throughput(log), "state", "users") == [("done", 2)]
    assert log.skipped_sources == ("history",)


@pytest.mark.parametrize(
    ("company", "company_in_key", "reference"),
    [
        ("US1", "US1 ", "00000000512024"),
        ("100", "100 ", "00000000512024"),
        ("1", "0001", "512024"),
        ("1000", "1000", "000000005120241000"),
    ],
)
def test_blocks_and_clearings_link_to_their_invoice(company, company_in_key, reference):
    posting = POSTING | {"BUKRS": company}
    log = build_log(
        make_change(
            1,
            "BSEG",
            "ZLSPR",
            "R",
            old="",
            entered=("20240802", "0"),
            key=f"030{company_in_key}00000000192024001",
            object_class="BELEG",
        ),
        EKBE=make_frame(make_history_row("2")),
        BKPF=make_frame(posting | {"AWKEY": reference, "AWTYP": "RMRP"}),
        BSAK=make_frame(posting | {"AUGDT": "20240809"}),
    )
    assert steps(log)[2:] == ["Set Payment Block", "Clear Invoice"]


def test_header_change_applies_to_existing_items_with_one_origin():
    later_insert = make_change(3, "EKPO", "KEY", item="00030", indicator="I")
    log = build_log(
        make_change(1, "EKKO", "ZTERM"),
        make_change(2, "EKPO", "NETPR", item="00020"),
        later_insert,
        items=("10", "20", "30"),
    )
    changes = log.filter_events(pl.col("activity") != CREATE)
    assert rows(changes, pl.col("case_id").str.tail(2), "activity") == [
        ("10", "Change Payment Term"),
        ("20", "Change Payment Term"),
        ("20", "Change Price"),
    ]
    assert rows(el.activity_counts(changes)) == [
        ("Change Payment Term", 2, 2, 1),
        ("Change Price", 1, 1, 1),
    ]


def test_directly_follows_counts_events_or_actions():
    log = build_log(
        make_change(1, "EKKO", "ZTERM"), make_change(2, "EKKO", "WAERS"), items=("10", "20")
    ).filter_events(pl.col("activity") != CREATE)
    assert [
        rows(el.directly_follows(log, count=count), "count") for count in ("events", "actions")
    ] == [[(2,)], [(1,)]]


def test_clients_are_separate_and_tabkey_client_may_be_blank():
    log = build_log(
        make_change(1, "EKPO", "NETPR", key=f"   {ORDER}00010"),
        make_change(1, "EKPO", "MENGE", client="100"),
        clients=("30", "100"),
    )
    assert rows(log, pl.col("case_id").str.head(3), "activity") == [
        ("030", CREATE),
        ("030", "Change Price"),
        ("100", CREATE),
        ("100", "Change Quantity"),
    ]


def test_audit_counts_rows_without_item():
    audit = el.audit(
        sap.PURCHASE_TO_PAY,
        read_tables(
            make_change(1, "EKKO", "ZTERM", entered=("20230101", "0")), items=("10", "20", None)
        ),
    )
    assert audit.ledger["source", "rows_in", "no_case"].rows() == [
        ("items", 3, 1),
        ("changes", 1, 1),
    ]


def test_audit_lists_items_of_missing_order():
    items = make_frame(
        *({"MANDT": "30", "EBELN": order, "EBELP": "10"} for order in (ORDER, "4500000002"))
    )
    audit = el.audit(build_log(EKPO=items))
    assert audit.details["items_without_order"].rows() == [("030", "4500000002", "00010")]
    assert "no EKKO row" in str(audit) and "no time" not in str(audit)


def test_celonis_types_sap_values_by_field():
    log = build_log(
        make_change(1, "EKPO", "NETPR", "   12.50-", old="00000000"),
        make_change(2, "EKET", "EINDT", "20240131", old="00000000"),
    )
    assert rows(el.to_celonis(log.filter_events(pl.lit(False))).activities) == []
    assert rows(
        el.to_celonis(log).activities,
        "changed_to_float",
        "changed_from_date",
        "changed_to_date",
    )[1:] == [(-12.5, None, None), (None, None, date(2024, 1, 31))]


def test_mpmx_activity_ids_are_stable_and_unique():
    def get_activity_ids(process):
        log = process.build(sap.read(FIXTURES / "sap/plain", time_zone=ZONE))
        return dict(rows(el.to_mpmx(log), "ActivityType", "ActivityTypeID"))

    activity_ids = get_activity_ids(sap.PURCHASE_TO_PAY)
    assert len({*activity_ids.values()} - {None}) == len(activity_ids) > 5
    assert get_activity_ids(sap.PURCHASE_TO_PAY.only("history")).items() < activity_ids.items()


def test_every_attribute_and_changed_field_but_the_vendor_has_a_kind():
    log = sap.PURCHASE_TO_PAY.build(sap.read(FIXTURES / "sap/plain", time_zone=ZONE))
    attributes = {*log.cases.collect_schema()} - {"case_id", "MANDT", "EBELN", "EBELP"}
    fields = {field for (field,) in rows(log, "changed_attr")} - {None}
    assert "is_deleted" in attributes
    assert attributes - {*log.metadata.attributes} == {"vendor"}
    assert fields - {*log.metadata.fields} <= {"LIFNR"}
    assert "LIFNR" not in log.metadata.fields
