import polars as pl
import pytest

import eventlog as el
from eventlog.io.sheets import ROW_NUMBER
from eventlog.io.tables import open_table

CLEAN_TEXT = "id,name,note\n007,Müller,\n010,NA,x\n"
QUOTED_HEADER = '"id","name","note"\n'
VARIANTS = {
    "semicolons": CLEAN_TEXT.replace(",", ";").encode("cp1252"),
    "tabs": CLEAN_TEXT.replace(",", "\t").encode("utf-16"),
    "bars": CLEAN_TEXT.replace(",", "|"),
    "BOM and CRLF": CLEAN_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN_TEXT.replace("\n", "\r"),
    "title": "Export of people, 2024\n\n" + CLEAN_TEXT,
    "padded title": "People,,\nMade on,2024-01-31,\n,,\n" + CLEAN_TEXT,
    "sep line": "sep=;\n" + CLEAN_TEXT.replace(",", ";"),
    "empty rows": CLEAN_TEXT.replace("\n", "\n\n,,\n,\n  \n"),
    "spaces": CLEAN_TEXT.replace(",", " , "),
    "quoted": QUOTED_HEADER + '"007","Müller",""\n"010","NA","x"',
    "padded quotes": QUOTED_HEADER + '"007", "Müller" , ""\n"010", "NA", "x"',
    "trailing separator": CLEAN_TEXT.replace("\n", ",\n"),
    "trailing separator in one row": CLEAN_TEXT.replace("x\n", "x,,\n"),
    "repeated header": CLEAN_TEXT.replace("010", "id,name,note\n010"),
    "repeated header with BOM": CLEAN_TEXT.replace("010", f"\ufeff{QUOTED_HEADER}010"),
    "framed": "People\n----------\n| |id |name  |note|\n|--------|\n| |007|Müller|    |\n\f| |id |name  |note|\n| |010|NA    |x   |\n----------\n".encode(
        "cp1252"
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_equals_the_clean_file(read_content, variant):
    table = read_content(VARIANTS[variant])
    assert table.columns == ["id", "name", "note"]
    assert table.rows() == [("007", "Müller", None), ("010", "NA", "x")]


def test_required_columns_match_in_any_letter_case(read_content):
    assert read_content(CLEAN_TEXT.upper(), columns=["id", "Name"]).columns == [
        "id",
        "Name",
        "NOTE",
    ]


def test_framed_list_in_a_quoted_value_is_text(read_content):
    table = read_content('id,text\n1,"see\n| a | b |\n|---|---|\n| 1 | 2 |"\n')
    assert table.columns == ["id", "text"]


def test_framed_value_can_contain_a_bar(read_content):
    assert read_content("-------\n|a  |b|\n-------\n|x|y|1|\n").rows() == [("x|y", "1")]


@pytest.mark.parametrize(
    ("content", "options", "expected_columns"),
    [
        (",name\n0,Ann\n1,Bob\n", {}, ["column 1", "name"]),
        ("Made by:;Ann\n\nid;name\n1;a\n", {}, ["id", "name"]),
        ("By;Ann\n\nid;name\n1;a\n", {}, ["id", "name"]),
        ("By;Ann\n\nid;name\n1;a\n", {"columns": ["id"]}, ["id", "name"]),
        ("a,a_2\n1,2\n", {"columns": ["a"]}, ["a", "a_2"]),
        ("^a.*$,*,ab\n1,2,3\n", {}, ["^a.*$", "*", "ab"]),
        ("id,name", {}, ["id", "name"]),
    ],
)
def test_header_is_found(read_content, content, options, expected_columns):
    assert read_content(content, **options).columns == expected_columns


def test_title_as_wide_as_the_header_is_ambiguous(read_content):
    text = "Sales,North,Draft\nid,name,cost\n1,a,5\n2,b,6\n"
    with pytest.raises(el.DataError, match="header could be row 1 .* or, under a title, row 2"):
        read_content(text)
    assert read_content(text, columns=["id"]).columns == ["id", "name", "cost"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n1,2\n", {"columns": ["z"]}, "Unknown column 'z'"),
        ("x,x\n1,2\n", {"columns": ["x"]}, "two columns"),
        ("", {}, "empty"),
    ],
)
def test_invalid_header_is_an_error(read_content, content, options, message):
    with pytest.raises(el.DataError, match=f"table.csv.*{message}"):
        read_content(content, **options)


def test_late_value_in_an_unnamed_column_is_not_dropped(tmp_path):
    (path := tmp_path / "table.csv").write_text(
        "id,step,\n" + "1,Open the case,\n" * 200_000 + "2,Call, again\n"
    )
    with pytest.raises(el.DataError, match="column 3 has no name"):
        el.read_table(path).select("step").collect()


def test_row_with_an_empty_first_cell_survives_projection(tmp_path, filler_rows):
    (path := tmp_path / "table.csv").write_text(
        f"id,step,at,user\n1,a,b,c\n{filler_rows},,,\n,,,Bob\nid,step,at,user\n"
    )
    steps = el.read_table(path).select("step").collect()["step"]
    assert (len(steps), steps[-1]) == (2 + filler_rows.count("\n"), None)


def test_row_numbers_count_empty_rows(tmp_path):
    (path := tmp_path / "table.csv").write_text("Title\n\nid,name\n1,a\n\n,\n2,b\n")
    rows = open_table(path, ["id"], numbered=True).frame.select(ROW_NUMBER, "id").collect()
    assert rows.rows() == [(4, "1"), (7, "2")]


def test_dump_null_token_affects_only_its_cell(tmp_path):
    (path := tmp_path / "table.csv").write_text("id,name\n1,NULL\n\\N,b\n")
    assert open_table(path).normalize_dump().frame.collect().rows() == [("1", None), (None, "b")]


def test_null_values_apply_to_every_column(read_content):
    with pytest.raises(el.DataError, match=r"null_values='\?'"):
        read_content("d,n\n?,?\n7,x\n", types={"d": pl.Int64})
    table = read_content("d,n,m\n?,?,1\n7,x,2\n", types={"d": pl.Int64}, null_values="?")
    assert table.rows() == [(None, None, "1"), (7, "x", "2")]
