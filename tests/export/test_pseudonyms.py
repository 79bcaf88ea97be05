import hmac
import pickle

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine, sap
from tests.helpers import FIXTURES, attr, day, issue, journal, move, rows, tracker

KEY = "a secret that must stay out of everything"
A, B, C = 918273001, 918273002, 918273003
FIELDS = [
    {"id": 1, "name": "Reviewer", "field_format": "user"},
    {"id": 2, "name": "Owner", "field_format": "list"},
    {"id": 3, "name": "Team", "field_format": "user", "multiple": True},
]


def pseudonym(person):
    return "u" + hmac.new(KEY.encode(), str(person).encode(), "sha256").hexdigest()[:16]


@pytest.fixture
def masked():
    details = (
        attr("assigned_to_id", A, B),
        attr(1, None, C, "cf"),
        attr(2, None, "Zed Zorn", "cf"),
        move(1, 5),
    )
    values = [
        {"id": 1, "value": str(C)},
        {"id": 2, "value": "Zed Zorn"},
        {"id": 3, "value": [str(A), str(C)]},
    ]
    one = issue(
        1,
        journal(1, 2, *details, user=B),
        status=5,
        author={"id": A},
        assigned_to={"id": B},
        custom_fields=values,
    )
    return el.pseudonymize(
        redmine.ISSUES.build(tracker(one, fields=FIELDS, custom_fields=[1, 2, 3])), key=KEY
    )


def test_one_pseudonym_a_person_everywhere(masked):
    a, b, c = map(pseudonym, (A, B, C))
    assert rows(masked, "user", "changed_from", "changed_to") == [
        (a, None, None),
        (b, a, b),
        (b, None, c),
        (b, None, None),
        (b, "1", "5"),
    ]
    assert rows(masked.cases, "author", "assignee", "Reviewer", "Team", "status") == [
        (a, b, c, ", ".join(sorted([a, c])), "Closed")
    ]


def export_all(log, folder):
    el.write_xes(log, folder / "a.xes")
    el.write_csv(log, folder / "a.csv")
    el.write_report(log, folder / "a.html")
    log.save(folder / "saved")
    frames = [
        *el.to_celonis(log),
        el.to_mpmx(log),
        el.handovers(log).select("source", "target"),
        *map(pl.scan_parquet, folder.rglob("*.parquet")),
    ]
    texts = [
        path.read_text()
        for path in folder.rglob("*")
        if path.suffix in (".xes", ".csv", ".html", ".json")
    ]
    return "".join(
        [
            *texts,
            *(frame.collect().write_csv() for frame in frames),
            el.to_pm4py(log).to_csv(),
            repr(log),
            log._repr_html_(),
        ]
    )


def test_no_export_holds_a_person_or_the_key(masked, tmp_path):
    for at, log in enumerate([masked, el.merge({"x": masked, "y": masked})]):
        text = export_all(log, tmp_path / str(at))
        assert pseudonym(B) in text
        assert not [secret for secret in ("9182730", "Zorn", "Person", KEY) if secret in text]
    assert KEY.encode() not in masked.events.serialize()
    with pytest.raises(el.DeclarationError, match="undo"):
        el.to_celonis(masked, emails={A: "a@example.org"})


def test_no_sap_export_holds_a_person(tmp_path):
    log = sap.PURCHASE_TO_PAY.build(sap.read(FIXTURES / "sap/plain", time_zone="Europe/Berlin"))
    log.save(tmp_path / "saved")
    text = export_all(el.pseudonymize(log, key=KEY), tmp_path)
    assert pseudonym("MÜLLER") in text
    assert not [name for name in ("MÜLLER", "BUYER0", "BATCH", "0000100042") if name in text]


def test_figures_do_not_change_and_another_key_gives_other_names(lab):
    masked = el.pseudonymize(lab, key=KEY)
    assert rows(el.throughput(masked)) == rows(el.throughput(lab))
    assert not {*rows(masked, "user")} & {*rows(el.pseudonymize(lab, key="other"), "user")}


def test_undeclared_text_is_masked_unless_kept():
    frame = pl.DataFrame(
        {"c": [1], "a": "x", "t": day(1), "approver": "Zed", "shop": "north", "clerk": 5, "cost": 5}
    )
    log = el.pseudonymize(
        el.from_frame(frame, case="c", activity="a", timestamp="t"),
        key=KEY,
        people=["clerk"],
        keep=["shop"],
    )
    assert rows(log, "approver", "shop", "clerk", "cost") == [
        (pseudonym("Zed"), "north", pseudonym(5), pseudonym(5))
    ]
    with pytest.raises(el.DeclarationError, match="Did you mean 'clerk'"):
        el.pseudonymize(log, key=KEY, people=["clark"])


def test_what_one_system_knows_of_a_field_says_nothing_of_another(lab):
    frame = pl.DataFrame(
        {
            "c": [1],
            "a": "x",
            "t": day(1),
            "changed_attr": "status_id",
            "changed_to": "Zed",
            "system": "Zed",
        }
    )
    merged = el.merge({"a": lab, "b": el.from_frame(frame, case="c", activity="a", timestamp="t")})
    events = el.pseudonymize(merged, key=KEY).events.collect()
    assert "Zed" not in events.write_csv()
    assert events.filter(pl.col("activity") == "Reopen Issue")["changed_to"].null_count() == 0


@pytest.mark.parametrize("collected", [False, True])
def test_no_audit_pickle_or_plan_holds_a_person(masked, collected):
    masked = masked.collect() if collected else masked
    audit = el.audit(masked)
    frames = [
        masked.events,
        masked.filter_cases("is_closed").cases,
        el.merge({"a": masked}).events,
        el.summarize(masked, pause="Feedback"),
        el.to_flat(masked),
        audit.left_out("notes"),
    ]
    blobs = [pickle.dumps(masked), pickle.dumps(audit), *(frame.serialize() for frame in frames)]
    blobs += [frame.explain().encode() for frame in frames]
    people = [b"Zed Zorn", KEY.encode(), *(b"%d" % id_ for id_ in (A, B, C))]
    people += [id_.to_bytes(8, "little") for id_ in (A, B, C)]
    # Plans spell the bytes of a Python function as a list of small numbers.
    people += [b"".join(b"\xcc" * (byte > 127) + bytes([byte]) for byte in each) for each in people]
    assert [(at, each) for at, blob in enumerate(blobs) for each in people if each in blob] == []
    assert rows(audit.left_out("notes")) == [("no_rule",)]
    assert rows(pickle.loads(blobs[0])) == rows(masked)


def test_the_audits_details_name_no_person():
    gap = issue(1, journal(1, 2, attr("assigned_to_id", A, B)), assigned_to={"id": C})
    log = redmine.ISSUES.build(tracker(gap))
    assert str(C) in el.audit(log).details["broken_field_history"].row(0)
    found = el.audit(el.pseudonymize(log, key=KEY)).details["broken_field_history"]
    assert found.rows() == [(1, "assigned_to_id")]
